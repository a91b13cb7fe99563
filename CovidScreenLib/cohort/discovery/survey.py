"""Which cases a folder holds, and what else."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from CovidScreenLib.cohort.discovery.case import FoundCase, case_at, sampled_stamp, with_voxel_files
from CovidScreenLib.cohort.discovery.dicom import dicom_cases, seems_dicom
from CovidScreenLib.cohort.discovery.names import with_patients_folders
from CovidScreenLib.core.files import identity_of
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.follow_up.compare import COMPARISON, COMPARISON_FILES
from CovidScreenLib.scans.archives import is_zip
from CovidScreenLib.scans.file_kinds import image_extension, is_image_file
from CovidScreenLib.scans.folders import read_tree
from CovidScreenLib.storage.folder import LEDGER, LOCK
from CovidScreenLib.storage.history import REVIEWS
from CovidScreenLib.storage.results import RESULT, RESULT_FILES
from CovidScreenLib.storage.swap import EARLIER_STAGING, KEPT, STAGING

MASK_FOLDER = "masks"
OTHER_ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".iso")
_TELLING_EXTENSIONS = (".txt", ".csv", ".xlsx", ".json", ".xml", ".pdf", ".docx", ".png", ".jpg", ".nrrd", ".raw")
"""Whatever else follows a dot may be a name."""
_CLOSED = "The folder {case} cannot be read: {cause}."
OUR_OWN = "CovidScreen's own output"
NOT_A_ZIP = "an archive that is not a zip: unpack it"
NOT_A_SCAN = "not a kind of file that CovidScreen reads"


@dataclass(frozen=True)
class Survey:
    cases: list[FoundCase]
    passed_over: dict[PurePosixPath, str]
    """All that belongs to no case, relative to the cohort's folder, with the reason."""


def survey(root: Path, left_out: Mapping[Path, str] | None = None) -> Survey:
    """Image files and zips at any depth, and the highest sub-folders that each hold one DICOM study.

    `left_out` are files and folders that are no cases, with the reason.
    """
    if not os.path.isdir(root):  # noqa: PTH112 - never raises
        raise Refusal("not_a_folder", "{path} is not a folder.", path=root)
    reasons = {identity_of(path): reason for path, reason in (left_out or {}).items()}
    leaves_out_files = any(path.is_file() for path in left_out or ())

    def reason_to_skip(folder: Path) -> str | None:
        by_name = "a folder of masks" if folder.name.lower() == MASK_FOLDER else our_own(folder)
        return reasons.get(identity_of(folder), by_name)

    tree = read_tree(root, reason_to_skip)
    passed_over = {path: reason for path, reason in tree.passed_over.items() if path.name not in (LEDGER, LOCK)}
    cases = [
        case_at(root, folder, "closed", Notice("closed_folder", _CLOSED, case=folder.name, cause=cause))
        for folder, cause in tree.closed.items()
    ]
    dicom_files = {}
    for folder, files in tree.files.items():
        skipped = _results_among(files)
        if leaves_out_files:
            images = filter(is_image_file, files)
            skipped |= {file: reasons[key] for file in images if (key := identity_of(file)) in reasons}
        scans = {file: with_voxel_files(file, files) for file in files if file not in skipped and _is_scan(file)}
        cases += [case_at(root, file, sampled_stamp(parts)) for file, parts in scans.items()]
        taken = set(skipped).union(*scans.values())
        others = [file for file in files if file not in taken]
        holds_dicom = any(map(seems_dicom, others))
        if holds_dicom:
            dicom_files[folder] = others
        for file in others:
            # In a DICOM folder the reader judges each file, as opening them all here would slow every rerun.
            if reason := _reason_by_name(file) or (None if holds_dicom else _reason_by_kind(file)):
                skipped[file] = reason
        passed_over |= skipped
    cases += with_patients_folders(list(dicom_cases(root, dicom_files, list(tree.closed))))
    relative = {PurePosixPath(*path.relative_to(root).parts): reason for path, reason in passed_over.items()}
    return Survey(sorted(cases, key=lambda case: case.input), dict(sorted(relative.items())))


def our_own(folder: Path) -> str | None:
    return OUR_OWN if folder.name in (STAGING, EARLIER_STAGING, KEPT, REVIEWS) else None


def without_names(passed_over: Mapping[PurePosixPath, str]) -> list[tuple[str, str]]:
    """For a table that may be passed on. An archive is named as the case that it would have been."""

    def shown(path: PurePosixPath, reason: str) -> str:
        extension = path.suffix if path.suffix.lower() in _TELLING_EXTENSIONS else ""
        return "*/" * (len(path.parts) - 1) + (path.name if reason == NOT_A_ZIP else f"*{extension}")

    return [(shown(path, reason), reason) for path, reason in passed_over.items()]


def _results_among(files: list[Path]) -> dict[Path, str]:
    names = {file.name for file in files}
    ours = [*(RESULT_FILES if RESULT in names else ()), *(COMPARISON_FILES if COMPARISON in names else ())]
    return {file: OUR_OWN for file in files if file.name in ours}


def _is_scan(file: Path) -> bool:
    return (is_image_file(file) and image_extension(file) != ".seg.nrrd") or is_zip(file)


def _reason_by_name(file: Path) -> str | None:
    if image_extension(file) == ".seg.nrrd":
        return "a segmentation"
    if file.suffix.lower() in OTHER_ARCHIVES:
        return NOT_A_ZIP
    return None


def _reason_by_kind(file: Path) -> str:
    return NOT_A_SCAN if os.path.exists(file) else "a link that loops, or leads nowhere"  # noqa: PTH110 - never raises

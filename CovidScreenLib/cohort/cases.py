"""Which cases a folder holds."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pydicom

from CovidScreenLib.cohort.folder_tree import stamp, stamp_image, walk
from CovidScreenLib.errors import Refusal
from CovidScreenLib.scans.file_kinds import image_extension, image_stem, is_dicom_file, is_image_file

MASK_FOLDER = "masks"


@dataclass(frozen=True)
class Case:
    input: PurePosixPath
    """The file or folder that stands for the case, relative to the cohort's folder."""
    stem: str
    scan: Path
    stamp: str
    series: str | None = None


class _Header(NamedTuple):
    study: tuple[str, str]
    series: str
    instance: str


class _DicomFolder(NamedTuple):
    path: Path
    header: _Header
    stamp: str


def find_cases(root: Path, left_out: Iterable[Path] = ()) -> list[Case]:
    """Image files at any depth, and the highest sub-folders that each hold one DICOM study."""
    if not root.is_dir():
        raise Refusal(f"{root} is not a folder.")
    cases, dicom_folders = [], []
    for folder, files in walk(root, left_out):
        if files is None:
            cases.append(_case(root, folder, "unreadable"))
        elif not _holds_masks(folder.relative_to(root), files):
            scans = [file for file in files if is_image_file(file) and image_extension(file) != ".seg.nrrd"]
            cases += [_case(root, file, stamp_image(file)) for file in scans]
            if any(map(_seems_dicom, files)):
                header = next(filter(None, map(_header, filter(_seems_dicom, files))), _unknown(folder))
                dicom_folders.append(_DicomFolder(folder, header, stamp(filterfalse(is_image_file, files))))
    return sorted([*cases, *_dicom_cases(root, dicom_folders)], key=lambda case: case.input)


def _holds_masks(folder: Path, files: list[Path]) -> bool:
    names = {file.name for file in files}
    is_result = {"result.json", "lungs.nii.gz"} <= names or {"comparison.json", "change.nii.gz"} <= names
    return is_result or MASK_FOLDER in (part.lower() for part in folder.parts)


def _dicom_cases(root: Path, folders: list[_DicomFolder]) -> Iterator[Case]:
    below = defaultdict(list)
    for folder in folders:
        for level in _levels(root, folder.path):
            below[level].append(folder)
    studies = {level for level, inside in below.items() if _one_study(inside)}
    for folder in folders:
        study = next((level for level in _levels(root, folder.path) if level in studies), None)
        if study is None:
            yield from _loose_cases(root, folder, alone=len(folders) == 1)
        elif folder is below[study][0]:
            yield _case(root, study, "".join(inside.stamp for inside in below[study]))


def _levels(root: Path, folder: Path) -> list[Path]:
    """From the top down, without `root` itself."""
    parts = folder.relative_to(root).parts
    return [root.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]


def _one_study(folders: list[_DicomFolder]) -> bool:
    """Copies of a study begin with the same image, and are cases of their own."""
    headers = [folder.header for folder in folders]
    return len({header.study for header in headers}) == 1 and len(set(headers)) == len(headers)


def _loose_cases(root: Path, folder: _DicomFolder, alone: bool) -> Iterator[Case]:
    """DICOM files with no sub-folder to themselves: a case for each series, unless they are all the DICOM there is."""
    series = defaultdict(list)
    for file in filter(_seems_dicom, next(walk(folder.path))[1] or []):
        series[(_header(file) or _unknown(file))[:2]].append(file)
    if alone and len({study for study, uid in series if uid}) == 1:
        yield _case(root, folder.path, folder.stamp)
        return
    for (_, uid), files in series.items():
        scan = files[0] if len(files) == 1 else folder.path
        stem = files[0].stem if files[0].suffix.lower() == ".dcm" else files[0].name
        yield Case(PurePosixPath(*files[0].relative_to(root).parts), stem, scan, stamp(files), uid or None)


def _case(root: Path, path: Path, files_stamp: str) -> Case:
    return Case(PurePosixPath(*path.relative_to(root).parts), image_stem(path) or path.name, path, files_stamp)


def _seems_dicom(file: Path) -> bool:
    """A damaged or locked file counts, so that its case is refused and not passed over."""
    try:
        return file.suffix.lower() == ".dcm" or (not is_image_file(file) and is_dicom_file(file))
    except OSError:
        return True


def _header(file: Path) -> _Header | None:
    tags = ["PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=tags, force=True)
            patient, study, series, instance = (str(dataset.get(tag) or "") for tag in tags)
    except Exception:  # pydicom raises many kinds on a damaged file, which the analysis will name.
        return None
    return _Header((patient, study), series, instance) if study else None


def _unknown(path: Path) -> _Header:
    return _Header(("", str(path)), "", "")

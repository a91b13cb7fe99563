"""The folders that hold DICOM, grouped into cases."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pydicom

from CovidScreenLib.cohort.discovery.case import FoundCase, case_at, stamp
from CovidScreenLib.scans.file_kinds import is_dicom_file, is_image_file

Level = tuple[str, ...]
"""A folder's path below the cohort's."""


class _Header(NamedTuple):
    study: tuple[str, str]
    series: str
    instance: str


class _Folder(NamedTuple):
    path: Path
    files: list[Path]
    header: _Header
    stamp: str


def dicom_cases(root: Path, files_by_folder: Mapping[Path, list[Path]], closed: list[Path]) -> Iterator[FoundCase]:
    """`closed` folders count in the stamp of the study around them, which is refused for as long as they are."""
    folders = [_folder(path, files) for path, files in sorted(files_by_folder.items())]
    below, closed_below = defaultdict(list), defaultdict(list)
    for folder in folders:
        for level in _levels(root, folder.path):
            below[level].append(folder)
    for path in closed:
        for level in _levels(root, path):
            closed_below[level].append(path.name)
    studies = {level for level, inside in below.items() if _one_study(inside)}
    for folder in folders:
        study = next((level for level in _levels(root, folder.path) if level in studies), None)
        if study is None:
            yield from _loose_cases(root, folder, alone=len(folders) == 1)
        elif folder is below[study][0]:
            stamps = [*(inside.stamp for inside in below[study]), *closed_below[study]]
            patient_id, uid = folder.header.study
            yield replace(case_at(root, root.joinpath(*study), "".join(stamps)), patient_id=patient_id, study=uid)


def seems_dicom(file: Path) -> bool:
    """A damaged or locked file counts, so that its case is refused and not passed over."""
    try:
        return file.suffix.lower() == ".dcm" or (not is_image_file(file) and is_dicom_file(file))
    except OSError:
        return True


def _folder(path: Path, files: list[Path]) -> _Folder:
    header = next(filter(None, map(_header, filter(seems_dicom, files))), None)
    return _Folder(path, files, header or _unknown(path), stamp(files) + (header.instance if header else ""))


def _levels(root: Path, folder: Path) -> list[Level]:
    """From the top down, without `root` itself."""
    parts = folder.relative_to(root).parts
    return [parts[: depth + 1] for depth in range(len(parts))]


def _one_study(folders: list[_Folder]) -> bool:
    """Copies of a study begin with the same image, and are cases of their own."""
    headers = [folder.header for folder in folders]
    return len({header.study for header in headers}) == 1 and len(set(headers)) == len(headers)


def _loose_cases(root: Path, folder: _Folder, alone: bool) -> Iterator[FoundCase]:
    """DICOM files with no sub-folder to themselves: a case for each series, unless they are all the DICOM there is."""
    series = defaultdict(list)
    for file in filter(seems_dicom, folder.files):
        series[(_header(file) or _unknown(file))[:2]].append(file)
    if alone and len({study for study, uid in series if uid}) == 1:
        yield case_at(root, folder.path, folder.stamp)
        return
    for ((patient_id, _), uid), files in series.items():
        scan = files[0] if len(files) == 1 else folder.path
        stem = files[0].stem if files[0].suffix.lower() == ".dcm" else files[0].name
        source = PurePosixPath(*files[0].relative_to(root).parts)
        yield FoundCase(source, stem, scan, stamp(files), uid or None, patient_id=patient_id)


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

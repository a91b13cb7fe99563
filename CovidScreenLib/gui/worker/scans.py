"""The jobs that read scans."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from CovidScreenLib.errors import Refusal
from CovidScreenLib.export.folder import LUNGS, OPACITIES, findings_as_json, read_findings
from CovidScreenLib.gui.worker.volumes import Message, as_message, is_same_grid, reading_of, scan_of
from CovidScreenLib.progress import Progress
from CovidScreenLib.scans.file_kinds import is_dicom_file, is_image_file
from CovidScreenLib.scans.masks import read_mask
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan

FILES_NOT_FOUND = "The DICOM files are not in Slicer's database, so the series was not checked for missing slices."


def load(path: str, series: str | None, progress: Progress) -> Message:
    return as_message(read_scan(path, series, progress))


def demo(right_percent: float, left_percent: float, spacing: list[float], progress: Progress) -> Message:
    progress(0, "Generating the phantom")
    z, y, x = spacing
    return as_message(make_phantom(right_percent, left_percent, spacing=(z, y, x)).scan)


def open_case(scan: str, result: str, progress: Progress) -> dict[str, Any]:
    path, folder = Path(scan), Path(result)
    findings = read_findings(folder)
    series = findings.source["series_uid"]
    read = read_scan(path.parent if series and path.is_file() else path, series, progress)
    masks = {"lungs": read_mask(folder / LUNGS, read), "opacities": read_mask(folder / OPACITIES, read)}
    return {"volume": as_message(read), "findings": findings_as_json(findings), **masks}


def check_files(volume: Message, files: list[str], modality: str, progress: Progress) -> Message:
    """The `reading` of the files that Slicer made `volume` from; and their voxels, if Slicer misplaced the slices."""
    if not files:
        if modality not in ("", "CT", "OT"):
            raise Refusal(f"This is not a CT: its DICOM modality is {modality}.")
        return {"reading": reading_of(scan_of(volume | {"warnings": [FILES_NOT_FOUND]}))}
    paths = list(dict.fromkeys(map(Path, files)))
    if is_image_file(paths[0]):
        from_files = read_scan(paths[0], progress=progress)
    elif is_dicom_file(paths[0]):
        from_files = _read_exactly(paths, progress)
    else:
        return {"reading": None}
    shown = scan_of(volume)
    is_plain_stack = bool(from_files.source.dicom_files) and len(paths) in (1, len(volume["voxels"]))
    if is_plain_stack and not is_same_grid(shown.grid, from_files.grid) and not np.array_equal(shown.hu, from_files.hu):
        return as_message(from_files)
    return {"reading": reading_of(from_files)}


def _read_exactly(files: list[Path], progress: Progress) -> Scan:
    """Their folder may hold other volumes, even under the same series UID."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "The DICOM series"
        for number, file in enumerate(files):
            (folder / str(number)).mkdir(parents=True)
            shutil.copyfile(file, folder / str(number) / file.name)
        scan = read_scan(folder, progress=progress)
    originals = tuple(files[int(copy.parent.name)] for copy in scan.source.dicom_files)
    return replace(scan, source=replace(scan.source, dicom_files=originals))

"""The jobs that read scans."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs.volumes import data_of, is_same_grid, reading_of, scan_of
from CovidScreenLib.gui.protocol.contents import Reading, VolumeData
from CovidScreenLib.gui.protocol.requests import CheckFiles, LoadScan, MakePhantom
from CovidScreenLib.scans.file_kinds import is_dicom_file, is_image_file
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan

FILES_NOT_FOUND = "The DICOM files are not in Slicer's database, so the series was not checked for missing slices."


def load(request: LoadScan, progress: Progress) -> VolumeData:
    return data_of(read_scan(request.path, request.series, progress))


def phantom(request: MakePhantom, progress: Progress) -> VolumeData:
    progress(0, "Generating the phantom")
    spacing = request.slice_mm, request.pixel_mm, request.pixel_mm
    return data_of(make_phantom(request.right_percent, request.left_percent, spacing=spacing).scan)


def check_files(request: CheckFiles, progress: Progress) -> VolumeData | Reading | None:
    volume, origin = request.volume, request.origin
    if not origin.files:
        if origin.modality not in ("", "CT", "OT"):
            raise Refusal(f"This is not a CT: its DICOM modality is {origin.modality}.")
        return reading_of(scan_of(replace(volume, warnings=[FILES_NOT_FOUND])))
    paths = list(dict.fromkeys(map(Path, origin.files)))
    if is_image_file(paths[0]):
        from_files = read_scan(paths[0], progress=progress)
    elif is_dicom_file(paths[0]):
        from_files = _read_exactly(paths, progress)
    else:
        return None
    shown = scan_of(volume)
    is_plain_stack = bool(from_files.source.dicom_files) and len(paths) in (1, len(volume.voxels))
    if is_plain_stack and not is_same_grid(shown.grid, from_files.grid) and not np.array_equal(shown.hu, from_files.hu):
        return data_of(from_files)
    return reading_of(from_files)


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

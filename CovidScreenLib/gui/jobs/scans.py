"""The jobs that read scans, and the way between a volume node's data and a scan."""

import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.protocol.contents import Reading, VolumeData
from CovidScreenLib.gui.protocol.requests import CheckFiles, LoadScan, MakePhantom
from CovidScreenLib.scans.file_kinds import is_dicom_file, is_image_file
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Grid, Scan, Source, regrid

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SAME_PLACE_MM = 0.05


def grid_of(volume: VolumeData) -> Grid:
    matrix = LPS_TO_RAS @ np.array(volume.ijk_to_ras)
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    if not spacing.all():
        raise Refusal("zero_spacing", "The volume has a voxel spacing of 0.")
    return Grid.from_arrays(volume.voxels.shape[2::-1], spacing, matrix[:3, 3], matrix[:3, :3] / spacing)


def image_of(volume: VolumeData) -> sitk.Image:
    return grid_of(volume).image(volume.voxels)


def scan_of(volume: VolumeData) -> Scan:
    return with_reading(read_scan(image_of(volume)), volume)


def with_reading(scan: Scan, volume: VolumeData) -> Scan:
    """`scan`, which was made from the volume's voxels, with all that only its files could tell."""
    scan = replace(scan, warnings=(*scan.warnings, *map(Notice.from_json, volume.warnings)))
    reading = volume.reading
    if reading is None:
        return scan
    scan = replace(
        scan,
        warnings=tuple(dict.fromkeys([*map(Notice.from_json, reading["warnings"]), *scan.warnings])),
        defects=tuple(dict.fromkeys([*map(Notice.from_json, reading["defects"]), *scan.defects])),
    )
    grid, source = Grid.from_arrays(**reading["grid"]), reading["source"]
    if not is_same_grid(scan.grid, grid):
        return scan
    return replace(
        scan,
        grid=grid,
        input_grid=Grid.from_arrays(**reading["input_grid"]),
        input_dimension=reading["input_dimension"],
        source=replace(Source(**source), dicom_files=tuple(map(Path, source["dicom_files"]))),
    )


def reading_of(scan: Scan) -> Reading:
    return Reading(
        grid=asdict(scan.grid),
        input_grid=asdict(scan.input_grid),
        input_dimension=scan.input_dimension,
        source=asdict(scan.source),
        warnings=[Notice.from_json(each).as_json() for each in scan.warnings],
        defects=[Notice.from_json(each).as_json() for each in scan.defects],
    )


def data_of(scan: Scan) -> VolumeData:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = scan.grid.steps, scan.grid.origin
    return VolumeData(scan.hu, (LPS_TO_RAS @ matrix).tolist(), reading_of(scan))


def on_volume(array: NDArray, scan: Scan, volume: VolumeData) -> NDArray:
    return regrid(array, scan.grid, grid_of(volume))


def is_same_grid(one: Grid, other: Grid) -> bool:
    corners = np.vstack([np.zeros(3), np.diag(one.size[::-1])])
    return one.size == other.size and np.allclose(one.position(corners), other.position(corners), 0, SAME_PLACE_MM)


FILES_NOT_FOUND = Notice(
    "files_not_found", "The DICOM files are not in Slicer's database, so the series was not checked for missing slices."
)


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
            raise Refusal("not_ct", "This is not a CT: its DICOM modality is {modality}.", modality=origin.modality)
        return reading_of(scan_of(replace(volume, warnings=[FILES_NOT_FOUND.as_json()])))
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

"""A path to the volume that it holds: a folder, a zip, a DICOM file or an image file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.scans.archives import PlainFile, StoredFile, ZippedFile, is_zip, open_zip
from CovidScreenLib.scans.file_kinds import header_file, image_extension, image_format, is_dicom_file, is_image_file
from CovidScreenLib.scans.folders import list_folder
from CovidScreenLib.scans.scan import Source
from CovidScreenLib.scans.scratch import scratch_folder
from CovidScreenLib.scans.volume import HEADERS_SHARE, READING_VOXELS, Volume
from CovidScreenLib.scans.volume_files import read_volume

_DETACHED_HEADERS = (".hdr", ".hdr.gz", ".mhd", ".nhdr")


def read_path(path: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    if path.name.upper() == "DICOMDIR":
        path = path.parent
    if path.is_dir():
        return _read_folder(path, name, series, progress)
    if is_zip(path):
        return _read_zip(path, name, series, progress)
    if image_format(path) or not (is_dicom_file(path) or path.suffix.lower() == ".dcm"):
        return _read_image_file(header_file(path), name, series, progress)
    if found := _read_dicom([PlainFile(path)], name, series, progress):
        return found
    raise Refusal(f"{name} holds no DICOM images.")


def require_no_series(series: str | None, name: str) -> None:
    if series is not None:
        raise Refusal(f"{name} is not DICOM, so it has no series {series}.")


def _read_image_file(path: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    if not image_format(path):
        raise Refusal(f"{name} is not a DICOM, NIfTI, NRRD, MetaImage or zip file. If it is an archive, unpack it.")
    require_no_series(series, name)
    progress(HEADERS_SHARE, READING_VOXELS)
    return read_volume(path), Source(f"{image_format(path)} file")


def _read_dicom(
    files: Sequence[StoredFile], name: str, series: str | None, progress: Progress
) -> tuple[Volume, Source] | None:
    from CovidScreenLib.scans.dicom.reading import read_dicom  # pydicom is slow to import

    return read_dicom(files, name, series, progress)


def _read_folder(folder: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    contents = list_folder(folder)
    found = _read_dicom([PlainFile(path) for path in contents.files], name, series, progress)
    if found is None:
        if contents.unreadable:
            raise contents.unreadable[0]
        scan = next((path for path in contents.files if is_image_file(path) or is_zip(path)), None)
        advice = f" Name one image file in it, such as {scan.name}, or use batch." if scan else ""
        raise Refusal(f"{name} holds no DICOM images.{advice}")
    volume, source = found
    loops = [f"The link {path.name} loops back to a folder above it, and was not followed." for path in contents.loops]
    unread = [
        f"{Path(error.filename).name} cannot be read ({error.strerror}), and may hold slices. Mend or remove it."
        for error in contents.unreadable
    ]
    return replace(volume, warnings=(*volume.warnings, *loops[:1]), defects=(*unread[:1], *volume.defects)), source


def _read_zip(path: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    with open_zip(path) as files:
        if found := _read_dicom(files, name, series, progress):
            return found
        image = _only_image(files, name)
        with scratch_folder() as scratch:
            if image_extension(image.path) in _DETACHED_HEADERS:
                for file in files:
                    if file.folder == image.folder and file is not image:
                        file.unpack(scratch)
            return _read_image_file(image.unpack(scratch), name, series, progress)


def _only_image(files: list[ZippedFile], name: str) -> ZippedFile:
    images = [file for file in files if image_extension(file.path) not in (None, ".seg.nrrd")]
    if len(images) > 1:
        names = f"{images[0].path.name} and {images[1].path.name}"
        raise Refusal(f"{name} holds {len(images)} image files, such as {names}. Unpack it, and name one or use batch.")
    if images:
        return images[0]
    if any(file.path.suffix.lower() == ".zip" for file in files):
        raise Refusal(f"{name} holds other zip files, and no scan of its own. Unpack it.")
    raise Refusal(f"{name} holds no DICOM images, and no NIfTI, NRRD or MetaImage file.")

"""One X-ray or CT slice, from PNG, JPEG or DICOM, as a grey picture in which bone is bright."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import scipy
import SimpleITK as sitk
from PIL import Image, ImageOps

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.scans.itk_files import itk_path
from CovidScreenLib.scans.scan import Grid, Scan

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
LUNG_WINDOW_HU = (-1150, 250)
"""A width of 1400 HU about -450, so that a slice looks as published CT pictures do."""
BODY_HU = -500
"""Halfway from air to water. An image with values on both sides of it is taken to be in Hounsfield units."""
SMALLEST_SIDE, LARGEST_SIDE = 16, 8192
"""Pixels. The first turns away icons, and the second is twice the side of a large X-ray detector."""
WHOLE = (slice(None), slice(None))
CODES_THAT_SAY_NOTHING = ("", "OT", "SC")
LEAST_LUNG_MM2 = 2000
"""Below this a slice only grazes an apex or a base, and is not classified."""
NOMINAL_WIDTH_MM, NOMINAL_SLICE_MM = 330, 5.0
"""For a picture that states no size: an adult's chest, to which published pictures are cropped, and a usual slice."""


class Modality(StrEnum):
    CT = "ct"
    XRAY = "xray"


MODALITY_OF_CODE = {"CT": Modality.CT} | dict.fromkeys(("CR", "DX", "RG"), Modality.XRAY)


@dataclass(frozen=True, eq=False)
class Picture:
    grey: np.ndarray
    """[y, x] in 0..1."""
    modality: Modality | None
    box: tuple[slice, ...] = WHOLE
    """The part that a network sees."""
    hu: Hounsfield | None = None
    pixel_mm: tuple[float, float] | None = None

    def square(self, size: int) -> np.ndarray:
        return resized(self.grey[self.box], (size, size))


def modality_named(name: str | None) -> Modality | None:
    known = MODALITY_OF_CODE | {"XRAY": Modality.XRAY, "CXR": Modality.XRAY, "": None}
    if (plain := (name or "").upper().replace("-", "").replace(" ", "")) not in known:
        raise Refusal("unknown_modality", "The modality '{modality}' is neither ct nor xray.", modality=name)
    return known[plain]


def resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.array(Image.fromarray(array.astype(np.float32)).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def ct_picture(hu: np.ndarray, pixel_mm: tuple[float, float] | None = None) -> Picture:
    """A slice in the lung window and cut to the body, as published CT pictures are."""
    hu = np.clip(hu, AIR_HU, np.iinfo(np.int16).max).astype(np.int16)
    components, count = scipy.ndimage.label(hu > BODY_HU)
    box = scipy.ndimage.find_objects(components)[np.bincount(components.ravel())[1:].argmax()] if count else WHOLE
    return Picture(in_lung_window(hu), Modality.CT, box, hu, pixel_mm)


def in_lung_window(hu: Hounsfield) -> np.ndarray:
    low, high = LUNG_WINDOW_HU
    return (np.clip(hu, AIR_HU, high).astype(np.float32) - low) / (high - low)


def as_bytes(grey: np.ndarray) -> np.ndarray:
    return np.round(grey * 255).astype(np.uint8)


def lung_window_bytes(hu: Hounsfield) -> np.ndarray:
    """Of a whole volume, by a table of all 16-bit values, which is three times as quick as the arithmetic."""
    table = as_bytes(in_lung_window(np.arange(2**16, dtype=np.uint16).view(np.int16)))
    return np.stack([table.take(plane.view(np.uint16)) for plane in hu])


def plain_picture(pixels: np.ndarray, name: object, modality: Modality | None) -> Picture:
    """Scaled by its own range, so that 8, 12 and 16 bits give the same picture."""
    _check_size(pixels.shape, name)
    pixels = pixels.astype(np.float32)
    if not np.isfinite(pixels).all() or pixels.min() == pixels.max():
        raise Refusal("blank_picture", "{image} is blank, or holds values that are not numbers.", image=name)
    return Picture((pixels - pixels.min()) / np.ptp(pixels), modality)


def read_picture(path: Path, modality: Modality | None = None) -> Picture:
    """`modality` is for files that do not state their own."""
    if not path.is_file():
        raise Refusal("missing_file", "{file} does not exist.", file=path)
    try:
        if is_dicom_file(path) or path.suffix.lower() == ".dcm":
            return _read_dicom(path, modality)
        with Image.open(path) as file:
            _check_size(file.size, path)
            image = ImageOps.exif_transpose(file)
            return plain_picture(np.asarray(image if image.mode[0] in "IF" else image.convert("L")), path, modality)
    except Refusal:
        raise
    except Exception as error:  # The decoders raise many kinds of error for a damaged file.
        raise Refusal(
            "damaged_picture", "{file} is damaged, or is not a PNG, JPEG or DICOM image.", file=path
        ) from error


def frames_in(path: Path) -> int:
    """How many images a DICOM file holds. Anything else, a damaged file included, is left to `read_picture` as one."""
    import pydicom  # Slow to import, and most volumes do without it.

    try:
        return int(pydicom.dcmread(path, specific_tags=["NumberOfFrames"]).get("NumberOfFrames") or 1)
    except Exception:
        return 1


def _read_dicom(path: Path, stated: Modality | None) -> Picture:
    import pydicom
    from pydicom.pixels import apply_rescale, pixel_array

    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    code = str(header.get("Modality") or "").strip().upper()
    if code not in MODALITY_OF_CODE and code not in CODES_THAT_SAY_NOTHING:
        raise Refusal(
            "other_modality",
            "{file} has the modality {modality}: it is neither a CT nor an X-ray.",
            file=path,
            modality=code,
        )
    if "LOCALIZER" in (header.get("ImageType") or ()):
        raise Refusal("scout_view", "{file} is a CT scout view: it is neither a CT slice nor an X-ray.", file=path)
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise Refusal(
            "several_frames",
            "{file} holds {frames} frames, but a single image is needed.",
            file=path,
            frames=header.NumberOfFrames,
        )
    _check_size((header.Rows, header.Columns), path)
    # ITK applies the slope and intercept, and inverts MONOCHROME1: right for an X-ray, but the end of Hounsfield units.
    if code == "CT" and header.get("PhotometricInterpretation") == "MONOCHROME1":
        pixels = apply_rescale(pixel_array(path), header)
    else:
        pixels = sitk.GetArrayFromImage(sitk.ReadImage(itk_path(path), imageIO="GDCMImageIO"))[0]
    if code == "CT" and pixels.ndim == 2 and pixels.min() < BODY_HU < pixels.max():
        rows_mm, columns_mm = header.get("PixelSpacing") or (0, 0)
        return ct_picture(pixels, (float(rows_mm), float(columns_mm)) if rows_mm else None)
    grey = pixels.mean(-1) if pixels.ndim == 3 else pixels
    return plain_picture(grey, path, MODALITY_OF_CODE.get(code, stated))


def _check_size(sides: tuple[int, ...], name: object) -> None:
    if not SMALLEST_SIDE <= min(sides) <= max(sides) <= LARGEST_SIDE:
        raise Refusal(
            "picture_size",
            "{image} has {width} x {height} pixels; a side must have {smallest} to {largest}.",
            image=name,
            width=sides[0],
            height=sides[1],
            smallest=SMALLEST_SIDE,
            largest=LARGEST_SIDE,
        )


def slice_as_scan(picture: Picture) -> Scan:
    hu = picture.hu if picture.hu is not None else np.maximum(np.interp(picture.grey, (0, 1), LUNG_WINDOW_HU), AIR_HU)
    rows_mm, columns_mm = picture.pixel_mm or (NOMINAL_WIDTH_MM / hu.shape[1],) * 2
    grid = Grid((*hu.shape[::-1], 1), (columns_mm, rows_mm, NOMINAL_SLICE_MM), (0, 0, 0), tuple(np.eye(3).flat))
    return Scan(hu[None].astype(np.int16), grid, grid)

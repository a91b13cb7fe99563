"""A user's masks, on a scan's grid."""

from pathlib import Path

import SimpleITK as sitk

from CovidScreenLib.errors import Refusal
from CovidScreenLib.scans.scan import Scan, resample_labels
from CovidScreenLib.vocabulary import Labels


def read_mask(mask: str | Path | sitk.Image, scan: Scan) -> Labels:
    """The labels of a one-layer mask, as they are stored."""
    try:
        image = mask if isinstance(mask, sitk.Image) else sitk.ReadImage(str(mask))
    except RuntimeError as error:
        raise Refusal(f"{mask} cannot be read as a mask.") from error
    return sitk.GetArrayFromImage(resample_labels(sitk.Cast(image, sitk.sitkUInt8), scan.grid))


def read_lung_mask(mask: str | Path | sitk.Image, scan: Scan) -> Labels:
    """1 and 2 for the lungs, or 1 alone where the mask has no sides."""
    return read_mask(mask, scan)


def read_opacity_mask(mask: str | Path | sitk.Image, scan: Scan) -> Labels:
    """1 ground glass, 2 consolidation, 3 type not given."""
    return read_mask(mask, scan)

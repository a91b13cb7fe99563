from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from CovidScreenLib.core.vocabulary import CONSOLIDATION_ABOVE_HU, GROUND_GLASS_ABOVE_HU

LUNG_METHODS = ("learned", "unsupervised", "paper")
OPACITY_METHODS = ("learned", "spcnn")

MaskSource = str | Path | sitk.Image


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `analyze`."""

    lungs: MaskSource | None = None
    """One of LUNG_METHODS, or the user's mask. None is `learned`."""
    opacities: MaskSource | None = None
    """One of OPACITY_METHODS, or the user's mask. None is `learned`."""
    model: str | Path | tuple[str | Path, ...] | None = None
    """A grader, segmenter or lobe model to use in place of the shipped one, or one of each."""
    device: str = "auto"
    series: str | None = None
    lobes: MaskSource | None = None
    """The user's lobes, in place of ours."""
    ground_glass_hu: float = GROUND_GLASS_ABOVE_HU
    """SPCNN's lower threshold."""
    consolidation_hu: float = CONSOLIDATION_ABOVE_HU
    """SPCNN's upper threshold."""

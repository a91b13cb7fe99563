"""What a classification says, and its overlays and curve as files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.export.overlays import OPACITY_COLOURS
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.folder import OutputFolder

HEAT_COLOUR = (255, 60, 0)
TINT = 0.55
ENDINGS = ("gradcam.png", "spcnn.png", "gradcam.nii.gz", "spcnn.nii.gz", "curve.csv")


@dataclass(frozen=True)
class SliceScore:
    index: int
    """Counted from the feet."""
    position_lps_mm: list[float]
    """The slice's centre."""
    probabilities: dict[str, float]
    suspicion: float

    @classmethod
    def at(cls, scan: Scan, index: int, probabilities: dict[str, float], suspicion: float) -> "SliceScore":
        centre = scan.grid.position(np.array([index, *(np.array(scan.hu.shape[1:]) - 1) / 2]))
        return cls(index, centre.tolist(), probabilities, suspicion)


@dataclass(frozen=True, eq=False)
class Classification:
    probabilities: dict[str, float]
    """Of a volume, they follow from its most suspicious slices."""
    suspicion: float
    """The probability of disease, which for a volume is the study's score."""
    provenance: str
    grey: np.ndarray
    """What was classified, [slice, y, x], 0 to 255, on the overlays' grid."""
    curve: list[SliceScore] = field(default_factory=list)
    """Of a volume: each slice with lung."""
    attention: sitk.Image | None = None
    """The heat map, 0 to 1, placed in the patient like the input."""
    opacities: sitk.Image | None = None
    """SPCNN's mask of the CT slices that were called abnormal: 1 ground glass, 2 consolidation."""
    warnings: list[Notice] = field(default_factory=list)

    @property
    def label(self) -> str:
        return max(self.probabilities, key=lambda name: self.probabilities[name])

    @property
    def most_suspicious(self) -> SliceScore | None:
        return max(self.curve, key=lambda score: score.suspicion, default=None)


def overlay_folder(folder: Path, names: Iterable[str], overwrite: bool, inputs: Sequence[Path]) -> OutputFolder:
    """Nobody else gives files such names, so those that no ledger lists are moved aside without asking."""
    files = overlay_names(names)
    return OutputFolder(
        folder, files, overwrite, inputs, is_ours=lambda _: any((folder / own).exists() for own in files)
    )


def overlay_names(names: Iterable[str]) -> list[str]:
    return [f"{name}.{ending}" for name in names for ending in ENDINGS]


def write_overlays(result: Classification, folder: Path, name: str) -> None:
    """NAME.gradcam.png and NAME.spcnn.png; of a volume they show the most suspicious slice, beside whole overlays."""
    index = result.most_suspicious.index if result.most_suspicious else 0
    for kind, overlay in (("gradcam", result.attention), ("spcnn", result.opacities)):
        if overlay is None:
            continue
        plane = sitk.GetArrayViewFromImage(overlay).reshape(result.grey.shape)[index]
        tints = [(plane == label, colour) for label, colour in OPACITY_COLOURS.items()]
        colours = np.repeat(result.grey[index, ..., None], 3, 2).astype(np.float32)
        for weight, colour in [(plane, HEAT_COLOUR)] if overlay is result.attention else tints:
            colours += TINT * weight[..., None] * (np.array(colour) - colours)
        Image.fromarray(colours.astype(np.uint8)).save(folder / f"{name}.{kind}.png")
        if result.curve:
            write_compressed(overlay, folder / f"{name}.{kind}.nii.gz")
    if result.curve:
        _write_curve(result, folder / f"{name}.curve.csv")


def _write_curve(result: Classification, path: Path) -> None:
    rows = [
        {"slice": score.index, "z_mm": round(score.position_lps_mm[2], 1), "suspicion": round(score.suspicion, 4)}
        | {name: round(value, 4) for name, value in score.probabilities.items()}
        for score in result.curve
    ]
    write_table(path, list(rows[0]), rows)

"""A classification's overlays and curve as files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from CovidScreenLib.atomic import replacing
from CovidScreenLib.classification.result import Classification
from CovidScreenLib.export.csv_table import write_table
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.export.overlays import OPACITY_COLOURS

HEAT_COLOUR = (255, 60, 0)
TINT = 0.55


def write_overlays(result: Classification, folder: Path, name: str) -> None:
    """NAME.gradcam.png and NAME.spcnn.png; of a volume they show the most suspicious slice, beside whole overlays."""
    index = result.most_suspicious.index if result.most_suspicious else 0
    for kind, overlay in (("gradcam", result.attention), ("spcnn", result.opacities)):
        if overlay is None:
            (folder / f"{name}.{kind}.png").unlink(missing_ok=True)
            continue
        plane = sitk.GetArrayViewFromImage(overlay).reshape(result.grey.shape)[index]
        tints = [(plane == label, colour) for label, colour in OPACITY_COLOURS.items()]
        colours = np.repeat(result.grey[index, ..., None], 3, 2).astype(np.float32)
        for weight, colour in [(plane, HEAT_COLOUR)] if overlay is result.attention else tints:
            colours += TINT * weight[..., None] * (np.array(colour) - colours)
        with replacing(folder / f"{name}.{kind}.png") as scratch:
            Image.fromarray(colours.astype(np.uint8)).save(scratch)
        if result.curve:
            with replacing(folder / f"{name}.{kind}.nii.gz") as scratch:
                write_compressed(overlay, scratch)


def write_curve(result: Classification, path: Path) -> None:
    rows = [
        {"slice": score.index, "z_mm": round(score.position_lps_mm[2], 1), "suspicion": round(score.suspicion, 4)}
        | {name: round(value, 4) for name, value in score.probabilities.items()}
        for score in result.curve
    ]
    write_table(path, list(rows[0]), rows)

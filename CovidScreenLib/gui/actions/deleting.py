"""One marked region of a result's segments called something else, and that undone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
from numpy.typing import NDArray

from CovidScreenLib.analysis.relabelling import Relabel, marked_voxel_near, relabelled
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.scene import volumes
from CovidScreenLib.gui.scene.drawings import LAYERS, Drawing


@dataclass(frozen=True)
class Relabelled:
    before: dict[str, tuple[NDArray, Labels]]
    """By mask: the flat indices of the voxels that changed, and the labels that they had."""
    volume_ml: float
    position_lps_mm: Sequence[float]
    """Inside the region. One that is called pneumonia goes to `recompute` among the `confirmed_lps_mm`."""


def relabel(drawing: Drawing, position_lps_mm: Sequence[float], to: Relabel = Relabel.NORMAL_LUNG) -> Relabelled:
    drawing.require_on_its_volume()
    volume, masks = drawing.volume, drawing.masks()
    to_lps = np.diag([-1, -1, 1, 1]) @ slicer.util.arrayFromVTKMatrix(volumes.ijk_to_ras(volume))
    index, spacing = np.linalg.solve(to_lps, [*position_lps_mm, 1])[2::-1], volume.GetSpacing()[::-1]
    inside = to_lps @ [*marked_voxel_near(masks, spacing, index)[::-1], 1]
    after = relabelled(masks, slicer.util.arrayFromVolume(volume), spacing, index, to)
    drawing.write(after, LAYERS)
    changed = {
        name: np.flatnonzero(after[name] != labels) for name, labels in masks.items() if after[name] is not labels
    }
    volume_ml = max(map(len, changed.values()), default=0) * float(np.prod(spacing)) / 1000
    before = {name: (places, masks[name].flat[places]) for name, places in changed.items()}
    return Relabelled(before, volume_ml, inside[:3].round(2).tolist())


def undo(drawing: Drawing, step: Relabelled) -> None:
    drawing.require_on_its_volume()
    masks = drawing.masks()
    for name, (places, labels) in step.before.items():
        masks[name].flat[places] = labels
    drawing.write(masks, LAYERS)

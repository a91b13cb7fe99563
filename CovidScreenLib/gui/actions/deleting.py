"""One connected opacity taken out of a result's segments, and put back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.scene import segmentations, volumes
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.segmentations import OPACITY_SEGMENTS


@dataclass(frozen=True)
class Deleted:
    box: tuple[slice, ...]
    labels: Labels
    """Within the box."""
    volume_ml: float
    position_lps_mm: Sequence[float]


def delete_opacity(drawing: Drawing, position_lps_mm: Sequence[float]) -> Deleted:
    """The lung beneath it stays."""
    from scipy import ndimage

    drawing.require_on_its_volume()
    opacities = segmentations.read_layer(drawing.segmentation, drawing.volume, OPACITY_SEGMENTS)
    index = volumes.index_of(drawing.volume, position_lps_mm)
    if index is None or not opacities[index]:
        raise Refusal("There is no opacity at that place.")
    (box,) = ndimage.find_objects((opacities > 0).view(np.uint8))
    pieces, _ = ndimage.label(opacities[box])
    in_box = tuple(place - span.start for place, span in zip(index, box, strict=True))
    labels = opacities[box] * (pieces == pieces[in_box])
    opacities[box] -= labels
    segmentations.write_layer(drawing.segmentation, drawing.volume, opacities, OPACITY_SEGMENTS)
    volume_ml = np.count_nonzero(labels) * float(np.prod(drawing.volume.GetSpacing())) / 1000
    return Deleted(box, labels, volume_ml, position_lps_mm)


def restore_opacity(drawing: Drawing, deleted: Deleted) -> None:
    drawing.require_on_its_volume()
    opacities = segmentations.read_layer(drawing.segmentation, drawing.volume, OPACITY_SEGMENTS)
    opacities[deleted.box] = np.maximum(opacities[deleted.box], deleted.labels)
    segmentations.write_layer(drawing.segmentation, drawing.volume, opacities, OPACITY_SEGMENTS)

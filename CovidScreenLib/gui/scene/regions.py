"""The marked regions of a result, to which a reader can go one after another."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy

from CovidScreenLib.analysis.findings import SMALLEST_ML, Lesion
from CovidScreenLib.core.masks import OTHER_SEGMENTS
from CovidScreenLib.core.vocabulary import Mask, OtherFinding
from CovidScreenLib.gui.scene import segmentations, volumes
from CovidScreenLib.gui.scene.drawings import ALWAYS_DRAWN, Drawing

MOST_OF_A_KIND = 8
"""A thin effusion falls into many parts, and the small ones would only lengthen the way round."""


@dataclass(frozen=True)
class MarkedRegion:
    words: str
    position_lps_mm: tuple[float, ...]
    """A point inside it."""
    segment_id: str | None = None
    """Unless it is an opacity."""


def regions_of(drawing: Drawing) -> list[MarkedRegion]:
    """What withholds the grade comes first, then the opacities, then the other findings."""
    checksums = drawing.state()["masks"][len(ALWAYS_DRAWN) :]
    others = _other_findings(drawing, tuple(checksums)) if checksums else []
    uncertain = next(segment.id for segment in OTHER_SEGMENTS if segment.label is OtherFinding.POSSIBLE_LUNG)
    opacities = [
        MarkedRegion(_in_words(lesion), tuple(lesion["position_lps_mm"])) for lesion in drawing.findings.lesions
    ]
    return sorted([*opacities, *others], key=lambda region: region.segment_id != uncertain)


def _in_words(lesion: Lesion) -> str:
    kind = {None: "opacity", "mixed": "mixed opacity"}.get(lesion["type"], lesion["type"]) or ""
    place = f"{lesion['lobe']} lobe" if lesion["lobe"] else f"{lesion['lung']} lung"
    size = f"{lesion['volume_ml']:g} mL" + (f", {lesion['diameter_mm']:.0f} mm" if lesion["diameter_mm"] else "")
    return f"{kind}, {place}\n{size}" + ("" if lesion["confident"] else ", uncertain")


@functools.lru_cache(maxsize=1)
def _other_findings(drawing: Drawing, checksums: tuple[int, ...]) -> list[MarkedRegion]:
    labels = segmentations.read_layer(drawing.segmentation, drawing.volume, OTHER_SEGMENTS)
    to_lps, voxel_ml = volumes.index_to_lps(drawing.volume), np.prod(drawing.volume.GetSpacing()) / 1000
    regions = []
    for segment, box in zip(OTHER_SEGMENTS, scipy.ndimage.find_objects(labels, len(OTHER_SEGMENTS)), strict=True):
        if box is None:
            continue
        components = scipy.ndimage.label(labels[box] == segment.label.value)[0]
        volumes_ml = np.bincount(components.ravel())[1:] * voxel_ml
        for number in np.argsort(-volumes_ml)[:MOST_OF_A_KIND]:
            if volumes_ml[number] >= SMALLEST_ML:
                index = _middle_of(components == number + 1) + [span.start for span in box]
                words = f"{segment.name.lower()}\n{volumes_ml[number]:.1f} mL"
                regions.append(MarkedRegion(words, tuple((to_lps @ [*index, 1])[:3]), segment.id))
    return regions


def _middle_of(component: Mask) -> np.ndarray:
    """The deepest point of its largest slice. The centre of a crescent of fluid lies outside it."""
    level = component.sum((1, 2)).argmax()
    depth = scipy.ndimage.distance_transform_edt(np.pad(component[level], 1))[1:-1, 1:-1]
    return np.array([level, *np.unravel_index(depth.argmax(), depth.shape)])

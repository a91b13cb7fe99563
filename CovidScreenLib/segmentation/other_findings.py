"""What is neither clear lung nor pneumonia: effusion, pleural air, nodules, and tissue that may be lung."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import PLEURAL, Labels, Mask, OtherFinding, Side, Spacing
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.anatomy import POSSIBLE, Anatomy, coarse
from CovidScreenLib.segmentation.protocol import Chest, Lungs, Opacities
from CovidScreenLib.segmentation.sides import are_swapped

NON_AERATED_ABOVE_HU = -300
"""No lung finder misses what is darker."""
SMALLEST_EFFUSION_ML = 30
"""Less is a layer of one or two of the anatomy's coarse voxels, which cannot be told from the chest wall."""
MOST_SPILT_SHARE = 0.02
"""A collection reaches a little across the midline, behind the sternum or the heart. That is not a second one."""

VolumesMl = dict[OtherFinding, dict[Side, float]]


@dataclass(frozen=True, eq=False)
class ReadersFindings:
    labels: Labels
    settled: Collection[OtherFinding]
    """Those that the reader has seen drawn. To any other, the methods add what they find."""
    looked_for: Collection[OtherFinding]


@dataclass(frozen=True, eq=False)
class OtherFindings:
    labels: Labels
    """`OtherFinding` values on the scan's grid."""
    volumes_ml: VolumesMl
    """Of each finding that was looked for."""
    possible_lung: NDArray | None
    """On the anatomy's grid. Most chests have a little, so it is drawn only if it withholds the grade."""


def find_other_findings(
    chest: Chest, lungs: Lungs, opacities: Opacities, readers: ReadersFindings | None = None
) -> OtherFindings:
    """A nodule that the methods find is taken out of `opacities`. A reader's result has its nodules settled."""
    volume, anatomy, settled = chest.volume, chest.anatomy, readers.settled if readers else ()
    found = {**lungs.other_findings, **opacities.other_findings}
    if anatomy:
        for finding, coarse_probability in zip(PLEURAL, (anatomy.effusion, anatomy.pleural_air), strict=True):
            if finding not in found and coarse_probability is not None:
                found[finding] = _coarse_collection(coarse_probability, lungs, anatomy, volume)
    found = {finding: probability for finding, probability in found.items() if finding not in settled}

    labels = readers.labels.copy() if readers else np.zeros(lungs.labels.shape, np.uint8)
    for finding, probability in found.items():
        if finding is not OtherFinding.NODULE:
            draw(finding, probability, volume, labels, beside=lungs.labels)
        elif draw(finding, probability, volume, labels):
            opacities.labels[labels == finding.value] = 0

    looked_for = {*found, *(readers.looked_for if readers else ())}
    volumes_ml = volumes_by_side(labels, lungs.labels, chest.scan.spacing)
    volumes_ml = {own: ml for own, ml in volumes_ml.items() if own in looked_for or any(ml.values())}
    possible_lung = None
    if anatomy and lungs.judged is not None and OtherFinding.POSSIBLE_LUNG not in settled:
        answered = lungs.judged if readers is None else np.maximum(lungs.judged, volume.share_of(labels > 0))
        possible_lung = _possible_lung(answered, anatomy, volume)
        volumes_ml[OtherFinding.POSSIBLE_LUNG] = _coarse_ml_by_side(possible_lung, anatomy, volume)
    return OtherFindings(labels, volumes_ml, possible_lung)


def draw(
    finding: OtherFinding, probability: NDArray, volume: WorkingVolume, labels: Labels, beside: Labels | None = None
) -> bool:
    """Into the free voxels of `labels`, but for those of the mask `beside`. Returns whether there was any to draw."""
    if not (probability > 0.5).any():
        return False
    fine = probability if probability.shape == volume.hu.shape else resize(probability, volume.hu.shape)
    for z, inside in enumerate(volume.enlarge(fine)):
        if inside.any():
            free = labels[z] == 0 if beside is None else (labels[z] | beside[z]) == 0
            labels[z][inside & free] = finding
    return True


def volumes_by_side(labels: Labels, lungs: Labels, spacing: Spacing) -> VolumesMl:
    """The sides meet halfway across the chest."""
    counts = np.zeros((len(Side), len(OtherFinding) + 1), int)
    if len(levels := np.flatnonzero(labels.any((1, 2)))):
        middle = first_left_column(lungs.any((0, 1)) | labels.any((0, 1)))
        for z in levels:
            for side_counts, half in zip(counts, np.split(labels[z], [middle], axis=1), strict=True):
                side_counts += np.bincount(half[half > 0], minlength=len(side_counts))
    spills = counts < MOST_SPILT_SHARE * counts[::-1]
    counts = np.where(spills, 0, counts + (counts * spills)[::-1])
    right, left = counts[:: -1 if counts.any() and are_swapped(lungs) else 1] * np.prod(spacing) / 1000
    return {own: {Side.RIGHT: float(right[own]), Side.LEFT: float(left[own])} for own in OtherFinding}


def first_left_column(filled_columns: NDArray | np.bool_) -> int:
    filled = np.flatnonzero(filled_columns)
    return int(np.ceil((filled[0] + filled[-1]) / 2)) if len(filled) else 0


def _coarse_collection(probability: NDArray, lungs: Lungs, anatomy: Anatomy, volume: WorkingVolume) -> NDArray:
    fluid = _with_a_core((anatomy.lung + probability > 0.5) & (probability > anatomy.lung))
    if fluid.any():
        beside_the_lungs = fluid * (1 - coarse(lungs.share > 0.5, volume))
        for side, volume_ml in _coarse_ml_by_side(beside_the_lungs, anatomy, volume).items():
            fluid[..., _columns_of(anatomy)[side]] &= volume_ml >= SMALLEST_EFFUSION_ML
    return fluid


def _possible_lung(answered: NDArray, anatomy: Anatomy, volume: WorkingVolume) -> NDArray:
    free, non_aerated = 1 - coarse(answered > 0.5, volume), anatomy.hu > NON_AERATED_ABOVE_HU
    return free * _with_a_core((anatomy.lung > POSSIBLE) & (free > 0.5) & non_aerated, 1)


def _columns_of(anatomy: Anatomy) -> Mapping[Side, slice]:
    middle = first_left_column((anatomy.lung + anatomy.effusion > 0.5).any((0, 1)))
    return {Side.RIGHT: slice(middle), Side.LEFT: slice(middle, None)}


def _coarse_ml_by_side(share: NDArray, anatomy: Anatomy, volume: WorkingVolume) -> dict[Side, float]:
    by_column = share.sum((0, 1)) * volume.voxel_ml * volume.hu.size / share.size
    return {side: float(by_column[columns].sum()) for side, columns in _columns_of(anatomy).items()}


def _with_a_core(mask: Mask, reach: int | None = None) -> Mask:
    """What is at least three voxels thick, with what joins it up to `reach` voxels beyond, or without limit.

    A thinner shell is the coarse grid's blur along a healthy pleura.
    """
    until_nothing_changes = 0
    steps = until_nothing_changes if reach is None else reach + 1
    return scipy.ndimage.binary_dilation(scipy.ndimage.binary_erosion(mask), iterations=steps, mask=mask)

"""Which of the opacity network's marks are nodules or masses, and so count as no pneumonia."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Mask, Spacing
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.morphology import bounding_box, count_by_region
from CovidScreenLib.segmentation.protocol import OpacityProbabilities

NODULE_ML = (0.5, 180)
"""Balls of 10 and of 70 mm. A smaller one is as often a vessel, and a larger one may be a non-aerated lobe."""
LEAST_SURENESS = 0.85
"""What might be pneumonia counts as pneumonia. The nodular patches of COVID-19 in our data stay below this."""
LEAST_AXIS_RATIO, LEAST_FILL = 0.45, 0.8
"""Of the ellipsoid with its moments. The network sees three slices, in which a band or a vessel can look round."""
LEAST_SHARE_OF_ITS_OPACITY = 1 / 3
"""A round core within a much larger opacity is the centre of a pneumonia."""
MOST_NODULES = 3
"""More than a few are no longer solitary: they may be a multifocal infection, which counts as pneumonia."""
RIM_VOXELS = 2
"""Around a nodule, the blur of its edge."""


def nodules_apart(
    probabilities: OpacityProbabilities, lung: NDArray, volume: WorkingVolume
) -> tuple[NDArray, NDArray | None]:
    """The probability of opacity without the nodules, and that of the nodules if they can be looked for."""
    if probabilities.nodule is None or volume.continuity is not Continuity.VOLUME:
        return probabilities.opacity, None
    opaque = (lung > 0.5) & (probabilities.opacity > 0.5)
    box, nodules = bounding_box(opaque, RIM_VOXELS), np.zeros(lung.shape, np.float32)
    cores = _solitary(probabilities.nodule[box], opaque[box], volume)
    if not cores.any():
        return probabilities.opacity, nodules
    whole = scipy.ndimage.binary_dilation(cores, iterations=RIM_VOXELS, mask=opaque[box])
    with_edge, opacity = whole | (scipy.ndimage.binary_dilation(whole) & ~opaque[box]), probabilities.opacity.copy()
    nodules[box] = with_edge * np.minimum(opacity[box], lung[box])
    opacity[box] *= ~with_edge
    return opacity, nodules


def _solitary(probability: NDArray, opaque: Mask, volume: WorkingVolume) -> Mask:
    likely = (probability > 0.5) & opaque
    if np.count_nonzero(likely) * volume.voxel_ml < NODULE_ML[0]:
        return np.zeros_like(opaque)
    cores, found = scipy.ndimage.label(likely)[0], []
    for number, box in enumerate(scipy.ndimage.find_objects(cores), 1):
        core = cores[box] == number
        is_sized = NODULE_ML[0] <= core.sum() * volume.voxel_ml <= NODULE_ML[1]
        if is_sized and probability[box][core].mean() >= LEAST_SURENESS and _is_round(core, volume.spacing):
            found.append(number)
    if found:
        opacities = scipy.ndimage.label(opaque)[0]
        sizes = count_by_region(opacities, opaque)
        its_opacity = {number: opacities[cores == number] for number in found}
        found = [
            number for number, own in its_opacity.items() if len(own) >= LEAST_SHARE_OF_ITS_OPACITY * sizes[own[0]]
        ]
    return np.isin(cores, found) if 0 < len(found) <= MOST_NODULES else np.zeros_like(opaque)


def _is_round(core: Mask, spacing: Spacing) -> bool:
    moments = np.cov((np.argwhere(core) * spacing).T) + np.diag(np.square(spacing)) / 12
    radii = np.sqrt(5 * np.linalg.eigvalsh(moments))
    fill = core.sum() * np.prod(spacing) / (4 / 3 * np.pi * radii.prod())
    return bool(radii[0] >= LEAST_AXIS_RATIO * radii[2] and fill >= LEAST_FILL)

"""Effusion and pleural air on the working grid, from the opacity network's probabilities."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.threads import in_slabs
from CovidScreenLib.core.vocabulary import PIXEL_MM, Mask, Spacing
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.anatomy import POSSIBLE

SMALLEST_EFFUSION_ML = 15
"""A sickle 3 mm thick behind a lower lobe. Less cannot be told from the chest wall."""
SMALLEST_PLEURAL_AIR_ML = 30
"""A smaller pocket is most often a bleb or emphysema, and so lung."""
NON_AERATED_ABOVE_HU, THICKEST_VESSEL_MM, BESIDE_DENSE_LUNG_MM = -100, 3, 18
"""Within one slice, fluid so near to non-aerated lung cannot be told from more of that lung."""
SURELY_LUNG = 0.7
"""By the anatomy network, which sees in three dimensions whether fluid lies level or fills a lobe."""
LEAST_AIR_CONTRAST_HU = 50
"""Free air is this much darker than the patient's lung, emphysema and all."""
FARTHEST_SPREAD_MM = 45
"""From where the network sees free air to the end of that space: the radius of a giant bulla."""
SICKLE_MM = 6
"""Thicker air outlasts the smoothing and the opening by which lung with its vessels is told from free air."""
MOST_BALLS_IN_A_BULLA = 5
"""A bulla holds one to four times the largest ball that fits in it. A pneumothorax is a shell, and holds many."""


def effusion_of(
    probability: NDArray, lung: NDArray, hu: NDArray, priors: tuple[NDArray, NDArray], spacing: Spacing
) -> NDArray:
    """`priors` are the anatomy network's, for lung and for effusion. What it overrules is added to `lung` in place."""
    fluid = np.empty(lung.shape, np.float32)

    def overrule(slab: slice) -> None:
        of_lung, of_fluid = (prior[slab] for prior in priors)
        overruled = of_lung > SURELY_LUNG
        non_aerated = (lung[slab] > 0.5) & (hu[slab] > NON_AERATED_ABOVE_HU)
        if (dense := morphology.opening(non_aerated, THICKEST_VESSEL_MM / PIXEL_MM)).any():
            overruled |= morphology.dilate(dense, BESIDE_DENSE_LUNG_MM / PIXEL_MM) & (of_lung > of_fluid)
        lung[slab] = np.minimum(lung[slab] + probability[slab] * (overruled & (of_lung > POSSIBLE)), 1)
        fluid[slab] = probability[slab] * ~overruled

    in_slabs(overrule, len(lung))
    likely = fluid > 0.5
    fluid[likely & ~_large(likely, SMALLEST_EFFUSION_ML, spacing)] = 0
    return fluid


def pleural_air_of(probability: NDArray, lung: NDArray, hu: NDArray, spacing: Spacing) -> Mask:
    """The network finds free air, the image gives its edge, and its shape tells a pneumothorax from a bulla.

    `lung` is changed in place: it gains the bullae, and loses the pneumothoraces.
    """
    seen, air = _large(probability > 0.5, SMALLEST_PLEURAL_AIR_ML, spacing), np.zeros(lung.shape, bool)
    space = np.minimum(np.add(lung, probability, out=lung), 1, out=lung)
    if seen.any():
        box = morphology.bounding_box(space > 0.5)
        air[box] = _pneumothoraces(seen[box], space[box] > 0.5, hu[box], spacing)
        # Its edge takes in the blur at the chest wall and the pleural line.
        air = morphology.dilate(air, 1.5) & (space > 0.5)
        lung[air] = 0
    return air


def _large(mask: Mask, smallest_ml: float, spacing: Spacing) -> Mask:
    fewest = 1000 * smallest_ml / np.prod(spacing)
    if np.count_nonzero(mask) < fewest:
        return np.zeros_like(mask)
    components = scipy.ndimage.label(mask, np.ones((3, 3, 3)))[0]
    return (morphology.count_by_region(components, mask) >= fewest)[components]


def _pneumothoraces(seen: Mask, space: Mask, hu: NDArray, spacing: Spacing) -> Mask:
    """What joins the air that was `seen`, and is nearer to its density than to the lung's."""
    rest = space & ~seen
    air_hu, lung_hu = np.median(hu[seen]), np.median(hu[rest]) if rest.any() else 0
    if lung_hu - air_hu < LEAST_AIR_CONTRAST_HU:
        return np.zeros_like(seen)
    darker_than_hu, reach = (2 * air_hu + min(lung_hu, -800)) / 3, round(FARTHEST_SPREAD_MM / PIXEL_MM)
    dark = morphology.opening(space & (scipy.ndimage.uniform_filter(hu, (1, 3, 3)) < darker_than_hu), 1.5)
    pockets = scipy.ndimage.label(scipy.ndimage.binary_dilation(seen & dark, iterations=reach, mask=dark))[0]
    air = np.zeros_like(seen)
    for number, box in enumerate(scipy.ndimage.find_objects(pockets), 1):
        pocket = pockets[box] == number
        air[box] |= pocket & _is_pneumothorax(pocket, spacing)
    # It ends in a sickle along the pleura, which is too thin to survive the smoothing.
    sickles = space & ~morphology.erode(space, SICKLE_MM / PIXEL_MM) & (hu < darker_than_hu)
    return scipy.ndimage.binary_dilation(air, np.ones((3, 3, 3)), iterations=reach, mask=sickles)


def _is_pneumothorax(pocket: Mask, spacing: Spacing) -> bool:
    volume_mm3 = np.count_nonzero(pocket) * np.prod(spacing)
    radius_mm = scipy.ndimage.distance_transform_edt(np.pad(pocket, 1), spacing).max()
    return bool(volume_mm3 > MOST_BALLS_IN_A_BULLA * 4 / 3 * np.pi * radius_mm**3)

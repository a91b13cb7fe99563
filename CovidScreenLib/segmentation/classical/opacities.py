"""SPCNN on CT: its pulses, less what does not stand out from the patient's own lung, less vessels and the pleura."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import (
    CONSOLIDATION_ABOVE_HU,
    GROUND_GLASS_ABOVE_HU,
    PIXEL_MM,
    Labels,
    Mask,
    Opacity,
)
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.classical.spcnn import BRIGHT_PULSE, Parameters, first_pulses
from CovidScreenLib.segmentation.one_slice import on_the_dome

FLOOR = 1e-3
"""The network needs a stimulus above 0."""
AERATED_BELOW_HU = -650
"""Ground glass begins here, so the healthy lung's mode is sought below."""
DENSEST_HEALTHY_MODE_HU = -760
"""Diffuse disease must not become the patient's normal lung."""
SALIENCY_HU = 140
"""Above the patient's own lung, by more than gravity makes its posterior part denser."""
SALIENCY_MM = 2.0
"""Smoothing, so that noise alone is not salient."""
VESSEL_MM = 4.7
"""An opening of this radius removes the vessels within the lung, and leaves patches from a centimetre."""
PLEURA_MM = 2.3
"""The lung's edge is bright by partial volume."""
RIM_MM = 3.4
"""What the opening took from an opacity's edge is given back from this near."""
SMALLEST_ML = 1.0
"""Smaller cores are mostly forks of vessels."""
SMALLEST_MM2 = 100
"""In its place, for a slab too thin to hold a millilitre."""
LEAST_PULSING_SHARE = 0.4
"""A core that is salient, but mostly below the ground glass threshold, is dependent haze."""
DOME_FALL_HU = 80
"""Lung that a thick slice blurs into the diaphragm is darker by this in the next slice inwards."""


def spcnn_opacities(
    hu: NDArray,
    lung: Mask,
    slice_mm: float,
    ground_glass_hu: float = GROUND_GLASS_ABOVE_HU,
    consolidation_hu: float = CONSOLIDATION_ABOVE_HU,
) -> Labels:
    """Opacity labels for a working volume."""
    parameters = Parameters.cutting_at(1 + consolidation_hu / 1000, 1 + ground_glass_hu / 1000)
    opacities = np.zeros(hu.shape, np.uint8)
    box = morphology.bounding_box(lung, 4)
    hu, lung = hu[box], lung[box]
    pulses = first_pulses(np.where(lung, np.clip(1 + hu / 1000, FLOOR, 1), FLOOR), parameters)

    inner = morphology.erode(lung, PLEURA_MM / PIXEL_MM)
    smooth = morphology.smooth_within(hu, inner, SALIENCY_MM / PIXEL_MM)
    usable = lung & ~on_the_dome(smooth, DOME_FALL_HU, lung, slice_mm)
    salient = usable & (np.minimum(hu, smooth) > aerated_hu(hu, lung) + SALIENCY_HU)
    cores = morphology.opening(salient & inner, VESSEL_MM / PIXEL_MM)

    components = scipy.ndimage.label(cores)[0]
    smallest_mm3 = min(1000 * SMALLEST_ML, SMALLEST_MM2 * slice_mm * len(hu))
    large = morphology.count_by_region(components, cores) * slice_mm * PIXEL_MM**2 >= smallest_mm3
    cores = (large & (morphology.mean_by_region(components, pulses > 0, cores) > LEAST_PULSING_SHARE))[components]
    marked = morphology.dilate(cores, RIM_MM / PIXEL_MM) & (salient | (usable & ~inner & (pulses > 0)))
    opacities[box] = marked * np.where(pulses == BRIGHT_PULSE, Opacity.CONSOLIDATION, Opacity.GROUND_GLASS)
    return opacities


def aerated_hu(hu: NDArray, lung: Mask) -> float:
    counts, edges = np.histogram(hu[lung], np.arange(-1020, AERATED_BELOW_HU + 1, 10))
    return min(float(edges[counts.argmax()] + 5), DENSEST_HEALTHY_MODE_HU)

"""SPCNN on CT: its pulses, less what does not stand out from the patient's own lung, less vessels and the pleura."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.lungs import morphology
from CovidScreenLib.opacities.spcnn import BRIGHT_PULSE, Parameters, first_pulses
from CovidScreenLib.scans.working_grid import PIXEL_MM
from CovidScreenLib.vocabulary import Labels, Mask, Opacity

FLOOR = 1e-3
AERATED_BELOW_HU = -650
DENSEST_HEALTHY_MODE_HU = -760
"""Diffuse disease must not become the patient's normal lung."""
SALIENCY_HU = 100
SALIENCY_MM = 2.0
VESSEL_MM = 2.2
SMALLEST_MM2 = 30
PLEURA_MM = 2.2


def spcnn_opacities(hu: NDArray, lung: Mask, ground_glass_hu: float, consolidation_hu: float) -> Labels:
    """Opacity labels for a working volume."""
    parameters = Parameters.cutting_at(1 + consolidation_hu / 1000, 1 + ground_glass_hu / 1000)
    opacities = np.zeros(hu.shape, np.uint8)
    box = morphology.bounding_box(lung, 4)
    hu, lung = hu[box], lung[box]
    pulses = first_pulses(np.where(lung, np.clip(1 + hu / 1000, FLOOR, 1), FLOOR), parameters)
    inner = morphology.erode(lung, PLEURA_MM / PIXEL_MM)
    salient = morphology.smooth_within(hu, inner, SALIENCY_MM / PIXEL_MM) >= aerated_hu(hu, lung) + SALIENCY_HU
    marked = morphology.opening((pulses > 0) & salient & inner, VESSEL_MM / PIXEL_MM)
    marked = morphology.without_specks(marked, SMALLEST_MM2 / PIXEL_MM**2)
    marked |= morphology.dilate(marked, PLEURA_MM / PIXEL_MM) & lung & (pulses > 0)
    opacities[box] = marked * np.where(pulses == BRIGHT_PULSE, Opacity.CONSOLIDATION, Opacity.GROUND_GLASS)
    return opacities


def aerated_hu(hu: NDArray, lung: Mask) -> float:
    counts, edges = np.histogram(hu[lung], np.arange(-1020, AERATED_BELOW_HU + 1, 10))
    return min(float(edges[counts.argmax()] + 5), DENSEST_HEALTHY_MODE_HU)

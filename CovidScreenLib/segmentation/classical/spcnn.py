"""The simplified pulse-coupled neural network of Algarni et al., tuned by Mirjalili's sine-cosine algorithm.

On CT the opacities are its pulses, less vessels, the pleura and what does not stand out from the patient's own lung.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import (
    CONSOLIDATION_ABOVE_HU,
    GROUND_GLASS_ABOVE_HU,
    PIXEL_MM,
    Labels,
    Mask,
    Opacity,
)
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.one_slice import on_the_dome

LINKS = np.array([[0.5, 1, 0.5], [1, 0, 1], [0.5, 1, 0.5]], np.float32)
BRIGHT_PULSE, DIM_PULSE = 3, 4
"""The iterations in which, by Chen et al.'s parameters, what is above S1 and above S2 first fires."""
BISECTIONS = 40
"""Past the precision of the images' floats."""


@dataclass(frozen=True)
class Parameters:
    k_f: float
    k_e: float
    v_e: float
    beta: float

    @classmethod
    def cutting_at(cls, s1: float, s2: float, c: float = 2.0) -> Parameters:
        """The network whose third pulse fires above intensity `s1`, and whose fourth above `s2`."""
        if not (0 < s2 < s1 <= 1 and c > 1):
            sentence = "SPCNN needs 0 < S2 < S1 <= 1 and c > 1, not S1 = {s1:g}, S2 = {s2:g} and c = {c:g}."
            raise Refusal("spcnn_thresholds", sentence, s1=s1, s2=s2, c=c)
        target, lowest = s1**2 / s2, _ratio(1.0, c)
        if not lowest < target < c:
            sentence = (
                "SPCNN has no parameters for these thresholds: S1^2/S2 is {ratio:.3g}, "
                "and must lie between {lowest:.4g} and {c:g}."
            )
            raise Refusal("spcnn_thresholds", sentence, ratio=target, lowest=lowest, c=c)
        near = minimise(lambda k_f: np.abs(_ratio(k_f, c) - target))
        low, high = (near, 1.0) if _ratio(near, c) > target else (0.0, near)
        for _ in range(BISECTIONS):
            k_f = (low + high) / 2
            low, high = (k_f, high) if _ratio(k_f, c) > target else (low, k_f)
        k_e = s1 * _m3(k_f, c) / (k_f + c)
        if k_e >= 1:
            raise Refusal(
                "spcnn_thresholds", "SPCNN's threshold would never decay with these thresholds. Lower the upper one."
            )
        return cls(k_f, k_e, k_f + c, (c - 1) / 6)


def first_pulses(image: NDArray, parameters: Parameters) -> Labels:
    """The iteration after the first in which each pixel first fires, or 0. The last two axes are the image."""
    stimulus = image.astype(np.float32)
    links = LINKS.reshape((1,) * (image.ndim - 2) + LINKS.shape)
    activity, threshold, output = np.zeros((3, *image.shape), np.float32)
    pulses = np.zeros(image.shape, np.uint8)
    for iteration in range(1, DIM_PULSE + 1):
        linking = scipy.ndimage.convolve(output, links, mode="nearest")
        activity = parameters.k_f * activity + stimulus * (1 + parameters.beta * linking)
        fired = activity > threshold
        output = fired.astype(np.float32)
        threshold = parameters.k_e * threshold + parameters.v_e * output
        if iteration > 1:
            pulses[fired & (pulses == 0)] = iteration
    return pulses


def _m3(k_f: Any, c: float) -> Any:
    return 1 + c * k_f + k_f**2


def _ratio(k_f: Any, c: float) -> Any:
    """The S1^2/S2 that `k_f` gives. It falls steadily from c."""
    return (k_f + c) * (1 + k_f * _m3(k_f, c)) / _m3(k_f, c) ** 2


AGENTS, ROUNDS = 30, 200
"""They decide nothing, since bisection finishes the search."""


def minimise(cost: Callable[[NDArray], NDArray], seed: int = 0) -> float:
    random = np.random.default_rng(seed)
    agents = random.uniform(0, 1, AGENTS)
    best = agents[cost(agents).argmin()]
    for round_number in range(ROUNDS):
        angle = random.uniform(0, 2 * np.pi, AGENTS)
        wave = np.where(random.random(AGENTS) < 0.5, np.sin(angle), np.cos(angle))
        reach = 2 * (1 - round_number / ROUNDS) * np.abs(random.uniform(0, 2, AGENTS) * best - agents)
        agents = np.clip(agents + wave * reach, 0, 1)
        contenders = np.append(agents, best)
        best = contenders[cost(contenders).argmin()]
    return float(best)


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

"""Disease simulated in a patch, from a faint spot to a non-aerated lobe."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur, blur_within, smooth_noise
from CovidScreenLib.core.vocabulary import CONSOLIDATION_ABOVE_HU, Opacity
from CovidScreenLib.training.data.stacks import Layer
from CovidScreenLib.training.simulation.implanting import FAINTEST_RISE_HU, Pattern, fill_air, implant
from CovidScreenLib.training.simulation.patches.cutting import Patch

AIR_TO_FLUID_HU = 880
"""The rise of healthy lung when all of its air is replaced."""
SPOT_RADIUS_MM = (4.5, 26)
NODULE_RADIUS_MM = (4, 34)
"""From a little wider than the vessels around it to a mass of 70 mm."""
FAINTEST_PEAK_HU = 1.4 * FAINTEST_RISE_HU
OUTLINED_FROM, FAINTEST_OUTLINED_HU = 0.45, 55
"""Readers outline a patch near its half height, and only as far as it stands out from uneven but healthy lung."""
FAINTEST_HAZE_HU = 150
FAINTEST_HAZE_OF_UNKNOWN_LUNGS_HU = 290
"""Below this, only the lungs' size tells even haze from low inspiration."""


def spots(patch: Patch, random: np.random.Generator) -> None:
    """A few small patches of ground glass, mostly faint and on the pleura."""
    lung, shape = patch.lung > 0.5, patch.hu.shape
    middle = len(lung) // 2
    places = np.argwhere(lung[middle, ::2, ::2]) * 2
    pleural = 1.15 - blur(lung[middle][None], patch.spacing, 9)[0][*places.T]
    probabilities = (pleural * (0.5 + patch.posteriority[*places.T])).astype(float) ** 2
    z, y, x = np.ix_(
        *(np.arange(n, dtype=np.float32) * np.float32(mm) for n, mm in zip(shape, patch.spacing, strict=True))
    )
    ragged = smooth_noise(shape, patch.spacing, random.uniform(5, 16), random) * random.uniform(0.05, 0.3)
    presence, rise = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for row, column in places[random.choice(len(places), random.integers(1, 6), p=probabilities / probabilities.sum())]:
        radius = np.exp(random.uniform(*np.log(SPOT_RADIUS_MM)))
        radii = (radius * np.exp(random.normal(0, 0.25, 3))).astype(np.float32)
        height = z - z[middle] - np.float32(random.normal(0, 0.4 * radius))
        distance = np.sqrt(
            (height / radii[0]) ** 2 + ((y - y[0, row]) / radii[1]) ** 2 + ((x - x[0, 0, column]) / radii[2]) ** 2
        )
        own = np.clip(0.5 + (1 + ragged - distance) / random.uniform(0.3, 1), 0, 1)
        presence = np.maximum(presence, own)
        rise = np.maximum(rise, own * (FAINTEST_PEAK_HU + 360 * random.random() ** 2.2))
    mottle = 1 + random.uniform(0.05, 0.4) * smooth_noise(shape, patch.spacing, random.uniform(2.5, 7), random)
    patch.hu = fill_air(patch.hu, lung, patch.spacing, rise * mottle / AIR_TO_FLUID_HU)
    visible = patch.here(rise) > FAINTEST_OUTLINED_HU
    patch.mark(np.clip(0.5 + 5 * (presence - OUTLINED_FROM), 0, 1) * visible, 0)


def nodule(patch: Patch, random: np.random.Generator) -> None:
    """Solid, round and sharply edged. It may be lobulated, spiculated or hollow, and may lean on the pleura."""
    lung, shape = patch.lung > 0.5, patch.hu.shape
    middle, radius = len(lung) // 2, float(np.exp(random.uniform(*np.log(NODULE_RADIUS_MM))))
    centre = (middle, *(2 * random.choice(np.argwhere(lung[middle, ::2, ::2]))))
    offsets = [
        (np.arange(n, dtype=np.float32) - int(at)) * float(mm)
        for n, at, mm in zip(shape, centre, patch.spacing, strict=True)
    ]
    offsets[0] += random.normal(0, 0.35 * radius)
    z, y, x = np.ix_(*(axis * random.lognormal(0, 0.13) for axis in offsets))
    lobulation = random.uniform(0.02, 0.16) * radius * smooth_noise(shape, patch.spacing, 0.6 * radius + 2, random)
    outside_mm = np.sqrt(z**2 + y**2 + x**2) - radius + lobulation
    # A thick slice blurs most the ends of the ball that it grazes.
    edge_mm = random.uniform(1.5, 3) + random.uniform(0, 4) * np.abs(z) / radius
    presence = np.clip(0.5 - outside_mm / edge_mm, 0, 1)
    around = np.zeros_like(presence)
    if random.random() < 0.45:
        rays = np.interp(np.arctan2(y, x), np.linspace(-np.pi, np.pi, 48), random.random(48) ** 4)
        around = random.uniform(0.3, 0.8) * rays * np.exp(-np.maximum(outside_mm, 0) / random.uniform(3, 9))
    if random.random() < 0.25:
        around = around + random.uniform(0.1, 0.3) * np.exp(-np.maximum(outside_mm, 0) / random.uniform(2, 5))
    patch.hu = fill_air(patch.hu, lung, patch.spacing, np.maximum(presence, around))
    thinned = 250 * random.random() ** 4 * (radius < 10)
    texture = random.uniform(3, 25) * smooth_noise(shape, patch.spacing, random.uniform(2, 8), random)
    patch.hu += presence * lung * (random.uniform(-25, 45) - thinned + texture)
    if radius > 8 and random.random() < 0.12:
        hollow = np.clip(-(outside_mm + 2 * lobulation + random.uniform(0.3, 0.8) * radius) / 2, 0, 1)
        patch.hu += hollow * lung * (-900 - patch.hu)
    patch.mark(presence, 1)
    patch.targets[Layer.NODULE] = np.maximum(patch.targets[Layer.NODULE], patch.here(presence * patch.lung))


def even_haze(patch: Patch, random: np.random.Generator) -> None:
    faintest = FAINTEST_HAZE_HU if patch.inflation_cm2 else FAINTEST_HAZE_OF_UNKNOWN_LUNGS_HU
    rise = random.triangular(faintest, faintest + 40, 500)
    unevenness = 0.2 * random.random() ** 2 * smooth_noise(patch.hu.shape, patch.spacing, random.uniform(6, 40), random)
    gravity = 0.5 * random.random() ** 2 * (patch.posteriority - 0.5)
    patch.hu = fill_air(patch.hu, patch.lung > 0.5, patch.spacing, rise / AIR_TO_FLUID_HU * (1 + unevenness + gravity))
    patch.mark(np.ones_like(patch.lung), 0)


def extensive(patch: Patch, tiles: NDArray, non_aerated: bool, random: np.random.Generator) -> NDArray:
    """Patches, lobes or diffuse disease with the texture of real lesions. Returns where it lies in each plane."""
    halves = (patch.lung > 0.5) * (np.uint8(1) + (patch.across_mm > 0))
    percents = np.minimum(110 * random.random(2) ** 1.7, 100) * (random.random(2) < 0.8)
    pattern = None
    if non_aerated:
        pattern = (Pattern.ROUND, Pattern.LOBAR, Pattern.PERIPHERAL)[random.choice(3, p=(0.3, 0.6, 0.1))]
        percents = random.permutation([min(100, random.uniform(10, 125)), percents[0]])
    patch.hu, labels = implant(
        patch.hu, halves, patch.spacing, percents.tolist(), tiles, random, pattern, None, non_aerated
    )
    patch.mark(labels > 0, patch.here(labels == Opacity.CONSOLIDATION) > 0.5)
    return labels > 0


def change_density(patch: Patch, random: np.random.Generator) -> None:
    """A real lesion in a lone slice, filled further towards consolidation or faded as it is early and late."""
    lung, targets = patch.lung > 0.5, patch.targets
    opaque = np.minimum(targets[None, Layer.OPACITY] / np.maximum(targets[Layer.LUNG], 0.3), 1)
    clear = patch.hu[lung & (opaque < 0.1)]
    if random.random() < 0.5 or not len(clear):
        presence = blur_within(opaque, lung, patch.spacing, 1.2)
        patch.hu = fill_air(patch.hu, lung, patch.spacing, presence * random.uniform(0.3, 1))
    else:
        healthy = np.median(clear)
        rise = blur_within(patch.hu - healthy, lung * opaque, patch.spacing, 5)
        kept = np.minimum(1, random.uniform(140, 280) / np.maximum(rise, 1))
        presence = blur_within(opaque, lung, patch.spacing, 1.5) * np.clip(
            3 * blur(lung, patch.spacing, 1.2) - 1.6, 0, 1
        )
        patch.hu += presence * (kept - 1) * (patch.hu - healthy)
    targets[Layer.CONSOLIDATION] = blur(patch.hu, patch.spacing, 3)[0] > CONSOLIDATION_ABOVE_HU
    targets[Layer.TYPE_WEIGHT] = 0.3 * targets[Layer.OPACITY]

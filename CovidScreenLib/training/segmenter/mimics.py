"""What is not lung disease but looks like it, simulated on one slice (a volume of depth 1)."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.scans.smooth_fields import blur, smooth_noise
from CovidScreenLib.training.simulation import FLUID_HU, air_specks, fill_air
from CovidScreenLib.vocabulary import Mask, Spacing

EFFUSION_HU = (0, 25)
GAS_HU = -1000
SOFT_TISSUE_HU = 220


def expiration(hu: NDArray, lung: Mask, spacing: Spacing, random: np.random.Generator) -> NDArray:
    """Denser lung, smoothly more so towards the back, and sometimes with vessels doubled by breathing."""
    if random.random() < 0.4:
        shift = tuple(random.integers(-3, 4, 2))
        inner = blur(lung, spacing, 3) ** 4 * _backness(lung)
        hu = hu + 0.55 * inner * (np.roll(hu, shift, (1, 2)) - hu)
    rise = random.uniform(0, 0.16) + random.uniform(0.03, 0.22) * _backness(lung) ** random.uniform(1, 3)
    return fill_air(hu, lung, spacing, rise * (1 + 0.12 * smooth_noise(lung.shape, spacing, 15, random)))


def effusion(hu: NDArray, lung: Mask, spacing: Spacing, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The HU with a crescent of fluid at the back, and the share of each pixel that it takes from the lung."""
    fluid = _crescent(lung, spacing, _backness(lung), random)
    even = fill_air(hu, lung, spacing, fluid) + fluid * lung * (random.uniform(*EFFUSION_HU) - FLUID_HU)
    return even + fluid * lung * random.normal(0, random.uniform(3, 15), hu.shape), fluid


def pneumothorax(hu: NDArray, lung: Mask, spacing: Spacing, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The HU with a crescent of gas at the front, and the share of each pixel that it takes from the lung."""
    gas = _crescent(lung, spacing, 1 - _backness(lung), random)
    pleural_line = 4 * gas * (1 - gas) * random.uniform(0, 200)
    empty = GAS_HU + random.normal(0, random.uniform(3, 12), hu.shape)
    weight = gas * np.clip(2 * blur(lung, spacing, 0.8) - 0.8, 0, 1)
    return hu + weight * (empty - hu) + pleural_line * lung, gas


def full_stomach(hu: NDArray, lung: Mask, spacing: Spacing, random: np.random.Generator) -> NDArray:
    """Food or faeces under the diaphragm: soft tissue with bubbles, which looks like consolidation."""
    tissue = (np.abs(hu) < SOFT_TISSUE_HU) & (blur(lung, spacing, random.uniform(1.2, 3)) < 0.04)
    depth = blur(tissue, spacing, 12)[0]
    if lung.any():
        rows, columns = np.flatnonzero(lung.any((0, 2))), np.flatnonzero(lung.any((0, 1)))
        depth[rows[-1] :] = depth[:, : columns[0]] = depth[:, columns[-1] :] = 0
    centre = random.choice(np.argwhere(depth >= 0.9 * depth.max()))
    y, x = (np.ogrid[: len(depth), : depth.shape[1]][axis] - centre[axis] for axis in range(2))
    radii = random.uniform(18, 60) * random.uniform(0.7, 1.3, 2) / spacing[1:]
    outline = np.hypot(y / radii[0], x / radii[1]) + 0.12 * smooth_noise(hu.shape, spacing, 30, random)
    grain = 90 * smooth_noise(hu.shape, spacing, random.uniform(1.8, 4.5), random)
    content = (
        random.uniform(-60, 50)
        + random.uniform(0.1, 0.5) * grain
        + air_specks(grain, random) * random.uniform(0.3, 1.5)
    )
    content = np.where(y < -radii[0] * random.uniform(0.4, 1.6), GAS_HU, np.maximum(content, GAS_HU))
    return hu + blur(tissue & (outline < 1), spacing, 1) * (content - hu)


def _backness(lung: Mask) -> NDArray:
    rows = np.flatnonzero(lung.any((0, 2)))
    return np.clip((np.arange(lung.shape[1])[None, :, None] - rows[0]) / max(1, rows[-1] - rows[0]), 0, 1)


def _crescent(lung: Mask, spacing: Spacing, lowness: NDArray, random: np.random.Generator) -> NDArray:
    columns = np.arange(lung.shape[2])
    middle = np.average(columns, weights=lung.sum((0, 1)))
    side = [columns < middle, columns >= middle, columns >= 0][random.integers(3)]
    # Measured from each lung's own centre, so that the fluid climbs both of its walls.
    for half in (columns < middle, columns >= middle):
        if (widths := lung.sum((0, 1)) * half).any():
            off_centre = (columns - np.average(columns, weights=widths)) * spacing[2] / 60
            lowness = lowness + half * random.uniform(0, 0.12) * np.minimum(off_centre**2, 1.5)
    level = lowness + random.uniform(0, 0.6) * (1 - blur(lung, spacing, 14))
    chosen = lung & side & (level > np.percentile(level[lung], random.uniform(60, 94)))
    return blur(chosen, spacing, 0.9) / np.maximum(blur(lung, spacing, 0.9), 0.002)

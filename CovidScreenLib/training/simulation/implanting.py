"""Disease of a known extent, with the texture of real lesions, implanted in a chest or in a volume of one slice."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur, smooth_noise
from CovidScreenLib.core.vocabulary import CONSOLIDATION_ABOVE_HU, Labels, Mask, Opacity, Spacing

TILE = 12
"""Pixels across, at about 1.5 mm each."""
LEAST_OPAQUE_SHARE = 0.9
MOST_TILES_A_CASE = 200
SIMILAR_SHARE = 0.3
FLUID_HU = 35
FAT_HU = -90
FAINTEST_RISE_HU = 75
"""The faintest lesions that radiologists outline rise this far above their surroundings."""
DENSEST_HEALTHY_HU = -780
FLAT_PROBABILITY = 0.1
DARK_FAT_PROBABILITY, DARKEST_FAT_SHIFT_HU = 0.3, 100
"""Low tube voltages, shading and a slice that grazes the lung all darken fat towards the density of consolidation."""


def cut_tiles(hu: NDArray, opaque: NDArray) -> NDArray[np.int16]:
    """Squares that lie within the opacities of a volume."""
    if min(hu.shape[1:]) < TILE:
        return np.zeros((0, TILE, TILE), np.int16)
    step = TILE // 2
    values, shares = (sliding_window_view(a, (TILE, TILE), (1, 2))[:, ::step, ::step] for a in (hu, opaque))
    tiles = values[shares.mean((-2, -1)) > LEAST_OPAQUE_SHARE]
    return tiles[:: len(tiles) // MOST_TILES_A_CASE + 1].astype(np.int16)


def quilt(tiles: NDArray, mean_hu: float, shape: Sequence[int], random: np.random.Generator) -> NDArray[np.float32]:
    """Texture of mean zero, in HU, from the tiles nearest to a density. White noise where there are no tiles."""
    if not len(tiles):
        return 50 * random.standard_normal(shape, np.float32)
    means = tiles.mean((1, 2), np.float32)
    nearest = np.argsort(np.abs(means - mean_hu))[: max(1, int(SIMILAR_SHARE * len(tiles)))]
    residuals = tiles[nearest] - means[nearest, None, None]
    residuals = np.concatenate([residuals, residuals[:, ::-1].swapaxes(1, 2), residuals[:, ::-1, ::-1]])
    # Sine windows at half overlap keep the variance even, so that no seam shows.
    window = np.sin(np.pi * (np.arange(TILE, dtype=np.float32) + 0.5) / TILE)
    residuals *= np.outer(window, window)
    depth, rows, columns = shape
    down, across = rows // TILE + 2, columns // TILE + 2
    field = np.zeros(shape, np.float32)
    for y in (0, TILE // 2):
        for x in (0, TILE // 2):
            layer = residuals[random.integers(len(residuals), size=(depth, down, across))].swapaxes(2, 3)
            field += layer.reshape(depth, down * TILE, across * TILE)[:, y : y + rows, x : x + columns]
    return field


class Pattern(Enum):
    PERIPHERAL = auto()
    """Patches on the pleura, mostly at the back: typical COVID-19."""
    SCATTERED = auto()
    ROUND = auto()
    LOBAR = auto()
    DIFFUSE = auto()


def implant(
    hu: NDArray,
    lungs: Labels,
    spacing: Spacing,
    percents: Sequence[float],
    tiles: NDArray,
    random: np.random.Generator,
    pattern: Pattern | None = None,
    density_hu: float | None = None,
    non_aerated: bool = False,
) -> tuple[NDArray[np.float32], Labels]:
    """The HU and the opacity labels, once lung label n is diseased in `percents[n - 1]` of its voxels.

    `tiles` come from `lesion_textures.cut_tiles`. The pattern and the density are drawn at random unless given.
    `non_aerated` disease is as dense as the chest wall, with a few air bronchograms at most.
    """
    lung = lungs > 0
    pattern = pattern or list(Pattern)[random.choice(len(Pattern), p=(0.35, 0.15, 0.15, 0.17, 0.18))]
    likelihood = _likelihood(lung, spacing, pattern, random)
    diseased = np.zeros(lung.shape, bool)
    for label, percent in enumerate(percents, 1):
        own = lungs == label
        if percent > 0 and own.any():
            diseased |= own & (likelihood >= np.percentile(likelihood[own], 100 - min(percent, 100)))

    healthy_hu = min(float(np.median(hu[lung])), DENSEST_HEALTHY_HU)
    if density_hu is None:
        density_hu = _random_density(pattern, healthy_hu, non_aerated, random)
    # An even lesion at the density of fat would teach a network that fat is disease.
    flat = random.random() < FLAT_PROBABILITY and not 2.2 * FAT_HU < density_hu < 0
    unevenness = 0 if flat else 10 if non_aerated else random.uniform(20, 130)
    density = density_hu + unevenness * smooth_noise(lung.shape, spacing, random.uniform(12, 40), random)
    density = np.clip(density, healthy_hu + FAINTEST_RISE_HU, 2 * FLUID_HU)
    texture = quilt(tiles, density_hu, lung.shape, random) * (0.1 if flat else random.uniform(0.25, 1.0))
    if non_aerated and not flat:
        texture = 0.1 * texture + (
            air_specks(texture, random) if random.random() < 0.35 else _air_bronchograms(lung.shape, spacing, random)
        )
    # Normalising by the lung carries the disease up to and over the pleura, where a dark seam would give it away.
    edge_mm = 0.8 if flat else random.uniform(0.8, 2.5)
    presence = blur(diseased, spacing, edge_mm) / np.maximum(blur(lung, spacing, edge_mm), 0.02)
    filled = fill_air(hu, lung, spacing, presence * (density + texture - healthy_hu) / (FLUID_HU - healthy_hu))
    if flat or non_aerated:
        filled += presence * lung * (density + texture - filled) * (non_aerated or random.random() < 0.5)
    labels = diseased * (np.uint8(Opacity.GROUND_GLASS) + (density > CONSOLIDATION_ABOVE_HU))
    return filled.astype(np.float32), labels


def darker_fat(hu: NDArray, random: np.random.Generator) -> NDArray:
    """A change in HU that is greatest for fat, and nothing for muscle and for aerated lung."""
    nearness = np.clip(np.minimum((hu + 500) / 380, (20 - hu) / 110), 0, 1)
    return -random.uniform(0, DARKEST_FAT_SHIFT_HU) * nearness


def air_specks(texture: NDArray, random: np.random.Generator) -> NDArray:
    """The darkest parts of a texture, deepened to bubbles."""
    return 4 * np.minimum(texture + random.uniform(0.8, 3) * texture.std(), 0)


def _air_bronchograms(shape: Sequence[int], spacing: Spacing, random: np.random.Generator) -> NDArray:
    lines = np.exp(-np.minimum((smooth_noise(shape, spacing, 14, random) / random.uniform(0.06, 0.15)) ** 2, 20))
    open_parts = np.clip(2 * (smooth_noise(shape, spacing, 12, random) - random.uniform(0.2, 2)), 0, 1)
    return -random.uniform(300, 850) * lines * open_parts


def _random_density(pattern: Pattern, healthy_hu: float, non_aerated: bool, random: np.random.Generator) -> float:
    if non_aerated:
        return random.uniform(0, 60)
    if random.random() < (0.5 if pattern is Pattern.LOBAR else 0.25):
        return random.uniform(-250, 20)
    return random.triangular(healthy_hu + 120, healthy_hu + 220, -250)


def fill_air(hu: NDArray, lung: Mask, spacing: Spacing, share: NDArray) -> NDArray:
    """Replace a share of the lung's air by fluid. Vessels fade as they do in disease, and fat on the pleura stays."""
    rim = blur(lung, spacing, 1.5) > 0.03
    room = np.where(lung, FLUID_HU - hu, rim * np.maximum(FAT_HU - hu, 0) * 1.15)
    return hu + np.clip(share, -0.05, 1.02) * np.maximum(room, 0)


def _likelihood(lung: Mask, spacing: Spacing, pattern: Pattern, random: np.random.Generator) -> NDArray:
    def noise(smallest_mm: float, largest_mm: float) -> NDArray:
        return smooth_noise(lung.shape, spacing, random.uniform(smallest_mm, largest_mm), random)

    z, y, x = np.ix_(
        *(np.arange(n, dtype=np.float32) * step / 100 for n, step in zip(lung.shape, spacing, strict=True))
    )
    ragged = random.uniform(0, 0.3) * noise(4, 10)
    if pattern is Pattern.ROUND:
        centre = random.choice(np.argwhere(lung)) * spacing / 100
        distance = np.sqrt(sum((axis - at) ** 2 for axis, at in zip((z, y, x), centre, strict=True)))
        return random.uniform(0, 0.4) * (noise(20, 50) + 2 * ragged) - 5 * distance
    if pattern is Pattern.PERIPHERAL:
        pleural = 1 - blur(lung, spacing, random.uniform(8, 20))
        return noise(18, 45) + random.uniform(1, 4) * pleural + random.uniform(0, 2) * y - 0.3 * z + ragged
    if pattern is Pattern.LOBAR:
        up, back, across = random.normal((0, 0.7, 0))
        slope = (up * z + back * y + across * x) / np.linalg.norm((up * (len(lung) > 1), back, across))
        return 4 * slope + random.uniform(0, 0.5) * (noise(30, 60) + 2 * ragged)
    return (noise(12, 35) if pattern is Pattern.SCATTERED else noise(20, 70)) + ragged

"""The two signs of a fissure in a straightened band: a thin bright plate, and a gap between the lobes' vessels.

Both are judged in cells of a few voxels along and across, at every level: `[along, across, level]`.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Mask
from CovidScreenLib.segmentation.lobes.band import LEVEL_MM, STEP_MM

CELL = 4
"""Voxels of the band from one cell to the next."""
PATCH_REACH = 4
"""Voxels either way. In a patch of this size a plate stands out of noise as strong as itself, and is still flat."""
PLEURA_MM = 3
"""The lung's edge is bright, and would pass for a plate."""
BARE_RIM_MM = 9
"""The lung's rim has no vessels that a CT shows, and would pass for a gap."""
MAD_TO_DEVIATION = 1.48
LEAST_NOISE_HU = 8
"""In an image with none, rounding alone would pass for a plate."""
VESSEL_RADIUS = 3
"""Voxels. Wider vessels lie at the hilum, and count as dense."""
FAINTEST_VESSEL_HU, VESSEL_RANGE_HU = 20, 120
DENSE_HU = -300
"""Airless lung shows neither fissures nor vessels."""
EDGE_HU = 120
"""Flanks that differ by more are the two sides of an edge."""
GAP_MM, SURROUND_MM = 2.5, 12.0
GAP_LEVELS = 2
"""A gap is a centimetre wide, so every second level is enough."""
FEW_VESSELS = 0.15
"""Of the band's mean. To have even fewer is no further sign of a fissure."""
NOISE_AS_VESSELS_HU = 0.8
"""The mean that noise alone gives `vessels`, so that its ups and downs make no gaps."""


def at_cells(voxels: NDArray) -> NDArray:
    return voxels[::CELL, ::CELL]


def vessels(hu: NDArray, lung: Mask) -> NDArray[np.int16]:
    """By how many HU, beyond noise, a voxel outshines its level on both sides. Plates and ground glass do not."""
    r = VESSEL_RADIUS
    around = hu.copy()
    np.maximum(hu[: -2 * r], hu[2 * r :], out=around[r:-r])
    np.minimum(around[:, r:-r], np.maximum(hu[:, : -2 * r], hu[:, 2 * r :]), out=around[:, r:-r])
    excess = hu - around
    _, spread = _middle_and_spread(at_cells(excess)[at_cells(lung)])
    return np.clip(excess - round(max(FAINTEST_VESSEL_HU, 1.5 * spread)), 0, VESSEL_RANGE_HU)


def plates(hu: NDArray, lung: Mask, vessel: NDArray, flank_mm: float, slope: float) -> NDArray[np.float32]:
    """How far a patch, level or tilted by `slope`, is brighter than its flanks, in standard deviations of chance."""
    flank = round(flank_mm / LEVEL_MM)
    below, here, above = np.s_[..., : -2 * flank], np.s_[..., flank:-flank], np.s_[..., 2 * flank :]
    inner, clear = _inner(lung, flank + round(PLEURA_MM / LEVEL_MM)), vessel == 0
    ridge, usable = np.zeros_like(hu), np.zeros_like(lung)
    ridge[here] = 2 * hu[here] - hu[below] - hu[above]
    usable[here] = clear[below] & clear[above] & (np.abs(hu[below] - hu[above]) < EDGE_HU) & (hu[below] < DENSE_HU)
    usable &= inner & clear
    usual, spread = _middle_and_spread(at_cells(ridge)[at_cells(usable)])
    # Clipped, so that a scar or a bronchus, which crosses only a strip of a patch, counts for little.
    limit = min(max(LEAST_NOISE_HU, round(1.2 * spread)), np.iinfo(hu.dtype).max // (2 * PATCH_REACH + 1) ** 2)
    ridge = np.clip(ridge - round(usual), -limit, limit) * usable
    slopes = (-slope, 0, slope)
    strips = [_tilted_sums(ridge, own).swapaxes(0, 1) for own in slopes]
    best = np.max([_tilted_sums(strip, own) for strip in strips for own in slopes], 0).swapaxes(0, 1)
    usual, spread = _middle_and_spread(best[at_cells(usable)])
    of_pure_noise = (2 * PATCH_REACH + 1) * limit / 2
    return ((best - usual) / max(spread, of_pure_noise) * at_cells(inner)).astype(np.float32)


def gaps(hu: NDArray, lung: Mask, vessel: NDArray) -> NDArray[np.float32]:
    """The logarithm of how much fewer vessels a level has than those around it."""
    hu, lung, vessel = (np.ascontiguousarray(own[..., ::GAP_LEVELS]) for own in (hu, lung, vessel))
    level_mm = GAP_LEVELS * LEVEL_MM
    inner = _inner(lung, round(BARE_RIM_MM / level_mm))
    shows = inner & ((hu < DENSE_HU) | (vessel > 0))
    amount, room = _patch_sums(vessel * shows), _patch_sums(shows.astype(np.int16))
    few = max(FEW_VESSELS * amount.sum() / (room.sum() + 1), NOISE_AS_VESSELS_HU)
    amount, room = (scipy.ndimage.uniform_filter(own, (3, 3, 1)) for own in (amount, room))

    def density(reach_mm: float) -> NDArray:
        levels = np.arange(amount.shape[2], dtype=np.float32) * level_mm
        weights = np.exp(-0.5 * np.minimum(((levels[:, None] - levels) / reach_mm) ** 2, 40))
        return (amount @ weights) / (room @ weights + 1) + few

    shown = room / (2 * PATCH_REACH + 1) ** 2 * at_cells(inner)
    gap = np.maximum(np.log(density(SURROUND_MM) / density(GAP_MM)), -1) * shown
    count = gap.shape[2]
    return gap @ np.maximum(0, 1 - np.abs(np.arange(count)[:, None] - np.arange(2 * count - 1) / GAP_LEVELS), dtype="f")


def _inner(lung: Mask, levels: int) -> Mask:
    inner = lung.copy()
    inner[..., levels:] &= lung[..., :-levels]
    inner[..., :-levels] &= lung[..., levels:]
    return inner


def _middle_and_spread(values: NDArray) -> tuple[float, float]:
    if not len(values):
        return 0, 0
    middle = float(np.median(values))
    return middle, MAD_TO_DEVIATION * float(np.median(np.abs(values - middle)))


def _patch_sums(voxels: NDArray) -> NDArray[np.float32]:
    return _tilted_sums(_tilted_sums(voxels, 0).swapaxes(0, 1), 0).swapaxes(0, 1).astype(np.float32)


def _tilted_sums(voxels: NDArray, slope: float) -> NDArray:
    """Along the first axis, around each cell."""
    count, _, levels = voxels.shape
    sums = np.zeros(voxels[::CELL].shape, voxels.dtype)
    for offset in range(-PATCH_REACH, PATCH_REACH + 1):
        rise = round(slope * offset * STEP_MM / LEVEL_MM)
        first = -(offset // CELL) if offset < 0 else 0
        part = voxels[first * CELL + offset : count : CELL, :, max(rise, 0) : levels + min(rise, 0)][
            : len(sums) - first
        ]
        sums[first : first + len(part), :, max(-rise, 0) : levels - max(rise, 0)] += part
    return sums

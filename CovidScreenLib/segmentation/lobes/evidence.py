"""The two signs of a fissure in a straightened band: a thin bright plate, and a gap between the lobes' vessels.

Both are judged in cells of a few voxels along and across, at every level: `[along, across, level]`.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import gaussian_weights, weights_at
from CovidScreenLib.core.vocabulary import Mask
from CovidScreenLib.segmentation.lobes.band import LEVEL_MM, STEP_MM

CELL = 4
"""Voxels of the band from one cell to the next."""
PATCH_REACH = 4
"""Voxels either way. In a patch of this size a plate stands out of noise as strong as itself, and is still flat."""
PATCH_WIDTH = 2 * PATCH_REACH + 1
PLEURA_MM = 3
"""The lung's edge is bright, and would pass for a plate."""
BARE_RIM_MM = 9
"""The lung's rim has no vessels that a CT shows, and would pass for a gap."""
MAD_TO_DEVIATION = 1.48
"""For normal noise."""
LEAST_NOISE_HU = 8
"""In an image with none, rounding alone would pass for a plate."""
VESSEL_RADIUS = 3
"""Voxels. Wider vessels lie at the hilum, and count as dense."""
FAINTEST_VESSEL_HU, VESSEL_RANGE_HU = 20, 120
"""Less is the lung's own texture. Any more counts alike, so that one large vessel does not outweigh many small."""
DENSE_HU = -300
"""Non-aerated lung shows neither fissures nor vessels."""
EDGE_HU = 120
"""Flanks that differ by more are the two sides of an edge."""
VESSEL_FROM_DEVIATIONS, CLIPPED_AT_DEVIATIONS = 1.5, 1.2
"""Of the noise: where a vessel begins, and where a voxel's share in a plate ends."""
GAP_MM, SURROUND_MM = 2.5, 12.0
"""Gaussian widths: of the gap itself, and of the lung on either side that it is compared with."""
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
    along, across = (_brighter_neighbour(hu, axis) for axis in (0, 1))
    inner_columns = np.s_[:, VESSEL_RADIUS:-VESSEL_RADIUS]
    along[inner_columns] = np.minimum(along[inner_columns], across[inner_columns])
    excess = hu - along
    _, noise = _middle_and_spread(at_cells(excess)[at_cells(lung)])
    return np.clip(excess - round(max(FAINTEST_VESSEL_HU, VESSEL_FROM_DEVIATIONS * noise)), 0, VESSEL_RANGE_HU)


def plates(hu: NDArray, lung: Mask, vessel: NDArray, flank_mm: float, slope: float) -> NDArray[np.float32]:
    """How far a patch, level or tilted by `slope`, is brighter than its flanks, in standard deviations of the noise."""
    flank = round(flank_mm / LEVEL_MM)
    inner = _inner(lung, flank + round(PLEURA_MM / LEVEL_MM))
    ridge, usable = _ridges(hu, vessel == 0, flank)
    usable &= inner
    ridge, limit = _clipped(ridge, usable)
    brightest = _brightest_patches(ridge, slope)
    usual, noise = _middle_and_spread(brightest[at_cells(usable)])
    of_pure_noise = PATCH_WIDTH * limit / 2
    return ((brightest - usual) / max(noise, of_pure_noise) * at_cells(inner)).astype(np.float32)


def gaps(hu: NDArray, lung: Mask, vessel: NDArray) -> NDArray[np.float32]:
    """The logarithm of how much fewer vessels a level has than those around it."""
    hu, lung, vessel = (np.ascontiguousarray(own[..., ::GAP_LEVELS]) for own in (hu, lung, vessel))
    inner = _inner(lung, round(BARE_RIM_MM / (GAP_LEVELS * LEVEL_MM)))
    shows_vessels = inner & ((hu < DENSE_HU) | (vessel > 0))
    amount, room = _patch_sums(vessel * shows_vessels), _patch_sums(shows_vessels.astype(np.int16))
    few = max(FEW_VESSELS * amount.sum() / (room.sum() + 1), NOISE_AS_VESSELS_HU)
    amount, room = (scipy.ndimage.uniform_filter(own, (3, 3, 1)) for own in (amount, room))
    around, within = (_vessel_density(amount, room, reach_mm) + few for reach_mm in (SURROUND_MM, GAP_MM))
    share_shown = room / PATCH_WIDTH**2 * at_cells(inner)
    return _at_every_level(np.maximum(np.log(around / within), -1) * share_shown)


def _brighter_neighbour(hu: NDArray, axis: int) -> NDArray:
    """Of the two voxels VESSEL_RADIUS away along an axis. Near the band's ends, the voxel itself."""
    brighter, radius = hu.copy(), VESSEL_RADIUS
    lines = hu.swapaxes(0, axis)
    np.maximum(lines[: -2 * radius], lines[2 * radius :], out=brighter.swapaxes(0, axis)[radius:-radius])
    return brighter


def _ridges(hu: NDArray, clear: Mask, flank: int) -> tuple[NDArray, Mask]:
    """Twice each voxel's excess over the levels `flank` below and above it, and where that can be a fissure's."""
    below, here, above = np.s_[..., : -2 * flank], np.s_[..., flank:-flank], np.s_[..., 2 * flank :]
    ridge, usable = np.zeros_like(hu), np.zeros_like(clear)
    ridge[here] = 2 * hu[here] - hu[below] - hu[above]
    free_of_vessels = clear[below] & clear[here] & clear[above]
    flanks_are_alike = np.abs(hu[below] - hu[above]) < EDGE_HU
    usable[here] = free_of_vessels & flanks_are_alike & (hu[below] < DENSE_HU)
    return ridge, usable


def _clipped(ridge: NDArray, usable: Mask) -> tuple[NDArray, int]:
    """So that a scar or a bronchus, which crosses only a strip of a patch, counts for little. Also gives the limit."""
    usual, noise = _middle_and_spread(at_cells(ridge)[at_cells(usable)])
    most_that_can_be_summed = np.iinfo(ridge.dtype).max // PATCH_WIDTH**2
    limit = min(max(LEAST_NOISE_HU, round(CLIPPED_AT_DEVIATIONS * noise)), most_that_can_be_summed)
    return np.clip(ridge - round(usual), -limit, limit) * usable, limit


def _brightest_patches(ridge: NDArray, slope: float) -> NDArray:
    """At each cell, the largest sum of nine patches: level or tilted either way, both along and across."""
    slopes = (-slope, 0, slope)
    strips = [_tilted_sums(ridge, own).swapaxes(0, 1) for own in slopes]
    return np.max([_tilted_sums(strip, own) for strip in strips for own in slopes], 0).swapaxes(0, 1)


def _vessel_density(amount: NDArray, room: NDArray, reach_mm: float) -> NDArray:
    """Over the levels within about `reach_mm`."""
    weights = gaussian_weights(amount.shape[2], GAP_LEVELS * LEVEL_MM, reach_mm)
    return (amount @ weights) / (room @ weights + 1)


def _at_every_level(sparse: NDArray) -> NDArray:
    count = sparse.shape[2]
    return sparse @ weights_at(np.arange(GAP_LEVELS * (count - 1) + 1) / GAP_LEVELS, count).T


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
    """For each cell along the first axis, the sum of the PATCH_WIDTH voxels around it, on a line of that slope."""
    count, _, levels = voxels.shape
    cell_rows = np.arange(0, count, CELL)
    sums = np.zeros(voxels[::CELL].shape, voxels.dtype)
    for offset in range(-PATCH_REACH, PATCH_REACH + 1):
        rise = round(slope * offset * STEP_MM / LEVEL_MM)
        first, stop = np.searchsorted(cell_rows + offset, (0, count))  # The cells whose neighbour is in the band.
        neighbours = voxels[first * CELL + offset :: CELL][: stop - first]
        sums[first:stop, :, _overlap(levels, -rise)] += neighbours[..., _overlap(levels, rise)]
    return sums


def _overlap(levels: int, shift: int) -> slice:
    """The levels that a band shares with itself moved up by `shift`."""
    return slice(max(shift, 0), levels + min(shift, 0))

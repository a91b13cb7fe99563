"""Tiles of real lesions, and fields of texture quilted from them."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

TILE = 12
"""Pixels across, at about 1.5 mm each."""
LEAST_OPAQUE_SHARE = 0.9
MOST_TILES_A_CASE = 200
SIMILAR_SHARE = 0.3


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

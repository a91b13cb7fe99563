"""Gaussian blur and smooth noise in millimetres. They need only numpy, so training can use them on a bare host."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def blur(array: NDArray, spacing: Sequence[float], sigma_mm: float) -> NDArray[np.float32]:
    field = array.astype(np.float32)
    for axis, (count, step) in enumerate(zip(array.shape, spacing, strict=True)):
        if count > 1:
            positions = np.arange(count, dtype=np.float32) * np.float32(step)
            weights = _bell(positions, positions, sigma_mm)
            field = _along(axis, weights / weights.sum(1, keepdims=True), field)
    return field


def smooth_noise(
    shape: Sequence[int], spacing: Sequence[float], feature_mm: float, random: np.random.Generator
) -> NDArray[np.float32]:
    """Noise of unit deviation. One seed gives the same field over the same extent at any spacing."""
    counts = [round(n * step / feature_mm) + 2 if n > 1 else 1 for n, step in zip(shape, spacing, strict=True)]
    field = random.standard_normal(counts, np.float32)
    for axis, (count, step) in enumerate(zip(shape, spacing, strict=True)):
        weights = _bell(_centred(count, step), _centred(counts[axis], feature_mm), 0.57 * feature_mm)
        field = _along(axis, weights / np.linalg.norm(weights, axis=1, keepdims=True), field)
    return field


def _centred(count: int, step: float) -> NDArray:
    return ((np.arange(count) - (count - 1) / 2) * step).astype(np.float32)


def _bell(positions: NDArray, centres: NDArray, sigma: float) -> NDArray:
    # The cut-off keeps out denormal numbers, which are very slow.
    return np.exp(-0.5 * np.minimum(((positions[:, None] - centres) / np.float32(sigma)) ** 2, 40))


def _along(axis: int, weights: NDArray, field: NDArray) -> NDArray:
    return np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)

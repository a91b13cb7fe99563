"""Blur, resampling and smooth noise. They need only numpy, so training can use them on a bare host."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def blur(array: NDArray, spacing: Sequence[float], sigma_mm: float) -> NDArray[np.float32]:
    field = array.astype(np.float32)
    for axis, (count, step) in enumerate(zip(array.shape, spacing, strict=True)):
        if count > 1:
            weights = gaussian_weights(count, step, sigma_mm)
            field = _along(axis, weights / weights.sum(1, keepdims=True), field)
    return field


def gaussian_weights(count: int, step_mm: float, sigma_mm: float) -> NDArray[np.float32]:
    """The matrix that blurs one axis, with a peak of 1."""
    positions = np.arange(count, dtype=np.float32) * np.float32(step_mm)
    return _bell(positions, positions, sigma_mm)


def blur_within(array: NDArray, weights: NDArray, spacing: Sequence[float], sigma_mm: float) -> NDArray:
    """The weighted local mean, which also carries the values a little way beyond where there is weight."""
    return blur(array * weights, spacing, sigma_mm) / np.maximum(blur(weights, spacing, sigma_mm), 1e-4)


def resize(array: NDArray, shape: Sequence[int], part: Sequence[slice] = (slice(None),) * 3) -> NDArray[np.float32]:
    """The same extent in `shape` voxels, or only `part` of those. Linear, and averaged where it shrinks."""
    field = array.astype(np.float32, copy=False)
    for axis, (before, after) in enumerate(zip(array.shape, shape, strict=True)):
        field = _along(axis, linear_weights(before, after, part[axis]), field)
    return field


def linear_weights(before: int, after: int, part: slice = slice(None)) -> NDArray[np.float32]:
    """The matrix `[after, before]` by which `resize` resamples one axis."""
    scale = before / after
    positions = ((np.arange(after) + 0.5) * scale - 0.5)[part]
    return weights_at(positions, before, max(scale, 1))


def weights_at(positions: NDArray, count: int, width: float = 1, zero_beyond: bool = False) -> NDArray[np.float32]:
    """The matrix `[position, voxel]` that samples an axis of `count` voxels linearly. All linear resampling uses it.

    A `width` of over one voxel averages. Beyond its ends the axis goes on as it ends, or else is zero.
    """
    weights = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(count)) / width)
    total = weights.sum(1, keepdims=True)
    return (weights / (np.maximum(total, width) if zero_beyond else total)).astype(np.float32)


def strides_of(spacing: Sequence[float], step_mm: float | Sequence[float]) -> list[int]:
    """Along each axis, the whole number of voxels that comes nearest to `step_mm`."""
    wanted = step_mm if isinstance(step_mm, Sequence) else [step_mm] * len(spacing)
    return [max(1, round(mm / step)) for mm, step in zip(wanted, spacing, strict=True)]


def every(strides: Sequence[int]) -> tuple[slice, ...]:
    """The index that thins an array by these strides."""
    return tuple(slice(None, None, stride) for stride in strides)


def plane_at(field: NDArray, position: float) -> NDArray[np.float32]:
    """Between two slices, linearly. Beyond the ends, the nearest slice."""
    below, weight = divmod(min(max(position, 0), len(field) - 1), 1)
    plane = field[int(below)].astype(np.float32, copy=False)
    return plane + (field[int(below) + 1] - plane) * np.float32(weight) if weight else plane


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
    if axis == field.ndim - 1:
        return field @ weights.T
    before, after = field.shape[:axis], field.shape[axis + 1 :]
    return (weights @ field.reshape(*before, field.shape[axis], -1)).reshape(*before, len(weights), *after)

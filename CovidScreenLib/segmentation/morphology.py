"""Slice-wise morphology on whole volumes. Radii are in pixels."""

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from CovidScreenLib.core.vocabulary import Mask

Box = tuple[slice, ...]
_CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
IN_PLANE = np.pad([_CROSS], ((1, 1), (0, 0), (0, 0)))


def dilate(mask: Mask, radius: float) -> Mask:
    """By an exact disk, as a union of shifted rows: many times quicker than scipy's general routine."""
    reach = int(radius)
    grown, row, half_width = np.zeros_like(mask), mask.copy(), 0
    for shift in range(reach, -1, -1):
        while half_width < int(np.sqrt(radius**2 - shift**2)):
            half_width += 1
            row[..., half_width:] |= mask[..., :-half_width]
            row[..., :-half_width] |= mask[..., half_width:]
        if shift:
            grown[..., shift:, :] |= row[..., :-shift, :]
            grown[..., :-shift, :] |= row[..., shift:, :]
    return grown | row


def erode(mask: Mask, radius: float) -> Mask:
    return ~dilate(~mask, radius)


def opening(mask: Mask, radius: float) -> Mask:
    return dilate(erode(mask, radius), radius)


def closing(mask: Mask, radius: float) -> Mask:
    margin = int(radius) + 1
    padded = np.pad(mask, ((0, 0), (margin, margin), (margin, margin)))
    return erode(dilate(padded, radius), radius)[:, margin:-margin, margin:-margin]


def regions_in_plane(mask: Mask) -> NDArray[np.int32]:
    return scipy.ndimage.label(mask, IN_PLANE)[0]


def count_by_region(regions: NDArray, where: Mask) -> NDArray:
    """How many voxels of each region, by its number, lie in `where`. The background counts none."""
    counts = np.bincount(regions[where], minlength=regions.max(initial=0) + 1)
    counts[0] = 0
    return counts


def mean_by_region(regions: NDArray, values: NDArray, where: Mask) -> NDArray:
    """NaN for a region with no voxel in `where`."""
    counts = count_by_region(regions, where)
    return np.bincount(regions[where], values[where], len(counts)) / np.where(counts, counts, np.nan)


def bracketed(mask: Mask, axis: int = 0) -> Mask:
    """What has some of `mask` both before it and after it along an axis, and `mask` itself."""
    from_start = np.logical_or.accumulate(mask, axis)
    return from_start & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)


def nearest_label(labels: NDArray, spacing: ArrayLike | None = None) -> NDArray:
    """Each 0 replaced by the nearest other label, along all axes."""
    indices = scipy.ndimage.distance_transform_edt(labels == 0, spacing, return_distances=False, return_indices=True)
    return labels[tuple(indices)]


def border(shape: tuple[int, ...]) -> Mask:
    frame = np.ones(shape, bool)
    frame[..., 1:-1, 1:-1] = False
    return frame


def holes(mask: Mask, largest: float = np.inf) -> Mask:
    regions = regions_in_plane(~mask)
    enclosed = count_by_region(regions, border(mask.shape)) == 0
    if np.isfinite(largest):
        enclosed &= count_by_region(regions, ~mask) <= largest
    return enclosed[regions] & ~mask


def smooth_within(values: NDArray, mask: Mask, sigma: float) -> NDArray[np.float32]:
    """A Gaussian in each slice that takes nothing from outside the mask."""
    sigmas = (0, sigma, sigma)
    weights = scipy.ndimage.gaussian_filter(mask.astype(np.float32), sigmas, truncate=3)
    return scipy.ndimage.gaussian_filter(values * mask, sigmas, output=np.float32, truncate=3) / np.maximum(
        weights, 1e-6
    )


def bounding_box(mask: NDArray, margin: int = 0) -> Box:
    """With `margin` pixels in plane. An empty mask gives the first voxel's box."""
    footprint = np.asarray(mask.any(0))
    spans = [np.flatnonzero(line) for line in (mask.any((1, 2)), footprint.any(1), footprint.any(0))]
    if not len(spans[0]):
        return (slice(0, 1),) * 3
    return tuple(
        slice(max(0, int(span[0]) - extra), min(size, int(span[-1]) + 1 + extra))
        for span, extra, size in zip(spans, (0, margin, margin), mask.shape, strict=True)
    )

"""The coarser grid on which lungs and opacities are found, so that time and results do not depend on resolution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from CovidScreenLib.vocabulary import Hounsfield, Labels, Mask, Spacing

PIXEL_MM = 1.5
MERGED_SLICE_MM = 3.0
MOST_UNMERGED_SLICES = 200
WIDEST_FIELD_MM = 800
NARROWEST_FIELD_MM = 120


@dataclass(frozen=True, eq=False)
class WorkingVolume:
    hu: NDArray[np.float32]
    slice_mm: float
    scan_shape: tuple[int, ...]
    merged: int
    """How many of the scan's slices each slice averages."""

    @classmethod
    def of(cls, hu: Hounsfield, spacing: Spacing) -> WorkingVolume:
        merged = max(1, int(MERGED_SLICE_MM / spacing[0] + 1e-3)) if len(hu) > MOST_UNMERGED_SLICES else 1
        extents = np.multiply(hu.shape[1:], spacing[1:])
        # An impossible spacing is reported later; here it must not blow the volume up or shrink it to nothing.
        extents *= np.clip(extents.max(), NARROWEST_FIELD_MM, WIDEST_FIELD_MM) / extents.max()
        rows, columns = (max(1, round(extent / PIXEL_MM)) for extent in extents)
        return cls(_reduce(hu, merged, rows, columns), spacing[0] * merged, hu.shape, merged)

    @property
    def spacing(self) -> Spacing:
        return self.slice_mm, PIXEL_MM, PIXEL_MM

    def share_of(self, mask: Mask) -> NDArray[np.float32]:
        """The share of each working voxel that a mask on the scan's grid fills."""
        return _reduce(mask, self.merged, *self.hu.shape[1:])

    def enlarge(self, share: NDArray) -> Mask:
        """Where a field of 0 to 1, interpolated to the scan's grid, is over a half. This places edges within voxels."""
        mask = np.zeros(self.scan_shape, bool)
        zoom = np.divide(self.scan_shape[1:], share.shape[1:])
        for z, position in enumerate(np.clip((np.arange(len(mask)) + 0.5) / self.merged - 0.5, 0, len(share) - 1)):
            below, weight = int(position), np.float32(position % 1)
            plane = share[below] * (1 - weight) + share[below + 1] * weight if weight else share[below]
            if filled := Image.fromarray(plane > 0.5).getbbox():
                corners = np.reshape(filled, (2, 2))[:, ::-1] + [[-1], [1]]
                (top, left), (bottom, right) = corners = np.clip((corners * zoom).round(), 0, mask.shape[1:]).astype(
                    int
                )
                if top < bottom and left < right:
                    source = np.minimum(corners / zoom, plane.shape)[:, ::-1].ravel().tolist()
                    picture = Image.fromarray((plane * np.float32(255) + 0.5).astype(np.uint8))
                    part = picture.resize((right - left, bottom - top), Image.Resampling.BILINEAR, tuple(source))
                    mask[z, top:bottom, left:right] = np.asarray(part) > 127
        return mask

    def enlarge_labels(self, labels: NDArray) -> Labels:
        depth, rows, columns = self.scan_shape
        planes = [Image.fromarray(plane.astype(np.uint8)) for plane in labels]
        enlarged = np.empty(self.scan_shape, np.uint8)
        for z in range(depth):
            enlarged[z] = np.asarray(planes[z // self.merged].resize((columns, rows), Image.Resampling.NEAREST))
        return enlarged


def _reduce(volume: NDArray, merged: int, rows: int, columns: int) -> NDArray[np.float32]:
    starts = range(0, len(volume), merged)
    reduced = np.empty((len(starts), rows, columns), np.float32)
    for index, start in enumerate(starts):
        plane = volume[start : start + merged].mean(0, np.float32) if merged > 1 else volume[start].astype(np.float32)
        reduced[index] = np.asarray(Image.fromarray(plane).resize((columns, rows), Image.Resampling.BILINEAR))
    return reduced

"""Slices whose pixel size or matrix changes along a series, on one grid. Each pixel is the nearest real one."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield
from CovidScreenLib.scans.dicom.headers import Frame
from CovidScreenLib.scans.dicom.series import Series
from CovidScreenLib.scans.scan import Grid


def common_field(series: Series) -> tuple[Grid, NDArray]:
    """One slice's grid that takes in every slice, on the pixels that most of them have; and each slice's origin."""
    axes = series.plane.axes
    pixel_mm = Counter(frame.pixel_mm or (1, 1) for frame in series.frames).most_common(1)[0][0]
    firsts = series.origins @ axes[:, :2]
    lasts = firsts + [np.subtract(frame.size, 1) * (frame.pixel_mm or 1) for frame in series.frames]
    anchor = firsts[[frame.pixel_mm for frame in series.frames].index(pixel_mm)]
    low, high = (np.round((corner - anchor) / pixel_mm) for corner in (firsts.min(axis=0), lasts.max(axis=0)))
    origins = axes[:, :2] @ (anchor + low * pixel_mm) + np.outer(series.heights, axes[:, 2])
    return Grid.from_arrays((*(high - low + 1), 1), (*pixel_mm, series.plane.spacing[2]), origins[0], axes), origins


def onto_field(pixels: Hounsfield, frame: Frame, field: Grid) -> Hounsfield:
    offset = np.subtract(field.origin, frame.position or field.origin) @ field.axes
    nearest = []
    for axis, own_mm in enumerate(frame.pixel_mm or (1, 1)):
        indices = np.round((offset[axis] + np.arange(field.size[axis]) * field.spacing[axis]) / own_mm)
        nearest.append(np.clip(indices, -1, frame.size[axis]).astype(int) + 1)
    columns, rows = nearest
    return np.pad(pixels, 1, constant_values=AIR_HU)[np.ix_(rows, columns)]


def describe_change(series: Series) -> str:
    widths = [frame.size[0] * (frame.pixel_mm or (1,))[0] for frame in series.frames]
    spacings = [(frame.pixel_mm or (1,))[0] for frame in series.frames]
    return (
        f"The field of view changes within the series: it is {min(widths):.0f} to {max(widths):.0f} mm wide, with a "
        f"pixel spacing of {min(spacings):.3g} to {max(spacings):.3g} mm. Each slice was placed at its true position."
    )

"""Slices with their masks drawn on, as a radiologist views them: the patient's right on the picture's left."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.masks import SEGMENTS
from CovidScreenLib.core.vocabulary import Labels, Lobe, Spacing

Colour = tuple[int, ...]
View = tuple[float, float, float, float]
"""Left, top, right and bottom, in voxels."""

LUNG_WINDOW_HU = (-1350, 150)
MARGIN_MM = 22
FILL_OPACITY = 0.28
WIDTH_PIXELS, ASPECT = 640, 4 / 3
SEGMENT_COLOURS = {segment.name: tuple(round(255 * part) for part in segment.colour) for segment in SEGMENTS}
LUNG_COLOURS = {int(segment.label): SEGMENT_COLOURS[segment.name] for segment in SEGMENTS if segment.is_lung}
OPACITY_COLOURS = {int(segment.label): SEGMENT_COLOURS[segment.name] for segment in SEGMENTS if not segment.is_lung}
_ABOVE_A_FISSURE = ((Lobe.RIGHT_UPPER,), (Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE), (Lobe.LEFT_UPPER,))
"""Outlining these draws each fissure once."""


class Plane(IntEnum):
    """The value is the array axis that the plane cuts."""

    AXIAL = 0
    CORONAL = 1
    SAGITTAL = 2


LEAST_SHARE_OF_FULLEST_SLICE = {Plane.AXIAL: 0.25, Plane.CORONAL: 0.6, Plane.SAGITTAL: 0.6}
"""With less lung, an axial slice cuts only an apex or a recess, and the others mostly chest wall or heart."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """Lungs and `lobes` are outlined, and `marks` are tinted."""

    hu: NDArray
    lungs: Labels
    marks: Labels
    spacing: Spacing
    mark_colours: Mapping[int, Colour] = field(default_factory=OPACITY_COLOURS.copy)
    fill_opacity: float = FILL_OPACITY
    lung_colours: Mapping[int, Colour] = field(default_factory=LUNG_COLOURS.copy)
    lobes: Labels | None = None

    @classmethod
    def of(cls, analysis: Analysis) -> "Overlay":
        scan = analysis.scan
        return cls(scan.hu, analysis.lungs, analysis.opacities, scan.spacing, lobes=analysis.lobe_labels)

    def key_slices(self, plane: Plane, count: int, required: Sequence[int] = ()) -> list[int]:
        """`required` and others, from the head or the front. The others show lung, lie apart, and have most marked."""
        lung, marked = self._lung_by_slice[plane], self._marked_by_slice[plane]
        showing_lung = np.flatnonzero(lung >= LEAST_SHARE_OF_FULLEST_SLICE[plane] * lung.max())
        parts = [part for part in np.array_split(showing_lung, count) if len(part)]
        chosen, least_gap = list(required), len(showing_lung) / count / 2
        for part in sorted(parts, key=lambda part: -marked[part].max()):
            is_shown = any(part[0] <= index <= part[-1] for index in chosen)
            apart = [index for index in part if all(abs(index - other) >= least_gap for other in chosen)]
            if apart and not is_shown and len(chosen) < count:
                chosen.append(_most_marked(np.array(apart), marked))
        return sorted(chosen, reverse=plane == Plane.AXIAL)

    def stack(self, count: int) -> list[int]:
        """Axial slices from the head: of each of `count` equal slabs of the lungs, the one with most marked."""
        slabs = np.array_split(np.arange(*self._extent[Plane.AXIAL]), count)
        return [_most_marked(slab, self._marked_by_slice[Plane.AXIAL]) for slab in reversed(slabs) if len(slab)]

    def middle(self, plane: Plane) -> int:
        return sum(self._extent[plane]) // 2

    def length_mm(self, plane: Plane) -> float:
        """Of the lungs, across the plane."""
        first, past_last = self._extent[plane]
        return (past_last - first) * self.spacing[plane]

    def draw(self, plane: Plane, index: int, width: int = WIDTH_PIXELS) -> Image.Image:
        """Zoomed to the lungs."""
        return self.draw_view(plane, index, self._view(plane), (width, round(width / ASPECT)))

    def point_of(self, plane: Plane, voxel: ArrayLike, width: int = WIDTH_PIXELS) -> tuple[float, float]:
        """Where `draw` shows the voxel: from the left, and from the top."""
        left, top, right, bottom = self._view(plane)
        down, across = np.delete(np.asarray(voxel), plane) + 0.5
        return (across - left) / (right - left) * width, (down - top) / (bottom - top) * width / ASPECT

    def draw_view(self, plane: Plane, index: int, view: View, size: tuple[int, int]) -> Image.Image:
        def cut(volume: NDArray) -> NDArray:
            return np.moveaxis(volume, plane, 0)[index]

        picture = _fitted(np.interp(cut(self.hu), LUNG_WINDOW_HU, (0, 255)), view, size).convert("RGB")

        def paint(mask: NDArray, colour: Colour, rim_pixels: int, fill_opacity: float = 0) -> None:
            if mask.any():
                inside = np.asarray(_fitted(mask * np.uint8(255), view, size)) > 127
                cover = inside * np.uint8(round(255 * fill_opacity))
                cover[_rim(inside, rim_pixels)] = 255
                picture.paste(colour, mask=Image.fromarray(cover))

        if self.lobes is not None:
            for lobes in _ABOVE_A_FISSURE:
                paint(np.isin(cut(self.lobes), lobes), self.lung_colours[lobes[0].side], 1 + max(size) // 450)
        for label, colour in self.lung_colours.items():
            paint(cut(self.lungs) == label, colour, 1 + max(size) // 450)
        for label, colour in self.mark_colours.items():
            paint(cut(self.marks) == label, colour, 1, self.fill_opacity)
        left, right = "AP" if plane == Plane.SAGITTAL else "RL"
        letter_size = max(14, size[1] // 18)
        write_on(picture, (6, 4), left, "la", letter_size)
        write_on(picture, (size[0] - 6, 4), right, "ra", letter_size)
        return picture

    @cached_property
    def _lung_by_slice(self) -> list[NDArray]:
        return _voxels_by_slice(self.lungs)

    @cached_property
    def _marked_by_slice(self) -> list[NDArray]:
        return _voxels_by_slice(self.marks)

    @cached_property
    def _extent(self) -> list[tuple[int, int]]:
        """The lungs' first and past-last index on each axis; the whole scan if there are none."""
        return [
            (int(indices[0]), int(indices[-1]) + 1) if len(indices) else (0, length)
            for indices, length in zip(map(np.flatnonzero, self._lung_by_slice), self.lungs.shape, strict=True)
        ]

    def _view(self, plane: Plane) -> View:
        """Between right and left it is centred on the scan, so that a lung the mask missed shows."""
        down, across = (axis for axis in range(3) if axis != plane)
        (left, right), (top, bottom) = self._extent[across], self._extent[down]
        middle = (left + right) / 2 if plane == Plane.SAGITTAL else self.hu.shape[2] / 2
        width_mm = 2 * max(middle - left, right - middle) * self.spacing[across] + 2 * MARGIN_MM
        width_mm = max(width_mm, ASPECT * ((bottom - top) * self.spacing[down] + 2 * MARGIN_MM))
        half_width, half_height = width_mm / 2 / self.spacing[across], width_mm / ASPECT / 2 / self.spacing[down]
        if plane != Plane.AXIAL:
            half_height = -half_height  # z runs to the head, which goes on top.
        level = (top + bottom) / 2
        return middle - half_width, level - half_height, middle + half_width, level + half_height


def write_on(
    picture: Image.Image, place: tuple[float, float], words: str, anchor: str, size: int, colour: Colour = (255,) * 3
) -> None:
    """Edged with black, to be legible over anything. `anchor` is Pillow's."""
    ImageDraw.Draw(picture).text(place, words, colour, _font(size), anchor, stroke_width=2, stroke_fill="black")


_font = cache(ImageFont.load_default)


def _fitted(pixels: NDArray, view: View, size: tuple[int, int]) -> Image.Image:
    """Black where the view reaches past the slice. Cropping and resizing is several times quicker than `transform`."""
    left, top, right, bottom = view
    if top > bottom:
        pixels, top, bottom = pixels[::-1], len(pixels) - top, len(pixels) - bottom
    x, y = math.floor(left), math.floor(top)
    part = Image.fromarray(pixels.astype(np.uint8)).crop((x, y, math.ceil(right), math.ceil(bottom)))
    return part.resize(size, Image.Resampling.BILINEAR, (left - x, top - y, right - x, bottom - y))


def _most_marked(indices: NDArray, marked: NDArray) -> int:
    return int(indices[marked[indices].argmax() if marked[indices].any() else len(indices) // 2])


def _voxels_by_slice(labels: Labels) -> list[NDArray]:
    """For each plane. Slice by slice, since a copy of a long scan is hundreds of megabytes."""
    by_level, flat = np.zeros(len(labels), int), np.zeros(labels.shape[1:], np.uint16)
    for z, pixels in enumerate(labels):
        by_level[z] = np.count_nonzero(pixels)
        if by_level[z]:
            flat += pixels > 0
    return [by_level, flat.sum(axis=1, dtype=int), flat.sum(axis=0, dtype=int)]


def _rim(inside: NDArray, thickness: int) -> NDArray:
    core = inside
    for _ in range(thickness):
        padded = np.pad(core, 1)
        core = core & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
    return inside & ~core

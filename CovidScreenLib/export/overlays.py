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
from CovidScreenLib.core.masks import LUNG_SEGMENTS, OPACITY_SEGMENTS, OTHER_SEGMENTS, SEGMENTS, Segment
from CovidScreenLib.core.vocabulary import Labels, Lobe, Opacity, OtherFinding, Spacing
from CovidScreenLib.segmentation.sides import are_swapped

Colour = tuple[int, ...]
View = tuple[float, float, float, float]
"""Left, top, right and bottom, in voxels."""


def colour_of(segment: Segment) -> Colour:
    return tuple(round(255 * part) for part in segment.colour)


def mark_of(label: int) -> int:
    """An opacity's or other finding's value among an overlay's marks."""
    return label + len(Opacity) * isinstance(label, OtherFinding)


LUNG_WINDOW_HU, SOFT_TISSUE_WINDOW_HU = (-1350, 150), (-160, 240)
MARGIN_MM = 22
FILL_OPACITY = 0.28
WIDTH_PIXELS, ASPECT = 640, 4 / 3
SEGMENT_COLOURS = {segment.name: colour_of(segment) for segment in SEGMENTS}
LUNG_COLOURS = {int(segment.label): colour_of(segment) for segment in LUNG_SEGMENTS}
OPACITY_COLOURS = {int(segment.label): colour_of(segment) for segment in OPACITY_SEGMENTS}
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
    legend: Mapping[str, Colour] = field(default_factory=SEGMENT_COLOURS.copy)

    @classmethod
    def of(cls, analysis: Analysis) -> "Overlay":
        masks, segments = analysis.masks, analysis.masks.segments()
        others = [segment for segment in segments if segment in OTHER_SEGMENTS]
        marks = masks.opacities
        if others:
            marks = np.where(masks["other_findings"], masks["other_findings"] + np.uint8(len(Opacity)), marks)
        colours = OPACITY_COLOURS | {mark_of(segment.label): colour_of(segment) for segment in others}
        legend = {segment.name: colour_of(segment) for segment in segments}
        return cls(
            analysis.scan.hu, masks.lungs, marks, analysis.scan.spacing, colours, lobes=masks.lobes, legend=legend
        )

    def areas_of(self, mark: int) -> NDArray:
        """Its voxels in each axial slice."""
        is_marked = self._marked_by_slice[Plane.AXIAL] * (mark in self.mark_colours)
        return np.array([own and np.count_nonzero(self.marks[z] == mark) for z, own in enumerate(is_marked)])

    def below_apex_mm(self, z: int) -> float:
        return (self._extent[Plane.AXIAL][1] - 1 - z) * self.spacing[Plane.AXIAL]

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

    def plain(self, plane: Plane, index: int, width: int, window: tuple[int, int] = LUNG_WINDOW_HU) -> Image.Image:
        """The same picture with nothing drawn on it."""
        size = width, round(width / ASPECT)
        return self._with_sides(_fitted(_grey(_cut(self.hu, plane, index), window), self._view(plane), size), plane)

    def point_of(self, plane: Plane, voxel: ArrayLike, width: int = WIDTH_PIXELS) -> tuple[float, float]:
        """Where `draw` shows the voxel: from the left, and from the top."""
        left, top, right, bottom = self._view(plane)
        down, across = np.delete(np.asarray(voxel), plane) + 0.5
        return (across - left) / (right - left) * width, (down - top) / (bottom - top) * width / ASPECT

    def draw_view(self, plane: Plane, index: int, view: View, size: tuple[int, int]) -> Image.Image:
        picture = _fitted(_grey(_cut(self.hu, plane, index), LUNG_WINDOW_HU), view, size).convert("RGB")

        def paint(mask: NDArray, colour: Colour, rim_pixels: int, fill_opacity: float = 0) -> None:
            fitted = _fitted(mask * np.uint8(255), view, size) if mask.any() else None
            if fitted and (box := fitted.getbbox()):
                inside = np.asarray(fitted.crop(box)) > 127
                cover = np.maximum(inside * np.uint8(255 * fill_opacity), _rim(inside, rim_pixels) * np.uint8(255))
                picture.paste(colour, box, Image.fromarray(cover))

        outline_pixels = 1 + max(size) // 450
        if self.lobes is not None:
            for lobes in _ABOVE_A_FISSURE:
                above = np.logical_or.reduce([_cut(self.lobes, plane, index) == lobe.value for lobe in lobes])
                paint(above, self.lung_colours[lobes[0].side], outline_pixels)
        for label, colour in self.lung_colours.items():
            paint(_cut(self.lungs, plane, index) == int(label), colour, outline_pixels)
        for label, colour in self.mark_colours.items():
            paint(_cut(self.marks, plane, index) == label, colour, 1, self.fill_opacity)
        return self._with_sides(picture, plane)

    def _with_sides(self, picture: Image.Image, plane: Plane) -> Image.Image:
        picture = picture.convert("RGB")
        left, right = ("A", "P") if plane == Plane.SAGITTAL else self._sides
        letter_size = max(14, picture.height // 18)
        write_on(picture, (6, 4), left, "la", letter_size)
        write_on(picture, (picture.width - 6, 4), right, "ra", letter_size)
        return picture

    @cached_property
    def _sides(self) -> tuple[str, str]:
        """A mirrored scan is shown as it is stored, so its letters must follow the lungs."""
        return ("L", "R") if are_swapped(self.lungs) else ("R", "L")

    @cached_property
    def _lung_by_slice(self) -> list[NDArray]:
        return _voxels_by_slice(self.lungs)

    @cached_property
    def _marked_by_slice(self) -> list[NDArray]:
        return _voxels_by_slice(self.marks)

    @cached_property
    def _extent(self) -> list[tuple[int, int]]:
        """The first and past-last index of the lungs and marks on each axis; the whole scan if there are none."""
        filled = map(np.flatnonzero, map(np.add, self._lung_by_slice, self._marked_by_slice))
        return [
            (int(indices[0]), int(indices[-1]) + 1) if len(indices) else (0, length)
            for indices, length in zip(filled, self.lungs.shape, strict=True)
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


def point_at(picture: Image.Image, place: tuple[float, float], number: str) -> None:
    """A number in a disc, on a line towards the picture's middle row, so that it hides little of what it names."""
    (x, y), radius, pen = place, picture.height / 28, ImageDraw.Draw(picture)
    level = y + math.copysign(4 * radius, picture.height / 2 - y)
    pen.line((x, y, x, level), "black", 4)
    pen.line((x, y, x, level), "white", 2)
    pen.ellipse((x - radius, level - radius, x + radius, level + radius), "white", "black", 2)
    pen.text((x, level), number, "black", _font(round(1.5 * radius)), "mm")


_font = cache(ImageFont.load_default)


def _cut(volume: NDArray, plane: Plane, index: int) -> NDArray:
    return np.moveaxis(volume, plane, 0)[index]


def _grey(hu: NDArray, window: tuple[int, int]) -> NDArray:
    low, high = window
    return (np.clip(hu.astype(np.float32), low, high) - low) * 255 / (high - low)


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

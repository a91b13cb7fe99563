"""Slices with their masks drawn on, as a radiologist views them: the patient's right on the picture's left."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.export.segments import SEGMENTS
from CovidScreenLib.vocabulary import Labels, Spacing

Colour = tuple[int, ...]

LUNG_WINDOW_HU = (-1350, 150)
MARGIN_MM = 22
FILL_OPACITY = 0.28
ASPECT = 4 / 3
SEGMENT_COLOURS = {segment.name: tuple(round(255 * part) for part in segment.colour) for segment in SEGMENTS}
LUNG_COLOURS = {int(segment.label): SEGMENT_COLOURS[segment.name] for segment in SEGMENTS if segment.is_lung}
OPACITY_COLOURS = {int(segment.label): SEGMENT_COLOURS[segment.name] for segment in SEGMENTS if not segment.is_lung}


class Plane(IntEnum):
    """The value is the array axis that the plane cuts."""

    AXIAL = 0
    CORONAL = 1


@dataclass(frozen=True, eq=False)
class Overlay:
    """Lungs are outlined, and `marks` are tinted."""

    hu: NDArray
    lungs: Labels
    marks: Labels
    spacing: Spacing
    mark_colours: Mapping[int, Colour] = field(default_factory=OPACITY_COLOURS.copy)
    fill_opacity: float = FILL_OPACITY

    @classmethod
    def of(cls, analysis: Analysis) -> "Overlay":
        return cls(analysis.scan.hu, analysis.lungs, analysis.opacities, analysis.scan.spacing)

    def key_slices(self, plane: Plane, count: int) -> list[int]:
        """From the head or the front: in each of `count` equal parts of the lungs, the slice with most marked."""
        marked = _voxels_by_slice(self.marks, plane)
        parts = [part for part in np.array_split(np.arange(*self._extent[plane]), count) if len(part)]
        chosen = [int(part[marked[part].argmax() if marked[part].any() else len(part) // 2]) for part in parts]
        return chosen[::-1] if plane == Plane.AXIAL else chosen

    def middle(self, plane: Plane) -> int:
        return sum(self._extent[plane]) // 2

    def draw(self, plane: Plane, index: int, width: int = 640) -> Image.Image:
        size = (width, round(width / ASPECT))
        hu, lungs, marks = (
            volume[index] if plane == Plane.AXIAL else volume[:, index] for volume in (self.hu, self.lungs, self.marks)
        )
        view = self._view(plane)

        def fitted(pixels: NDArray) -> NDArray:
            picture = Image.fromarray(pixels.astype(np.uint8))
            return np.asarray(picture.transform(size, Image.Transform.EXTENT, view, Image.Resampling.BILINEAR))

        colours = np.repeat(fitted(np.interp(hu, LUNG_WINDOW_HU, (0, 255)))[..., None], 3, axis=2)
        for label, colour in LUNG_COLOURS.items():
            colours[_rim(fitted(255 * (lungs == label)) > 127, 1 + width // 600)] = colour
        for label, colour in self.mark_colours.items():
            inside = fitted(255 * (marks == label)) > 127
            colours[inside] = (1 - self.fill_opacity) * colours[inside] + self.fill_opacity * np.array(colour)
            colours[_rim(inside, 1)] = colour
        return _with_sides(Image.fromarray(colours))

    @cached_property
    def _extent(self) -> list[tuple[int, int]]:
        """The lungs' first and past-last index on each axis; the whole scan if there are none."""
        flat = np.asarray(self.lungs.any(axis=0))
        filled = map(np.flatnonzero, (self.lungs.any(axis=(1, 2)), flat.any(axis=1), flat.any(axis=0)))
        return [
            (int(indices[0]), int(indices[-1]) + 1) if len(indices) else (0, length)
            for indices, length in zip(filled, self.lungs.shape, strict=True)
        ]

    def _view(self, plane: Plane) -> tuple[float, float, float, float]:
        """Left, top, right and bottom in voxels. It is centred on the scan, so that a lung the mask missed shows."""
        down = 1 - plane
        left, right = self._extent[2]
        middle = self.hu.shape[2] / 2
        top, bottom = self._extent[down]
        width_mm = 2 * max(middle - left, right - middle) * self.spacing[2] + 2 * MARGIN_MM
        width_mm = max(width_mm, ASPECT * ((bottom - top) * self.spacing[down] + 2 * MARGIN_MM))
        half_width, half_height = width_mm / 2 / self.spacing[2], width_mm / ASPECT / 2 / self.spacing[down]
        if plane == Plane.CORONAL:
            half_height = -half_height  # z runs to the head, which goes on top.
        level = (top + bottom) / 2
        return middle - half_width, level - half_height, middle + half_width, level + half_height


def _voxels_by_slice(labels: Labels, plane: Plane) -> NDArray:
    return np.array([np.count_nonzero(pixels, axis=1) for pixels in labels]).sum(axis=1 - plane)


def _rim(inside: NDArray, thickness: int) -> NDArray:
    core = inside
    for _ in range(thickness):
        padded = np.pad(core, 1)
        core = core & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
    return inside & ~core


def _with_sides(picture: Image.Image) -> Image.Image:
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(14, picture.width // 18))
    for letter, x, anchor in (("R", 6, "la"), ("L", picture.width - 6, "ra")):
        pen.text((x, 4), letter, "white", font, anchor, stroke_width=2, stroke_fill="black")
    return picture

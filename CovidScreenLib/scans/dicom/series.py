"""A stack of DICOM slices, and what its headers say of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Private
from CovidScreenLib.scans.dicom.headers import Frame, Header
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.scans.stacking import perpendicular_axes

SAME_COSINE_WITHIN = 0.01
"""About half a degree. Scanners round their direction cosines by less."""
SAME_WIDTH_WITHIN_PIXELS = 0.5
"""Pixel sizes are one size if they disagree by no more than this at the far edge of a slice."""
SAME_POSITION_MM = 0.05
"""Half the finest step at which scanners reconstruct."""
AXIAL_ABOVE_COSINE = 0.7
"""Within 45 degrees."""
MOST_CONFLICTING_SHARE = 0.1
"""Of a volume's positions. If more hold two different images, those are a second volume, not stray copies."""
_AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_MAY_BE_CT = ("CT", "OT", "")
_MODALITIES = {
    "MR": "an MR image",
    "PT": "a PET image",
    "NM": "a nuclear medicine image",
    "US": "an ultrasound image",
    "CR": "an X-ray",
    "DX": "an X-ray",
    "SEG": "a segmentation",
}


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices, in order along their normal. One DICOM series may hold several of these."""

    frames: list[Frame]
    part: int | None = None
    """Its number among the volumes of its DICOM series, if that has several."""
    family: Header | None = None
    """The same for all the volumes of one DICOM series, even where each slice has its own UIDs."""

    @classmethod
    def sorted(cls, frames: list[Frame]) -> "Series":
        numbered = cls(sorted(frames, key=lambda frame: (frame.order.instance_number, frame.index)))
        return cls([numbered.frames[index] for index in np.argsort(numbered.heights, kind="stable")])

    @property
    def header(self) -> Header:
        return self.frames[0].header

    @cached_property
    def plane(self) -> Grid:
        """The grid of the first slice, with stand-ins for whatever the header lacks."""
        first = self.frames[0]
        axes = perpendicular_axes(*np.reshape(first.orientation or _AXIAL, (2, 3)))
        spacing = (*(first.pixel_mm or (1, 1)), first.thickness or 1)
        return Grid.from_arrays((*first.size, 1), spacing, first.position or (0, 0, 0), axes)

    @cached_property
    def has_positions(self) -> bool:
        return all(frame.position for frame in self.frames)

    @property
    def is_placed(self) -> bool:
        return self.has_positions and self.frames[0].pixel_mm is not None

    @cached_property
    def has_one_field(self) -> bool:
        """Whether all the slices have the same matrix and pixel size."""
        if len({frame.size for frame in self.frames}) > 1:
            return False
        if not self.is_placed:
            return True
        spread_mm = np.ptp([frame.pixel_mm or (1, 1) for frame in self.frames], axis=0) * self.plane.size[:2]
        return bool((spread_mm / self.plane.spacing[:2] <= SAME_WIDTH_WITHIN_PIXELS).all())

    @cached_property
    def uids(self) -> list[str]:
        """More than one where an anonymiser gave each slice its own."""
        return list(dict.fromkeys(frame.header.series_uid for frame in self.frames))

    @cached_property
    def origins(self) -> NDArray:
        if self.has_positions:
            return np.array([frame.position for frame in self.frames])
        return self.plane.origin + np.outer(np.arange(len(self.frames)), self.plane.steps[:, 2])

    @cached_property
    def heights(self) -> NDArray:
        return self.origins @ self.plane.axes[:, 2]

    @property
    def length_mm(self) -> float:
        return float(np.ptp(self.heights))

    @property
    def step_mm(self) -> float:
        return self.length_mm / max(len(self.by_position) - 1, 1)

    @cached_property
    def by_position(self) -> list[list[int]]:
        """The indices of the frames, grouped where they lie in one place."""
        starts = np.flatnonzero(np.diff(self.heights) > SAME_POSITION_MM) + 1
        return [group.tolist() for group in np.split(np.arange(len(self.frames)), starts)]

    @property
    def is_axial(self) -> bool:
        return bool(abs(self.plane.axes[2, 2]) > AXIAL_ABOVE_COSINE)

    @property
    def is_projection(self) -> bool:
        return self.frames[0].is_projection

    @property
    def not_ct_because(self) -> str | None:
        """What it is instead."""
        if self.header.modality not in _MAY_BE_CT:
            return _MODALITIES.get(self.header.modality, f"an image of modality {self.header.modality}")
        if self.header.content.is_map:
            return self.header.content.value
        if self.header.is_picture:
            return "a picture in colour or in 8-bit display values"
        return "a scout" if self.header.is_scout else None

    @property
    def part_suffix(self) -> str:
        """What follows the series' UID or number to pick this volume."""
        return f":{self.part}" if self.part else ""

    @property
    def name(self) -> Private:
        """A reader gets it without the description, which is free text."""
        count, description = len(self.by_position), self.frames[0].description
        title, slices = f"series {self.header.number}{self.part_suffix}".strip(), f"{count} slice{'s' * (count > 1)}"
        plain = f"{title}, {slices}"
        return Private(f'{title} "{description}", {slices}' if description else plain, plain)


def same_orientation(one: Frame, other: Frame) -> bool:
    pairs = zip(one.orientation or (0,) * 6, other.orientation or (0,) * 6, strict=True)
    return all(abs(first - second) <= SAME_COSINE_WITHIN for first, second in pairs)

"""Whether the scan shows enough of two lungs to grade them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Side, Spacing
from CovidScreenLib.scans.gaps import filled_levels, find_padding

SHORTEST_LUNGS_MM = 120
LUNGS_ML = (1_000, 10_000)
SMALLEST_SHARE_OF_OTHER_LUNG = 0.4
UNUSUAL_SHARE_OF_OTHER_LUNG = {"right": 0.72, "left": 0.58}
AIRLESS_HU = -200
LEAST_AERATED_SHARE = 0.2
"""A lung with less air cannot be told from a collapsed one, or from the fluid that fills the place of a removed one."""
LEAST_IN_VIEW = 0.75
DOUBTFUL_IN_VIEW = 0.87
LEAST_HEIGHT_BY_WIDTH = 0.52
NOTED_BELOW_IN_VIEW = 0.992
SCORED_FROM_IN_VIEW = 0.95
"""That is about a tenth of the lower lobes, where one point of a lobe's score spans a quarter of it."""
LARGEST_SHARED_WALL = 0.35
PADDING_SAMPLE_MM, PADDING_REACH = 3, 3
"""Lung within three samples of padding is cut by it: a mask stops a little short, and a chest wall is thicker."""

END_SECTION = (0, 0.2, 0.5, 0.7, 0.85, 0.95, 1)
"""The lung area on a face of the scan, as a share of the largest parallel section."""
MISSING_BEYOND_FACE = {
    "the bases": (0, 0.01, 0.04, 0.07, 0.12, 0.2, 0.35),
    "the apices": (0, 0.01, 0.05, 0.11, 0.23, 0.39, 0.57),
    "the front": (0, 0.01, 0.09, 0.32, 0.42, 0.51, 0.58),
    "the back": (0, 0.01, 0.04, 0.09, 0.18, 0.28, 0.4),
    "the right edge": (0, 0.01, 0.04, 0.09, 0.16, 0.3, 0.5),
    "the left edge": (0, 0.01, 0.04, 0.09, 0.16, 0.3, 0.5),
}
"""The share of the lungs that is typically out of view at each END_SECTION, from cutting whole chests."""


@dataclass(frozen=True)
class Coverage:
    not_graded_because: str | None = None
    warnings: tuple[str, ...] = ()
    unequal_lungs: str | None = None
    """Disease may hide outside the masks: a warning, and a reason never to call the scan NOR."""
    not_scored_because: str | None = None
    """A cut that is small beside a lung may be much of a lobe."""


def check_coverage(hu: Hounsfield, lungs: Labels, spacing: Spacing) -> Coverage:
    footprint = np.zeros(lungs.shape[1:], np.uint16)
    for plane in lungs:  # A mask of the whole of a long scan would be hundreds of megabytes.
        footprint += plane > 0
    by_level = np.array([np.count_nonzero(plane) for plane in lungs])
    sections = [by_level, footprint.sum(1, int), footprint.sum(0, int)]
    if not sections[0].any():
        return Coverage(f"No lung was found at {_voxel(spacing)}: this is not a chest CT, or its spacing is wrong.")
    missing = _missing_shares(sections, _cut_sections(hu, lungs, spacing))
    cut = " and ".join(part for part, share in missing.items() if share > 1 - NOTED_BELOW_IN_VIEW)
    in_view = 1 - sum(missing.values())
    height_mm = np.count_nonzero(sections[0]) * spacing[0]
    volume_ml = sections[0].sum() * np.prod(spacing) / 1000

    width_mm = np.ptp(np.flatnonzero(sections[2])) * spacing[2]
    squat = height_mm < LEAST_HEIGHT_BY_WIDTH * width_mm and in_view < DOUBTFUL_IN_VIEW
    if cut and (in_view < LEAST_IN_VIEW or height_mm < SHORTEST_LUNGS_MM or squat):
        return Coverage(
            f"Only part of the chest is in view ({height_mm:.0f} mm of lung, with {cut} cut off). "
            "A grade needs a scan of both lungs from apex to base."
        )
    smaller, share = _smaller_lung(lungs)
    if lopsided := _one_lung_missing(hu, lungs, smaller, share):
        return Coverage(lopsided)
    if height_mm < SHORTEST_LUNGS_MM or not LUNGS_ML[0] <= volume_ml <= LUNGS_ML[1]:
        return Coverage(
            f"The lungs measure {volume_ml / 1000:.2f} L and {height_mm:.0f} mm in height at {_voxel(spacing)}, "
            "which no adult's whole lungs do. The spacing is wrong, or this is not a whole chest."
        )
    if _shared_wall(lungs) > LARGEST_SHARED_WALL * sections[2].max():
        return Coverage("The right and left lung cannot be told apart. Check the orientation in the scan's header.")

    warnings = []
    if cut:
        warnings.append(f"The scan cuts off {cut}; the grade rests on the roughly {in_view:.0%} of the lungs in view.")
    unequal = None
    if share < UNUSUAL_SHARE_OF_OTHER_LUNG[smaller]:
        unequal = (
            f"The {smaller} lung is only {share:.0%} of the other's size. "
            "Check for airless or collapsed lung outside its outline."
        )
    not_scored = f"The scan cuts off {cut}, so not every lobe is whole." if in_view < SCORED_FROM_IN_VIEW else None
    return Coverage(None, tuple(warnings), unequal, not_scored)


def _voxel(spacing: Spacing) -> str:
    return f"a voxel spacing of {' x '.join(f'{step:.3g}' for step in spacing[::-1])} mm"


def _cut_sections(hu: Hounsfield, lungs: Labels, spacing: Spacing) -> list[float]:
    """For each face in turn, the voxels of one section in which the lungs end at the scan's edge or at padding."""
    levels = filled_levels(hu)
    hu, lungs = hu[levels.start : levels.stop], lungs[levels.start : levels.stop]
    strides = [max(1, round(PADDING_SAMPLE_MM / step)) for step in spacing]
    sample = tuple(slice(None, None, stride) for stride in strides)
    lung, padding, cut = lungs[sample] > 0, find_padding(hu[sample].copy()), []
    for axis in range(3):
        own, beyond = np.moveaxis(lung, axis, 0), np.moveaxis(padding, axis, 0)
        for end, way in ((0, 1), (-1, -1)):
            at_padding = np.zeros(own.shape[1:], bool)
            for reach in range(1, PADDING_REACH + 1):
                at_padding |= (own[::way][reach:] & beyond[::way][:-reach]).any(0)
            at_edge = np.count_nonzero(np.moveaxis(lungs, axis, 0)[end])
            cut.append(float(at_edge + np.count_nonzero(at_padding) * np.prod(strides) / strides[axis]))
    return cut


def _missing_shares(sections: list[NDArray], cut: list[float]) -> dict[str, float]:
    largest = [areas.max() for areas in sections for _ in range(2)]
    return {
        part: float(np.interp(own / whole, END_SECTION, shares))
        for (part, shares), own, whole in zip(MISSING_BEYOND_FACE.items(), cut, largest, strict=True)
    }


def _smaller_lung(lungs: Labels) -> tuple[str, float]:
    (fewer, side), (more, _) = sorted((_count_of(lungs, side), side) for side in Side)
    return side.name.lower(), fewer / more


def _count_of(lungs: Labels, side: Side) -> int:
    return sum(int(np.count_nonzero(plane == side.value)) for plane in lungs)


def _one_lung_missing(hu: Hounsfield, lungs: Labels, smaller: str, share: float) -> str | None:
    consequence = "It may be removed, collapsed, whited out or out of view, and a grade needs both lungs."
    if share < SMALLEST_SHARE_OF_OTHER_LUNG:
        return f"The {smaller} lung is missing or very small ({share:.0%} of the other). {consequence}"
    for side in Side:
        sample = hu[:, ::2, ::2][lungs[:, ::2, ::2] == side.value]
        if np.count_nonzero(sample < AIRLESS_HU) < LEAST_AERATED_SHARE * len(sample):
            return f"The {side.name.lower()} lung holds almost no air. {consequence}"
    return None


def _shared_wall(lungs: Labels) -> int:
    return sum(int(np.count_nonzero(plane[:, 1:] * plane[:, :-1] == Side.RIGHT * Side.LEFT)) for plane in lungs)

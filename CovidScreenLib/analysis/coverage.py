"""Whether the scan shows enough of two lungs to grade them."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.resampling import every, strides_of
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Side, Spacing
from CovidScreenLib.scans.gaps import MOST_UNSEEN_MM, filled_levels, find_padding
from CovidScreenLib.scans.scan import CHILD, Source
from CovidScreenLib.scans.volume import in_words

SHORTEST_LUNGS_MM, LUNGS_ML = 120, (1_000, 10_000)
"""An adult's whole lungs, from the end of a breath out to a full breath in."""
SMALLEST_SHARE_OF_OTHER_LUNG = 0.4
"""A lung that has lost one lobe is still larger than this."""
UNUSUAL_SHARE_OF_OTHER_LUNG = {"right": 0.72, "left": 0.58}
"""The left lung makes room for the heart, and is usually the smaller by a seventh."""
NON_AERATED_HU, LEAST_AERATED_SHARE = -200, 0.2
"""A lung with less air cannot be told from a collapsed one, or from the fluid that fills the place of a removed one."""
LEAST_IN_VIEW = 0.75
"""Chests with 85% in view are to be graded, and the share is only an estimate."""
SQUAT_BELOW_IN_VIEW, LEAST_HEIGHT_BY_WIDTH = 0.87, 0.52
"""Cut lungs that are this low for their width lack more than the size of their end slices suggests."""
NOTED_BELOW_IN_VIEW = 0.992
"""A mere tip on the first or last slice is worth no word."""
SCORED_FROM_IN_VIEW = 0.95
"""That is about a tenth of the lower lobes, where one point of a lobe's score spans a quarter of it."""
LARGEST_SHARED_WALL = 0.35
"""Of the lungs' largest sagittal section. True lungs touch only along the junction lines."""
THICKEST_USUAL_SLICE_MM, WIDEST_USUAL_GAP_MM = 10.5, 7.5
"""Scanners make slices of up to 10 mm. MosMed's scans, which the grades come from, have 7 mm between their slices."""
MOST_SINUS_ML = 150
"""The air in the sinuses and the throat, which may be outlined as lung."""
BONE_ABOVE_HU, BRAIN_HU, LEAST_BRAIN_MM2, LEAST_BRAIN_SHARE = 200, (-20, 100), 6_000, 0.8
"""Only the skull is a closed ring of bone around so much soft tissue, with no fat in it."""
SKULL_SAMPLE_MM = (10, 2, 2)
"""A few slices show a skull, but within one the pixels must be finer than its bone, or the ring would not close."""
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
    not_graded_because: Notice | None = None
    warnings: tuple[Notice, ...] = ()
    unequal_lungs: Notice | None = None
    """Disease may hide outside the masks: a warning, and a reason never to call the scan NOR."""
    not_scored_because: Notice | None = None
    """A cut that is small beside a lung may be much of a lobe."""


@dataclass(frozen=True)
class _Extent:
    """Of the lungs that are in view."""

    volume_ml: float
    height_mm: float
    width_mm: float
    largest_sagittal_voxels: int
    in_view: float
    """The share of the whole lungs, by estimate."""
    cut: str
    """What is cut off, in words."""

    @property
    def is_too_small(self) -> bool:
        return self.height_mm < SHORTEST_LUNGS_MM or self.volume_ml < LUNGS_ML[0]

    @property
    def is_only_a_part(self) -> bool:
        squat = self.height_mm < LEAST_HEIGHT_BY_WIDTH * self.width_mm and self.in_view < SQUAT_BELOW_IN_VIEW
        return bool(self.cut) and (self.in_view < LEAST_IN_VIEW or self.height_mm < SHORTEST_LUNGS_MM or squat)


def check_coverage(hu: Hounsfield, lungs: Labels, spacing: Spacing, source: Source | None = None) -> Coverage:
    source, extent = source or Source(), _extent_of(hu, lungs, spacing)
    if reason := _not_an_adults_chest(hu, lungs, spacing, extent, source):
        return Coverage(reason)
    assert extent
    smaller, share = _smaller_lung(lungs)
    if reason := _one_lung_missing(hu, lungs, smaller, share) or _impossible_size(extent, spacing):
        return Coverage(reason)
    if _shared_wall(lungs) > LARGEST_SHARED_WALL * extent.largest_sagittal_voxels:
        sentence = "The right and left lung cannot be told apart. Check the orientation in the scan's header."
        return Coverage(Notice("sides_unknown", sentence))
    gaps = _of_gaps(spacing, source.slice_thickness_mm)
    if max(spacing) > MOST_UNSEEN_MM:
        return Coverage(gaps[0])

    cut = unequal = not_scored = None
    if extent.cut:
        sentence = "The scan cuts off {cut}; the grade rests on the roughly {in_view:.0%} of the lungs in view."
        cut = Notice("lungs_cut_off", sentence, cut=extent.cut, in_view=extent.in_view)
    if share < UNUSUAL_SHARE_OF_OTHER_LUNG[smaller]:
        sentence = (
            "The {side} lung is only {share:.0%} of the other's size. "
            "Check for atelectasis or consolidation outside its outline."
        )
        unequal = Notice("unequal_lungs", sentence, side=smaller, share=share)
    if extent.in_view < SCORED_FROM_IN_VIEW:
        not_scored = Notice("lobes_cut_off", "The scan cuts off {cut}, so not every lobe is whole.", cut=extent.cut)
    return Coverage(None, (cut, *gaps) if cut else gaps, unequal, not_scored)


def _extent_of(hu: Hounsfield, lungs: Labels, spacing: Spacing) -> _Extent | None:
    footprint = np.zeros(lungs.shape[1:], np.uint16)
    for plane in lungs:  # A mask of the whole of a long scan would be hundreds of megabytes.
        footprint += plane > 0
    axial = np.array([np.count_nonzero(plane) for plane in lungs])
    coronal, sagittal = footprint.sum(1, int), footprint.sum(0, int)
    if not axial.any():
        return None
    missing = _missing_shares([axial, coronal, sagittal], _cut_sections(hu, lungs, spacing))
    return _Extent(
        volume_ml=axial.sum() * np.prod(spacing) / 1000,
        height_mm=np.count_nonzero(axial) * spacing[0],
        width_mm=np.ptp(np.flatnonzero(sagittal)) * spacing[2],
        largest_sagittal_voxels=sagittal.max(),
        in_view=1 - sum(missing.values()),
        cut=" and ".join(part for part, share in missing.items() if share > 1 - NOTED_BELOW_IN_VIEW),
    )


def _not_an_adults_chest(
    hu: Hounsfield, lungs: Labels, spacing: Spacing, extent: _Extent | None, source: Source
) -> Notice | None:
    if _is_a_head_alone(hu, lungs, spacing):
        return Notice("head", "This is a scan of the head, and not of the chest. A grade needs both lungs.")
    if source.is_of_a_minor and (extent is None or (extent.is_too_small and extent.in_view >= LEAST_IN_VIEW)):
        return CHILD
    if extent is None:
        sentence = (
            "No lung was found at a voxel spacing of {spacing} mm: this is not a chest CT, or its spacing is wrong."
        )
        return Notice("no_lung", sentence, spacing=in_words(spacing[::-1]))
    if extent.is_only_a_part:
        sentence = (
            "Only part of the chest is in view ({height_mm:.0f} mm of lung, with {cut} cut off). "
            "A grade needs a scan of both lungs from apex to base."
        )
        return Notice("part_of_chest", sentence, height_mm=extent.height_mm, cut=extent.cut)
    return None


def _is_a_head_alone(hu: Hounsfield, lungs: Labels, spacing: Spacing) -> bool:
    strides = strides_of(spacing, SKULL_SAMPLE_MM)
    sample = every(strides)
    z_mm, y_mm, x_mm = np.multiply(spacing, strides)
    aerated = (lungs[sample] > 0) & (hu[sample] < NON_AERATED_HU)
    if np.count_nonzero(aerated) * z_mm * y_mm * x_mm / 1000 > MOST_SINUS_ML:
        return False
    for plane in hu[sample]:
        bone = plane > BONE_ABOVE_HU
        inside = plane[scipy.ndimage.binary_fill_holes(bone) & ~bone]
        brain = np.count_nonzero((inside > BRAIN_HU[0]) & (inside < BRAIN_HU[1]))
        if brain > max(LEAST_BRAIN_MM2 / (y_mm * x_mm), LEAST_BRAIN_SHARE * len(inside)):
            return True
    return False


def _impossible_size(extent: _Extent, spacing: Spacing) -> Notice | None:
    if not extent.is_too_small and extent.volume_ml <= LUNGS_ML[1]:
        return None
    return Notice(
        "impossible_size",
        "The lungs measure {litres:.2f} L and {height_mm:.0f} mm in height at a voxel spacing of {spacing} mm, "
        "which no adult's whole lungs do. The spacing is wrong{or_else}.",
        litres=extent.volume_ml / 1000,
        height_mm=extent.height_mm,
        spacing=in_words(spacing[::-1]),
        or_else=", or this is a small child, or not a whole chest" if extent.is_too_small else "",
    )


def _of_gaps(spacing: Spacing, thickness_mm: float | None) -> tuple[Notice, ...]:
    step_mm = max(spacing)
    if step_mm <= THICKEST_USUAL_SLICE_MM and step_mm - (thickness_mm or step_mm) <= WIDEST_USUAL_GAP_MM:
        return ()
    sentence = (
        "There is a slice only every {step_mm:.0f} mm. Opacities can hide in the gaps between slices so far apart, "
        "and the involvement and the lobes' scores may be too low. Use a series with no gaps."
    )
    return (Notice("sparse_slices", sentence, step_mm=step_mm),)


def _cut_sections(hu: Hounsfield, lungs: Labels, spacing: Spacing) -> list[float]:
    """For each face in turn, the voxels of one section in which the lungs end at the scan's edge or at padding."""
    levels = filled_levels(hu)
    hu, lungs = hu[levels.start : levels.stop], lungs[levels.start : levels.stop]
    strides = strides_of(spacing, PADDING_SAMPLE_MM)
    sample = every(strides)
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


def _one_lung_missing(hu: Hounsfield, lungs: Labels, smaller: str, share: float) -> Notice | None:
    causes = "It may be removed, collapsed, whited out or out of view, and a grade needs both lungs."
    if share < SMALLEST_SHARE_OF_OTHER_LUNG:
        sentence = "The {side} lung is missing or very small ({share:.0%} of the other). {causes}"
        return Notice("lung_missing", sentence, side=smaller, share=share, causes=causes)
    for side in Side:
        sample = hu[:, ::2, ::2][lungs[:, ::2, ::2] == side.value]
        if np.count_nonzero(sample < NON_AERATED_HU) < LEAST_AERATED_SHARE * len(sample):
            sentence = "The {side} lung holds almost no air. {causes}"
            return Notice("lung_airless", sentence, side=side.name.lower(), causes=causes)
    return None


def _shared_wall(lungs: Labels) -> int:
    return sum(int(np.count_nonzero(plane[:, 1:] * plane[:, :-1] == Side.RIGHT * Side.LEFT)) for plane in lungs)

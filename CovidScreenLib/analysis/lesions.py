"""The opacities and nodules that a result lists: each connected component with its place, size, type and confidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.analysis.findings import MOST_LESIONS, MOSTLY, SMALLEST_ML, Lesion, Nodule
from CovidScreenLib.core.masks import Masks
from CovidScreenLib.core.vocabulary import Labels, Lobe, Opacity, OtherFinding, Side
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.segmentation.confidence import READERS_CONFIDENCE
from CovidScreenLib.segmentation.morphology import bounding_box
from CovidScreenLib.segmentation.other_findings import first_left_column
from CovidScreenLib.segmentation.segmenting import Segmentation
from CovidScreenLib.segmentation.sides import are_swapped

LARGEST_NODULE_MM = 30
"""A larger one is a mass, by the Fleischner Society's glossary."""
LEAST_SHARE_DRAWN = 0.25
"""A reader who draws this much of an opacity vouches for it. Less may only tidy its edge."""
MOST_POINTS_SEARCHED = 20_000
"""So many voxels give a component's shares to within a percent."""
_ANGLES = np.radians(np.arange(0, 180, 4))
"""The longest of the widths in these directions is within 0.1% of the diameter."""


@dataclass(frozen=True, eq=False)
class Component:
    grid: Grid
    numbers: NDArray
    """The numbered opacities within this one's box."""
    number: int
    corner: NDArray
    volume_ml: float

    @cached_property
    def sample(self) -> NDArray:
        """Evenly many of its voxels, as `[voxel, axis]` on the scan's grid."""
        places = np.flatnonzero(self.numbers == self.number)
        places = places[:: len(places) // MOST_POINTS_SEARCHED + 1]
        return np.column_stack(np.unravel_index(places, self.numbers.shape)) + self.corner

    def central_voxel(self) -> NDArray:
        positions = self.grid.position(self.sample)
        return self.sample[np.linalg.norm(positions - positions.mean(0), axis=1).argmin()]

    def holds(self, voxel: NDArray) -> bool:
        own = voxel - self.corner
        return bool((own >= 0).all() and (own < self.numbers.shape).all() and self.numbers[*own] == self.number)

    def type(self, opacities: Labels) -> str:
        ground_glass = np.mean(opacities[*self.sample.T] == Opacity.GROUND_GLASS)
        if ground_glass >= MOSTLY:
            return "ground glass"
        return "consolidation" if 1 - ground_glass >= MOSTLY else "mixed"

    def ml_by_lobe(self, lobes: Labels | None) -> dict[Lobe, float]:
        """The lobe that holds most of it is first."""
        if lobes is None:
            return {}
        shares = np.bincount(lobes[*self.sample.T], minlength=len(Lobe) + 1) / len(self.sample)
        held = sorted((lobe for lobe in Lobe if shares[lobe]), key=lambda lobe: -shares[lobe])
        return {lobe: float(shares[lobe]) * self.volume_ml for lobe in held}

    def diameter_mm(self) -> float:
        """The longest within one slice, from edge to edge."""
        column_mm, row_mm, _ = self.grid.spacing
        directions = np.stack([row_mm * np.sin(_ANGLES), column_mm * np.cos(_ANGLES)])
        longest = 0.0
        for plane in self.numbers:
            inside = plane == self.number
            rows = np.flatnonzero(inside.any(1))
            first, last = inside[rows].argmax(1), inside.shape[1] - 1 - inside[rows, ::-1].argmax(1)
            outline = np.column_stack([np.tile(rows, 2), np.concatenate([first, last])])
            longest = max(longest, float(np.ptp(outline @ directions, axis=0).max()))
        return longest + min(column_mm, row_mm)


def find_components(opacities: Labels, grid: Grid, smallest_ml: float = SMALLEST_ML) -> list[Component]:
    """The largest first."""
    box = bounding_box(opacities)
    numbers = _numbered(opacities[box])
    boxes = scipy.ndimage.find_objects(numbers)
    voxels = sum(np.bincount(plane[plane > 0], minlength=len(boxes) + 1) for plane in numbers)
    volumes_ml = voxels * np.prod(grid.spacing) / 1000
    listed = np.flatnonzero((volumes_ml >= smallest_ml) & (voxels > 0))
    components = []
    for number in listed[np.argsort(-volumes_ml[listed], kind="stable")]:
        own = boxes[number - 1]
        corner = np.array([outer.start + inner.start for outer, inner in zip(box, own, strict=True)])
        components.append(Component(grid, numbers[own], int(number), corner, float(volumes_ml[number])))
    return components


def _numbered(opacities: Labels) -> NDArray:
    """In two bytes a voxel where they suffice, since this is the largest array that an analysis adds to the scan."""
    try:
        return scipy.ndimage.label(opacities, output=np.uint16)[0]
    except RuntimeError:
        return scipy.ndimage.label(opacities)[0]


LEAST_SHARE_NAMED = 0.1
"""Of an opacity, for a second lobe to be named. Less often lies across a fissure only by the fissure's error."""


class Description(TypedDict):
    lobe: str | None
    other_lobes: list[str]
    type: str | None
    diameter_mm: float | None


@dataclass(frozen=True)
class Lesions:
    listed: list[Lesion]
    sure_lobes: set[Lobe] | None
    """Those with a confident opacity, listed or not. None if the method has no confidence in single opacities."""


def confidences_of(
    masks: Segmentation, components: list[Component], confirmed: Sequence[NDArray] = (), earlier: Sequence[Lesion] = ()
) -> dict[Component, float]:
    """Of those that have one. An opacity that holds a `confirmed` voxel is sure by any method."""
    at = masks.confidence_at
    confidences = {own: _as_sure_as_it_was(own, _typical(at(own.sample)), earlier) for own in components} if at else {}
    return confidences | {own: READERS_CONFIDENCE for own in components if any(map(own.holds, confirmed))}


def _as_sure_as_it_was(component: Component, confidence: float, earlier: Sequence[Lesion]) -> float:
    """The segmenter of the `earlier` list may be gone, and today's would take what it does not mark for a reader's."""
    held = [lesion for lesion in earlier if component.holds(component.grid.voxel_at(lesion["position_lps_mm"]))]
    recorded = [lesion["confidence"] for lesion in held if lesion["confidence"] is not None]
    if recorded and [lesion["volume_ml"] for lesion in held] == [round(component.volume_ml, 1)]:
        return recorded[0]
    # What made it the reader's may be just what they have taken back.
    return max([confidence, *(own for own in recorded if own != READERS_CONFIDENCE)])


def lesions_in_lobes(
    masks: Segmentation,
    components: list[Component],
    lobes: Labels | None,
    above_limit: bool,
    confidences: dict[Component, float],
    confident_from: float,
) -> Lesions:
    """The largest connected opacities, the confident ones first, each with its voxel nearest to its centre.

    A method that has no confidence in single opacities is sure of all or none, as they are `above_limit` together.
    """

    def is_confident(component: Component) -> bool:
        return confidences[component] >= confident_from if component in confidences else above_limit

    listed = []
    for component in sorted(components, key=lambda component: not is_confident(component))[:MOST_LESIONS]:
        central = component.central_voxel()
        listed.append(
            Lesion(
                lung=Side(masks.lungs[*central]).name.lower(),
                volume_ml=round(component.volume_ml, 1),
                position_lps_mm=component.grid.position(central).round(2).tolist(),
                confidence=confidences.get(component),
                confident=is_confident(component),
                **describe(component, masks.opacities, lobes),
            )
        )
    return Lesions(listed, lobes_reached(filter(is_confident, components), lobes) if masks.confidence_at else None)


def list_nodules(masks: Masks, grid: Grid) -> list[Nodule]:
    if masks.other_findings is None or not masks.other_findings.any():
        return []
    nodules = []
    for component in find_components((masks.other_findings == OtherFinding.NODULE.value).view(np.uint8), grid, 0):
        central, diameter_mm = component.central_voxel(), round(component.diameter_mm())
        on_the_left = (central[2] >= first_left_column(masks.lungs.any((0, 1)))) != are_swapped(masks.lungs)
        nodules.append(
            Nodule(
                kind="mass" if diameter_mm > LARGEST_NODULE_MM else "nodule",
                lung=Side(masks.lungs[*central] or (Side.LEFT if on_the_left else Side.RIGHT)).name.lower(),
                lobe=next((lobe.words for lobe in component.ml_by_lobe(masks.lobes)), None),
                diameter_mm=diameter_mm,
                volume_ml=round(component.volume_ml, 2),
                position_lps_mm=grid.position(central).round(2).tolist(),
            )
        )
    return nodules


def describe(component: Component, opacities: Labels, lobes: Labels | None) -> Description:
    by_lobe = component.ml_by_lobe(lobes)
    named = [lobe.words for lobe, ml in by_lobe.items() if ml >= LEAST_SHARE_NAMED * component.volume_ml]
    if sum(by_lobe.values()) < component.volume_ml / 2:  # It is mostly in lung that has no lobes.
        named = []
    return Description(
        lobe=named[0] if named else None,
        other_lobes=named[1:],
        type=component.type(opacities),
        diameter_mm=round(component.diameter_mm()),
    )


def lobes_reached(components: Iterable[Component], lobes: Labels | None) -> set[Lobe]:
    """Each component's own lobe, and any other that holds as much of it as the smallest opacity that is listed."""
    reached = set()
    for component in components:
        by_lobe = component.ml_by_lobe(lobes)
        reached |= {lobe for place, lobe in enumerate(by_lobe) if place == 0 or by_lobe[lobe] >= SMALLEST_ML}
    return reached


def _typical(confidences: NDArray) -> float:
    """The median, since a voxel at the edge may belong to no opacity of the working grid, or to another."""
    known = confidences[~np.isnan(confidences)]
    if len(known) and np.mean(known == READERS_CONFIDENCE) >= LEAST_SHARE_DRAWN:
        return READERS_CONFIDENCE
    return round(float(np.median(known)), 2) if len(known) else 0.0

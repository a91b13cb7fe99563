"""Moves each estimated fissure onto the one that the image shows: first from afar, then closely."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.threads import side_by_side
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Side, Spacing
from CovidScreenLib.segmentation.lobes.band import LEVEL_MM, LungImage, Slab
from CovidScreenLib.segmentation.lobes.estimate import LungSample, Surfaces
from CovidScreenLib.segmentation.lobes.evidence import CELL, at_cells, gaps, plates, vessels
from CovidScreenLib.segmentation.lobes.fissures import Fissure, Surface, Trace


@dataclass(frozen=True)
class _Search:
    reach_mm: int
    slope: float
    """Of the tilted patches, against the surface so far."""
    largest_step: int
    """In levels, from one cell to the next."""


FROM_AFAR = _Search(reach_mm=44, slope=0.3, largest_step=6)
"""Nearly twice what the estimate misses by at one point in ten."""
CLOSELY = _Search(reach_mm=12, slope=0.2, largest_step=4)

# A sheet's cost is in standard deviations of a plate's brightness. The weights were set on thin-slice chests, so that
# the sheet stays on the fissure when the slices are thickened or the estimate is displaced.
PLATE_COUNTS = (1.5, 5.5)
"""Less is noise. More must not let one scar outweigh a whole fissure."""
GAP_GAIN = 2.0
STRAYING_COST_PER_MM2 = 0.5 / 30**2
STEP_COST_PER_MM2 = 0.12

SEEN_FROM_DEVIATIONS = 2.5
"""Noise passes this in scattered cells only, which a median filter then removes."""
TELLING_GAP = (0.25, 0.55)
"""From what a sheet finds in noise, to what a faint fissure has."""
GAP_WEIGHT, STIFFNESS, FADING_MM = 0.25, 0.6, 60
"""For the spline through the sheet, in which a plate weighs 1."""
THINNEST_FLANK_MM = 2.0
"""A fissure is blurred over a millimetre or two even in thin slices, so nearer flanks would lie on it."""


def trace_fissures(
    hu: Hounsfield, lungs: Labels, spacing: Spacing, sample: LungSample, estimates: Surfaces
) -> dict[Fissure, Trace]:
    def trace_lung(side: Side) -> dict[Fissure, Trace]:
        image = LungImage.of(hu, lungs, spacing, side, sample.points[side])
        traces: dict[Fissure, Trace] = {}
        for fissure in (own for own in Fissure if own.side is side):
            slab = Slab.around(estimates[fissure], image, FROM_AFAR.reach_mm + CLOSELY.reach_mm / 2)
            if fissure is Fissure.HORIZONTAL:
                slab = slab.above(traces[Fissure.RIGHT_OBLIQUE].surface)
            traces[fissure] = trace_in(slab, estimates[fissure], spacing)
        return traces

    right, left = side_by_side(trace_lung, Side)
    return right | left


def trace_in(slab: Slab, estimate: Surface, spacing: Spacing) -> Trace:
    blur_mm = math.hypot(spacing[0] * math.cos(estimate.slope), spacing[1] * math.sin(estimate.slope))
    flank_mm = min(max(blur_mm + 0.1, THINNEST_FLANK_MM), CLOSELY.reach_mm / 2)
    along, across = slab.along[::CELL], slab.across[::CELL]
    places = np.array(np.meshgrid(along, across, indexing="ij"))
    surface = estimate
    for search in (FROM_AFAR, CLOSELY):
        hu, lung = slab.band(surface, search.reach_mm)
        vessel, inside = vessels(hu, lung), at_cells(lung)
        if search is FROM_AFAR:  # A narrow band has no surroundings to compare with.
            all_gaps = gaps(hu, lung, vessel)
        moved = surface.on_grid(along, across) - estimate.on_grid(along, across)
        offsets = moved[..., None] + np.arange(-search.reach_mm, search.reach_mm + 1, LEVEL_MM, dtype=np.float32)
        gap_levels = np.rint((offsets + FROM_AFAR.reach_mm) / LEVEL_MM).astype(int).clip(0, all_gaps.shape[2] - 1)
        gap, plate = np.take_along_axis(all_gaps, gap_levels, 2), plates(hu, lung, vessel, flank_mm, search.slope)

        costs = STRAYING_COST_PER_MM2 * offsets**2 - np.clip(plate, *PLATE_COUNTS) - GAP_GAIN * gap
        steps_mm = np.arange(search.largest_step + 1, dtype=np.float32) * LEVEL_MM
        levels = best_sheet(costs * inside.any(2, keepdims=True), STEP_COST_PER_MM2 * steps_mm**2)
        plate, gap, offsets, inside = (_on_sheet(own, levels) for own in (plate, gap, offsets, inside))

        # Some sheet is always the best. Only where it stands out of the noise does it move the estimate.
        seen = scipy.ndimage.median_filter(plate > SEEN_FROM_DEVIATIONS, 3) & inside
        weights = seen + inside * np.interp(scipy.ndimage.uniform_filter(gap, 5), TELLING_GAP, (0, GAP_WEIGHT))
        told = weights > 0
        surface = estimate.moved(places[0, told], places[1, told], offsets[told], weights[told], STIFFNESS, FADING_MM)
    return Trace(surface, float(seen.sum() / max(inside.sum(), 1)), places[:, seen])


def _on_sheet(cells: NDArray, levels: NDArray) -> NDArray:
    return np.take_along_axis(cells, levels[..., None], 2)[..., 0]


ROUNDS = 2
"""The first carries each cell's costs to every other, and the second lets the rows answer the columns."""


def best_sheet(costs: NDArray, step_costs: NDArray) -> NDArray[np.intp]:
    """The level of each cell of `[row, column, level]`. Neighbours that are `n` levels apart cost `step_costs[n]`."""
    costs = np.ascontiguousarray(costs.swapaxes(1, 2), np.float32)
    from_rows = from_columns = np.zeros_like(costs)
    for _ in range(ROUNDS):
        from_rows = _messages(costs + from_columns, step_costs)
        from_columns = _messages((costs + from_rows).swapaxes(0, 2), step_costs).swapaxes(0, 2)
    return (costs + from_rows + from_columns).argmin(1)


def _messages(costs: NDArray, step_costs: NDArray) -> NDArray:
    """For `[place, level, line]`: the least that the rest of its line costs, if a place takes a level."""
    both_ways = np.concatenate([costs, costs[::-1]], 2)
    messages = np.zeros_like(both_ways)
    for place in range(1, len(costs)):
        before = both_ways[place - 1] + messages[place - 1]
        before -= before.min(0)
        least = messages[place]
        least[:] = before
        for step in range(1, len(step_costs)):
            dearer = before + step_costs[step]
            np.minimum(least[step:], dearer[:-step], out=least[step:])
            np.minimum(least[:-step], dearer[step:], out=least[:-step])
    forwards, backwards = np.split(messages, 2, 2)
    return forwards + backwards[::-1]

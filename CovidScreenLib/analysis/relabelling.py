"""A reader's changes to masks, as arrays. It needs no network, so Slicer's own process can use it."""

from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from CovidScreenLib.core.masks import Masks
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import (
    CONSOLIDATION_ABOVE_HU,
    PLEURAL,
    Hounsfield,
    Labels,
    Mask,
    Opacity,
    OtherFinding,
    Spacing,
)
from CovidScreenLib.segmentation.morphology import Box, bounding_box, count_by_region, nearest_label

CLICK_REACH_MM = 3
"""A click on a region's outline may land just outside it."""
RIM_MM = 3
"""Partial volume gives anything dense a rim that is marked as ground glass, up to two working pixels wide."""
LARGEST_REMNANT_ML, LARGEST_REMNANT_SHARE = 2, 0.5
"""What would be left of an opacity, and is this small beside the region, is its halo or a vessel in it."""
NECK_MM = 2
"""The radius of the vessels by which consolidations hang together. A region ends where it is as thin as that."""


class Relabel(StrEnum):
    """What a reader says that a marked region is."""

    NORMAL_LUNG = "normal lung"
    NOT_LUNG = "not lung"
    EFFUSION = "effusion"
    PLEURAL_AIR = "pleural air"
    NODULE = "nodule"
    PNEUMONIA = "pneumonia"


_FINDINGS = {to: OtherFinding[to.name] for to in Relabel if to.name in OtherFinding.__members__}
_OUTSIDE_THE_LUNG = (Relabel.NOT_LUNG, Relabel.EFFUSION, Relabel.PLEURAL_AIR)


def marked_voxel_near(masks: Masks, spacing: Spacing, index: ArrayLike) -> tuple[int, ...]:
    """Of an opacity or another finding. `index` is `[z, y, x]`, and may lie between voxels."""
    centre, reach = np.asarray(index, float), CLICK_REACH_MM / np.asarray(spacing) + 0.5
    if np.isfinite(centre).all():
        low, high = (np.ceil(centre + way * reach).clip(0, masks.lungs.shape).astype(int) for way in (-1, 1))
        box = tuple(map(slice, low, high))
        marked = np.argwhere(masks.opacities[box] | _other_findings(masks)[box]) + low
        in_reach = np.linalg.norm(np.maximum(np.abs(marked - centre) - 0.5, 0) * spacing, axis=1) <= CLICK_REACH_MM
        if len(marked := marked[in_reach]):
            return tuple(marked[np.linalg.norm((marked - centre) * spacing, axis=1).argmin()].tolist())
    raise Refusal("nothing_marked", "There is no opacity or other finding at that point.")


def relabelled(masks: Masks, hu: Hounsfield, spacing: Spacing, index: ArrayLike, to: Relabel) -> Masks:
    """The masks with the region at `index` called something else. Those that do not change are the same arrays.

    To call an opacity normal lung takes all that is connected to it. Otherwise the region is only of the one type,
    so that ground glass stays when the aorta beside it is taken out.
    """
    voxel, other = marked_voxel_near(masks, spacing, index), _other_findings(masks)
    if masks.opacities[voxel] and to is Relabel.PNEUMONIA:
        return masks
    labels = masks.opacities if masks.opacities[voxel] else other
    box = _widened(bounding_box(labels), spacing, labels.shape)
    seed = tuple(place - span.start for place, span in zip(voxel, box, strict=True))
    if labels is masks.opacities and to is not Relabel.NORMAL_LUNG:
        region = _one_type_at(labels[box], seed, spacing)
    else:
        region = _component_at(labels[box] > 0 if labels is masks.opacities else labels[box] == labels[voxel], seed)

    opacity = np.uint8(Opacity.GROUND_GLASS) + (hu[box][region] > CONSOLIDATION_ABOVE_HU)
    values = {"opacities": opacity if to is Relabel.PNEUMONIA else 0, "other_findings": _FINDINGS.get(to, 0)}
    values["lungs"] = 0 if to in _OUTSIDE_THE_LUNG else _sides_of(masks.lungs, box, region)
    before = {"lungs": masks.lungs, "opacities": masks.opacities, "other_findings": other}
    changed = {name: before[name].copy() for name in values if (before[name][box][region] != values[name]).any()}
    for name, array in changed.items():
        array[box][region] = values[name]
    return replace(masks, **changed)


def without_overlaps(masks: Masks, painted: Collection[str]) -> Masks:
    """Another finding is never an opacity, nor a pleural one lung. Those that do not change are the same arrays.

    The mask that was just `painted` takes from the other. If both were, what may be pneumonia counts as pneumonia.
    """
    other = masks.other_findings
    if other is None or not other.any():
        return masks
    lungs, opacities, findings_are_new = masks.lungs, masks.opacities, "other_findings" in painted
    if findings_are_new and "opacities" not in painted:
        opacities = _without(opacities, (other > 0) & (other != OtherFinding.POSSIBLE_LUNG.value))
    other = _without(other, opacities > 0)
    if findings_are_new:
        lungs = _without(lungs, np.isin(np.arange(256), PLEURAL)[other])
    other = _without(other, (lungs > 0) & (other != OtherFinding.NODULE.value))
    return replace(masks, lungs=lungs, opacities=opacities, other_findings=other)


def _without(labels: Labels, where: Mask) -> Labels:
    return labels * ~where if labels[where].any() else labels


def _other_findings(masks: Masks) -> Labels:
    return np.zeros(masks.lungs.shape, np.uint8) if masks.other_findings is None else masks.other_findings


def _widened(box: Box, spacing: Spacing, shape: tuple[int, ...]) -> Box:
    margins = np.ceil(RIM_MM / np.asarray(spacing)).astype(int) + 1
    return tuple(
        slice(max(span.start - margin, 0), min(span.stop + margin, size))
        for span, margin, size in zip(box, margins, shape, strict=True)
    )


def _component_at(mask: Mask, seed: tuple[int, ...]) -> Mask:
    numbers = scipy.ndimage.label(mask)[0]
    return numbers == numbers[seed]


def _one_type_at(opacities: Labels, seed: tuple[int, ...], spacing: Spacing) -> Mask:
    """The connected opacity of the seed's type, with its rim. A click on a rim means what it is the rim of."""
    region = np.zeros(opacities.shape, bool)
    whole = _component_at(opacities > 0, seed)
    box = _widened(bounding_box(whole), spacing, whole.shape)
    whole, seed = whole[box], tuple(place - span.start for place, span in zip(seed, box, strict=True))
    dense = whole & (opacities[box] == Opacity.CONSOLIDATION.value)
    hazy = whole & ~dense
    rim = np.maximum(RIM_MM, spacing)  # Partial volume reaches the next slice, however thick that is.
    ground_glass = hazy & _near(hazy & ~_near(dense, rim, spacing), rim, spacing)
    if ground_glass[seed]:
        own = _component_at(hazy, seed)
    else:
        own = _up_to_its_necks(_component_at(whole & ~ground_glass, seed), seed, spacing)
    region[box] = own | _remnants(whole & ~own, int(np.count_nonzero(own)), spacing)
    return region


def _remnants(rest: Mask, region_voxels: int, spacing: Spacing) -> Mask:
    numbers = scipy.ndimage.label(rest)[0]
    most_voxels = min(1000 * LARGEST_REMNANT_ML / np.prod(spacing), LARGEST_REMNANT_SHARE * region_voxels)
    return rest & (count_by_region(numbers, rest) <= most_voxels)[numbers]


def _up_to_its_necks(solid: Mask, seed: tuple[int, ...], spacing: Spacing) -> Mask:
    """The body that holds the seed, with what is thin around it up to halfway to the next body."""
    bodies, count = scipy.ndimage.label(solid & ~_near(~solid, NECK_MM, spacing))
    if count <= 1:
        return solid
    region, box = np.zeros_like(solid), bounding_box(solid)
    nearest = np.zeros_like(bodies)
    nearest[box] = nearest_label(bodies[box], spacing)
    region[box] = solid[box] & (nearest[box] == nearest[seed])
    return region


def _near(mask: Mask, reach_mm: float | NDArray, spacing: Spacing) -> Mask:
    """Within each slice at least one pixel far, however coarse the scan is."""
    reach = np.maximum(reach_mm // np.asarray(spacing), (0, 1, 1)).astype(int)
    return scipy.ndimage.maximum_filter(mask, 2 * reach + 1)


def _sides_of(lungs: Labels, box: Box, region: Mask) -> Labels:
    """For each voxel of the region, its lung, or the one that is nearest from above."""
    sides = lungs[box][region]
    if sides.all():
        return sides
    nearest = nearest_label(lungs.max(0))[box[1:]]
    return np.where(sides, sides, np.broadcast_to(nearest, region.shape)[region])

"""Carry one visit's masks onto another's. Only the lungs' shapes guide it, so a change in disease cannot."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.core.resampling import every, strides_of
from CovidScreenLib.core.vocabulary import Labels, Side
from CovidScreenLib.follow_up.legend import Change
from CovidScreenLib.follow_up.visit import Visit
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.segmentation.morphology import bounding_box

STEP_MM = 6.0
"""Of the registration's grid. At 4 mm the benchmark's maps are no better, and cost three times as much."""
MARGIN_MM = 24
"""Around the lungs, so that their surface has an outside to be pulled to."""
SURFACE_BAND_MM = 20
"""Further outside, the distance to a lung says little of its shape."""
AFFINE_SAMPLES = 5_000
DEMONS_LEVELS = ((2, 40), (1, 8))
"""Shrink factor and iterations. More iterations do not improve the benchmark."""
FIELD_SMOOTHING_MM = 10
"""Only the lungs' surface guides the deformation, and smoothing carries it inwards."""
OVERLAP_STEP_MM = 3
"""Litres of lung are counted as well from a sample."""


@dataclass(frozen=True, eq=False)
class Registration:
    change_map: Labels
    """`Change` labels on the later visit's grid."""
    lung_dice: float
    to_earlier: dict[Side, sitk.Transform]
    """From points of the later visit, for each lung that both visits have."""


def register(earlier: Visit, later: Visit) -> Registration:
    lungs_then = earlier.grid.image(earlier.lungs)
    transforms = _transforms(later.grid.image(later.lungs), lungs_then)
    change_map = np.zeros_like(later.lungs)
    for side, transform in transforms.items():
        opaque = (earlier.lungs == side.value) & (earlier.opacities > 0)
        if opaque.any():
            lung = later.lungs == side.value
            box = bounding_box(lung)
            was_opaque = _carried(earlier.grid.image(opaque.view(np.uint8)), transform, later.grid, box) > 0
            change_map[box][was_opaque & lung[box]] = Change.RESOLVED
    is_opaque = later.opacities > 0
    change_map[is_opaque] = np.where(change_map[is_opaque], Change.PERSISTING, Change.NEW)
    return Registration(change_map, _lung_dice(earlier, lungs_then, later, transforms), transforms)


def _carried(labels: sitk.Image, transform: sitk.Transform, grid: Grid, part: tuple[slice, ...]) -> Labels:
    """Onto that part of `grid`. The transform is slow to evaluate, so the part is as small as will do."""
    ranges = [range(*own.indices(length)) for own, length in zip(part[::-1], grid.size, strict=True)]
    origin = grid.position(np.array([own.start for own in ranges[::-1]])).tolist()
    size, spacing = [len(own) for own in ranges], np.multiply(grid.spacing, [own.step for own in ranges]).tolist()
    moved = sitk.Resample(labels, size, transform, sitk.sitkNearestNeighbor, origin, spacing, grid.direction)
    return sitk.GetArrayFromImage(moved)


def _lung_dice(earlier: Visit, lungs_then: sitk.Image, later: Visit, transforms: dict[Side, sitk.Transform]) -> float:
    strides = strides_of(later.spacing, OVERLAP_STEP_MM)
    sample = every(strides)
    now, shared, carried = later.lungs[sample], 0.0, 0.0
    for side in Side:
        if side in transforms:
            then = _carried(lungs_then, transforms[side], later.grid, sample) == side.value
            shared, carried = shared + np.count_nonzero(then & (now == side.value)), carried + np.count_nonzero(then)
        else:
            in_sampled_voxels = np.prod(earlier.spacing) / np.prod(later.spacing) / np.prod(strides)
            carried += np.count_nonzero(earlier.lungs == side.value) * in_sampled_voxels
    return float(2 * shared / max(1, carried + np.count_nonzero(now)))


def _transforms(fixed: sitk.Image, moving: sitk.Image) -> dict[Side, sitk.Transform]:
    """One affine transform finds the position. Each lung then deforms alone, as its half of the diaphragm does."""
    fixed_maps, moving_maps = _distance_maps(fixed), _distance_maps(moving)
    sides = [side for side in fixed_maps if side in moving_maps]
    if not sides:
        return {}
    affine = _affine(*(sitk.Minimum(maps[sides[0]], maps[sides[-1]]) for maps in (fixed_maps, moving_maps)))
    return {
        side: sitk.CompositeTransform([affine, _deformation(fixed_maps[side], moving_maps[side], affine)])
        for side in sides
    }


def _distance_maps(lungs: sitk.Image) -> dict[Side, sitk.Image]:
    """Millimetres from each lung's surface, negative inside, on one coarse grid around them."""
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.ComputePerimeterOff()
    shapes.Execute(lungs > 0)
    box = shapes.GetBoundingBox(1)
    spacing = np.array(lungs.GetSpacing())
    corner = lungs.TransformContinuousIndexToPhysicalPoint((box[:3] - MARGIN_MM / spacing).tolist())
    size = np.ceil((box[3:] * spacing + 2 * MARGIN_MM) / STEP_MM).astype(int).tolist()
    coarse = sitk.Resample(
        lungs, size, sitk.Transform(), sitk.sitkNearestNeighbor, corner, [STEP_MM] * 3, lungs.GetDirection()
    )
    sides = [side for side in Side if side.value in sitk.GetArrayViewFromImage(coarse)]
    maps = {side: sitk.SignedMaurerDistanceMap(coarse == side.value, False, False, True) for side in sides}
    return {
        side: sitk.SmoothingRecursiveGaussian(sitk.Minimum(distance, 2 * MARGIN_MM), STEP_MM / 2)
        for side, distance in maps.items()
    }


def _affine(fixed: sitk.Image, moving: sitk.Image) -> sitk.AffineTransform:
    (fixed_centre, fixed_spread), (moving_centre, moving_spread) = _moments(fixed), _moments(moving)
    transform = sitk.AffineTransform(
        np.diag(moving_spread / fixed_spread).ravel().tolist(),
        (moving_centre - fixed_centre).tolist(),
        fixed_centre.tolist(),
    )
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMeanSquares()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, AFFINE_SAMPLES / fixed.GetNumberOfPixels()), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(learningRate=2.0, minStep=0.002, numberOfIterations=200)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(*(sitk.Minimum(image, SURFACE_BAND_MM) for image in (fixed, moving)))
    return transform


def _moments(distance: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    inside = np.argwhere(sitk.GetArrayViewFromImage(distance) <= STEP_MM)
    points = Grid.of(distance).position(inside)
    return points.mean(axis=0), points.std(axis=0) + STEP_MM / 2


def _deformation(fixed: sitk.Image, moving: sitk.Image, affine: sitk.Transform) -> sitk.Transform:
    near = np.argwhere(sitk.GetArrayViewFromImage(fixed) < MARGIN_MM)[:, ::-1]
    fixed = fixed[tuple(slice(int(low), int(high) + 1) for low, high in zip(near.min(0), near.max(0), strict=True))]
    moved = sitk.Resample(moving, fixed, affine, sitk.sitkLinear, useNearestNeighborExtrapolator=True)
    field = sitk.Image(fixed.GetSize(), sitk.sitkVectorFloat64)
    field.CopyInformation(fixed)
    for shrink, iterations in DEMONS_LEVELS:
        target, source = (sitk.BinShrink(image, [shrink] * 3) for image in (fixed, moved))
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(FIELD_SMOOTHING_MM / STEP_MM)
        field = demons.Execute(target, source, sitk.Resample(field, target, useNearestNeighborExtrapolator=True))
    return sitk.DisplacementFieldTransform(field)

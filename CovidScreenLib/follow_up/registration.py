"""Carry one visit's masks onto another's. Only the lungs' shapes guide it, so a change in disease cannot."""

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.core.vocabulary import Side
from CovidScreenLib.scans.scan import Grid

STEP_MM = 4.0
MARGIN_MM = 24
SURFACE_BAND_MM = 20
AFFINE_SAMPLES = 20_000
DEMONS_LEVELS = ((2, 60), (1, 25))
"""Shrink factor and iterations."""
FIELD_SMOOTHING_VOXELS = 2.5


def register_lungs(fixed: sitk.Image, moving: sitk.Image) -> dict[Side, sitk.Transform]:
    """For each lung that both masks hold, the transform from points of `fixed` to points of `moving`.

    One affine transform finds the position. Each lung then deforms alone, as its half of the diaphragm does.
    """
    sides = [side for side in Side if all((sitk.GetArrayViewFromImage(mask) == side).any() for mask in (fixed, moving))]
    if not sides:
        return {}
    fixed_maps, moving_maps = _distance_maps(fixed, sides), _distance_maps(moving, sides)
    affine = _affine(sitk.Minimum(fixed_maps[0], fixed_maps[-1]), sitk.Minimum(moving_maps[0], moving_maps[-1]))
    return {
        side: sitk.CompositeTransform([affine, _deformation(target, source, affine)])
        for side, target, source in zip(sides, fixed_maps, moving_maps, strict=True)
    }


def _distance_maps(lungs: sitk.Image, sides: list[Side]) -> list[sitk.Image]:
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
    maps = [sitk.SignedMaurerDistanceMap(coarse == int(side), False, False, True) for side in sides]
    return [sitk.SmoothingRecursiveGaussian(sitk.Minimum(each, 2 * MARGIN_MM), STEP_MM / 2) for each in maps]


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
    moved = sitk.Resample(moving, fixed, affine, sitk.sitkLinear, useNearestNeighborExtrapolator=True)
    field = sitk.Image(fixed.GetSize(), sitk.sitkVectorFloat64)
    field.CopyInformation(fixed)
    for shrink, iterations in DEMONS_LEVELS:
        target, source = (sitk.BinShrink(image, [shrink] * 3) for image in (fixed, moved))
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(FIELD_SMOOTHING_VOXELS)
        field = demons.Execute(target, source, sitk.Resample(field, target, useNearestNeighborExtrapolator=True))
    return sitk.DisplacementFieldTransform(field)

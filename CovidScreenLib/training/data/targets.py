"""A case's labels as targets on the working grid. What is missing is model-labelled, or left unknown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.core.vocabulary import PIXEL_MM, Labels, Mask, Opacity
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.classical.lungs import NO_VESSEL_HU, convex_hull, unsupervised_lungs
from CovidScreenLib.segmentation.classical.spcnn import spcnn_opacities
from CovidScreenLib.training.data.cases import Known
from CovidScreenLib.training.data.lumps import lumps_in
from CovidScreenLib.training.data.stacks import Layer

MODEL_LABELLED_EDGE_WEIGHT = 0.12
"""A threshold's outline is not a reader's, least of all at the hilum."""
WALL_ABOVE_HU = -200
"""Fat and tissue beside that outline are not lung, for any reader."""
MODEL_LABELLED_CLEAR_WEIGHT = 0.5
MOST_MARKED_ON_A_CLEAR_SLICE = 0.03
SOLID_ABOVE_HU = -400
"""Dependent haze stays below this, and a mass is far above it."""
THICKEST_VESSEL_MM = 3.2
"""As a radius. What survives an opening by it, away from the hilum, is a nodule or a mass."""
AROUND_NODULES_MM = 6
AROUND_MASSES_MM = 20
"""A mass has ground glass and non-aerated lung around it that its contour leaves out."""
BEYOND_A_MASS_MM, BELOW_AERATED_LUNG_MM = 70, 45
"""How far a lobe that has lost its air may reach."""
BEYOND_PNEUMONIA_MM = 30
"""How far consolidation may reach past the partly aerated lung that a threshold finds."""
WIDEST_PLEURAL_MASS_MM, MEDIASTINUM_MM = 70, 55
"""The second is from the midline. The aorta, the hila and most of the heart lie within it."""
PRESSED_WITHIN_MM = 15
"""Dense lung this near an effusion is pressed by it."""
NO_PNEUMONIA_WEIGHT = 0.8
"""A chest's report vouches for each of its voxels a little less than an outline does."""
PRESUMED_DRY_WEIGHT = 0.3
"""Effusion is rare in COVID-19 and in screening, so those who outlined such lungs seldom had one to leave out."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """Masks on the scan's grid, each None if the case lacks it."""

    lungs: Labels | None
    opacities: Labels | None
    tumours: Mask | None
    known: Known
    effusions: Mask | None = None


def targets_of(volume: WorkingVolume, body: Mask, labels: Labelled) -> NDArray[np.float32]:
    """`[Layer, z, y, x]`"""
    targets = np.zeros((len(Layer), *volume.hu.shape), np.float32)
    if labels.opacities is not None:
        targets[Layer.OPACITY] = volume.share_of(labels.opacities > 0)
        typed = targets[Layer.TYPE_WEIGHT] = volume.share_of(np.isin(labels.opacities, list(Opacity)))
        consolidated = volume.share_of(labels.opacities == Opacity.CONSOLIDATION)
        targets[Layer.CONSOLIDATION] = consolidated / np.maximum(typed, 1e-3)
    near_tumours = np.zeros(volume.hu.shape, bool)
    if labels.tumours is not None:
        near_tumours = _around(volume.share_of(labels.tumours) > 0.5, AROUND_MASSES_MM, volume)

    if labels.lungs is None:
        targets[Layer.LUNG], targets[Layer.LUNG_WEIGHT] = model_labelled_lungs(volume, body, targets[Layer.OPACITY])
        targets[Layer.LUNG_WEIGHT] *= ~_perhaps_non_aerated(volume, targets[Layer.LUNG] > 0.5, near_tumours, labels)
    else:
        targets[Layer.LUNG] = np.maximum(volume.share_of(labels.lungs > 0), targets[Layer.OPACITY])
        targets[Layer.LUNG_WEIGHT] = 1
    if labels.effusions is not None:
        fluid = targets[Layer.EFFUSION] = volume.share_of(labels.effusions) * (volume.hu > WALL_ABOVE_HU)
        targets[Layer.LUNG] *= 1 - fluid
        targets[Layer.LUNG_WEIGHT] = np.maximum(targets[Layer.LUNG_WEIGHT], fluid)
    lung = targets[Layer.LUNG] > 0.5
    targets[Layer.EFFUSION_WEIGHT] = np.maximum(_effusion_weight(volume, labels), lung)
    targets[Layer.OPACITY_WEIGHT] = _opacity_weight(volume, lung, near_tumours, targets[Layer.EFFUSION] > 0.5, labels)
    if labels.known in (Known.NODULES, Known.NO_PNEUMONIA) and volume.continuity is Continuity.VOLUME:
        lumps = lumps_in(volume, lung)
        for layer in (Layer.OPACITY, Layer.NODULE, Layer.OPACITY_WEIGHT):
            targets[layer, lumps] = 1
    return targets


def perhaps_a_non_aerated_lobe(volume: WorkingVolume, lung: Mask, labels: Labelled) -> Mask:
    """Wider than `_perhaps_non_aerated`, for the anatomy network, which must never learn that one is not lung."""
    if labels.lungs is not None or labels.opacities is not None or labels.known is not Known.MASS:
        return np.zeros_like(lung)
    if labels.tumours is not None:
        return ~lung & _around(volume.share_of(labels.tumours) > 0.5, BEYOND_A_MASS_MM, volume)
    below, slices = convex_hull(lung), max(1, round(BELOW_AERATED_LUNG_MM / volume.slice_mm))
    for _ in range(slices):
        below[:-1] |= below[1:]
    return ~lung & below


def nodules_in(volume: WorkingVolume, lung: Mask) -> Mask:
    """Whatever is solid and thicker than a vessel, model-labelled."""
    return morphology.opening(lung & (volume.hu > SOLID_ABOVE_HU), THICKEST_VESSEL_MM / PIXEL_MM)


def model_labelled_lungs(volume: WorkingVolume, body: Mask, opaque: NDArray | float = 0) -> tuple[NDArray, NDArray]:
    """Each voxel's share of lung, and the weight that it deserves."""
    share = np.maximum(unsupervised_lungs(volume.hu, body, volume.slice_mm), opaque)
    # The unsupervised method takes a bulla for free gas. Gas with lung above and below it is lung.
    lung = share > 0.5
    bracketed = morphology.bracketed(lung)
    with_gas = unsupervised_lungs(np.maximum(volume.hu, NO_VESSEL_HU + 1), body, volume.slice_mm)
    share = np.where(bracketed, np.maximum(share, with_gas), share)
    lung = share > 0.5
    edge = morphology.dilate(lung, 2.3) & ~morphology.erode(lung, 1.5)
    unsure = edge & (lung | (volume.hu < WALL_ABOVE_HU))
    weight = np.where(unsure, MODEL_LABELLED_EDGE_WEIGHT, 1) * (lung | (with_gas <= 0.5))
    return np.where(edge, share, lung), weight


def _perhaps_non_aerated(volume: WorkingVolume, lung: Mask, near_tumours: Mask, labels: Labelled) -> Mask:
    """Where a diseased chest may have lung that the unsupervised method misses and no mask marks."""
    if labels.opacities is not None or labels.known in (Known.CLEAR, Known.NODULES):
        return np.zeros_like(lung)
    if labels.tumours is not None:
        return ~lung & near_tumours
    if labels.known is Known.NO_PNEUMONIA:
        return ~lung & _around(_dents_on_the_ribs(lung), AROUND_MASSES_MM, volume)
    if labels.known is Known.MASS:
        return ~lung & convex_hull(lung)
    diseased = morphology.opening(spcnn_opacities(volume.hu, lung, PIXEL_MM) > 0, 2 * THICKEST_VESSEL_MM / PIXEL_MM)
    return ~lung & (convex_hull(lung) | _around(diseased, BEYOND_PNEUMONIA_MM, volume))


def _dents_on_the_ribs(lung: Mask) -> Mask:
    """Where a mass on the pleura may lie: with lung below it, unlike the diaphragm, and lateral, unlike the aorta."""
    columns = np.flatnonzero(lung.any((0, 1)))
    if not len(columns):
        return lung
    lateral = np.abs(np.arange(lung.shape[2]) - (columns[0] + columns[-1]) / 2) * PIXEL_MM > MEDIASTINUM_MM
    dents = morphology.closing(lung, WIDEST_PLEURAL_MASS_MM / 2 / PIXEL_MM) & ~lung & lateral
    dents &= morphology.bracketed(lung)
    return morphology.opening(dents, 2 * THICKEST_VESSEL_MM / PIXEL_MM)


def _effusion_weight(volume: WorkingVolume, labels: Labelled) -> float:
    if labels.effusions is not None or labels.known in (Known.CLEAR, Known.NODULES, Known.NO_PNEUMONIA):
        return 1
    if labels.opacities is not None and volume.continuity is Continuity.UNRELATED:
        return 0  # Single slices are chosen for their severity, and some show fluid.
    return PRESUMED_DRY_WEIGHT if labels.lungs is not None or labels.opacities is not None else 0


def _opacity_weight(
    volume: WorkingVolume, lung: Mask, near_tumours: Mask, effusion: Mask, labels: Labelled
) -> NDArray | float:
    if labels.opacities is not None or labels.known is Known.CLEAR:
        return 1
    if labels.known is Known.NODULES:
        return ~_around(nodules_in(volume, lung), AROUND_NODULES_MM, volume)
    if labels.known is Known.NO_PNEUMONIA:
        solid = nodules_in(volume, lung) & ~_around(effusion, PRESSED_WITHIN_MM, volume)
        return NO_PNEUMONIA_WEIGHT * ~(_around(solid, AROUND_NODULES_MM, volume) | near_tumours)
    marked = spcnn_opacities(volume.hu, lung, PIXEL_MM) > 0
    if labels.tumours is not None and labels.known is Known.MASS:
        solid = _around(nodules_in(volume, lung), AROUND_NODULES_MM, volume)
        return MODEL_LABELLED_CLEAR_WEIGHT * ~(solid | near_tumours)
    if labels.lungs is None and labels.known is not Known.MASS:
        return 0  # It may be a pneumonia, whose faint patches SPCNN misses.
    clear_slices = marked.sum((1, 2)) <= MOST_MARKED_ON_A_CLEAR_SLICE * lung.sum((1, 2))
    return MODEL_LABELLED_CLEAR_WEIGHT * (clear_slices[:, None, None] & ~morphology.dilate(marked, 3))


def _around(mask: Mask, distance_mm: float, volume: WorkingVolume) -> Mask:
    reach = round(distance_mm / volume.slice_mm) if volume.continuity is Continuity.VOLUME else 0
    return ndimage.maximum_filter1d(morphology.dilate(mask, distance_mm / PIXEL_MM), 2 * reach + 1, axis=0)

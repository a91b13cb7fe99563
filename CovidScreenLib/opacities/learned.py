"""The segmenter's masks, checked against the body, the air in them and the neighbouring slices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.lungs import morphology
from CovidScreenLib.lungs.airless import TRAPPED_AIR_HU, false_airless_lung
from CovidScreenLib.lungs.pieces import lung_pieces
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.opacities.grazing import THINNEST_BLURRING_MM, grazed_by_pleura
from CovidScreenLib.progress import Progress
from CovidScreenLib.scans.working_grid import PIXEL_MM, WorkingVolume
from CovidScreenLib.vocabulary import Mask

CONTEXT_MM = 12
LEAST_AIRY_SHARE = 0.03
DENSEST_FAT_HU = -35
GRAZED_FALL = 0.35
ACROSS_SLICES_MM = 3.2
SMALLEST_OPACITY_ML = 0.7


@dataclass(frozen=True, eq=False)
class LearnedShares:
    """Probabilities on the working grid."""

    lung: NDArray
    opacity: NDArray
    """Given that the voxel is lung."""
    consolidation: NDArray
    """Given that the voxel is opaque."""


def learned_shares(
    volume: WorkingVolume, body: Mask, model: ModelFile, device: str, warnings: list[str], progress: Progress
) -> LearnedShares:
    from CovidScreenLib.networks.devices import run_on
    from CovidScreenLib.networks.segmenter import segment_slices

    field = (slice(None), *morphology.bounding_box(body, round(CONTEXT_MM / PIXEL_MM))[1:])
    shares = np.zeros((3, *volume.hu.shape), np.float32)
    run_on(
        device, lambda chosen: segment_slices(model, volume.hu[field], shares[:, *field], chosen, progress), warnings
    )
    progress(1, "Checking the masks")
    box = (slice(None), *morphology.bounding_box(shares[0] > 0.5, 4)[1:])
    chance, opacity, _ = shares[:, *box]
    lung = _anchored(chance, volume.hu[box], body[box], volume.slice_mm)
    chance *= morphology.dilate(lung, 1.5)
    if volume.slice_mm >= THINNEST_BLURRING_MM and len(lung) > 1:
        opacity[:] = _consistent_across_slices(opacity, lung, volume.slice_mm)
    return LearnedShares(*shares)


def _anchored(chance: NDArray, hu: NDArray, body: Mask, slice_mm: float) -> Mask:
    candidate = chance > 0.5
    if slice_mm >= THINNEST_BLURRING_MM and len(hu) > 1:
        candidate &= ~false_airless_lung(chance, hu, candidate, slice_mm)
    sections = morphology.regions_in_plane(candidate)
    sizes = np.maximum(morphology.count_by_region(sections, candidate), 1)
    in_body = morphology.count_by_region(sections, candidate & ~body) < sizes / 2
    airless = morphology.count_by_region(sections, candidate & (hu < TRAPPED_AIR_HU)) < LEAST_AIRY_SHARE * sizes
    fat = airless & (morphology.count_by_region(sections, candidate & (hu > DENSEST_FAT_HU)) < sizes / 2)
    return lung_pieces(hu, candidate & (in_body & ~fat)[sections])


def _consistent_across_slices(opacity: NDArray, lung: Mask, slice_mm: float) -> NDArray:
    opacity = opacity * ~grazed_by_pleura(opacity, GRAZED_FALL, lung, slice_mm)
    smooth = opacity.copy()
    neighbour = np.exp(-0.5 * (slice_mm / ACROSS_SLICES_MM) ** 2)
    for own, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
        smooth[own] += np.float32(neighbour / (1 + 2 * neighbour)) * (opacity[other] - opacity[own]) * lung[other]
    opaque = lung & (smooth > 0.5)
    pieces = ndimage.label(opaque)[0]
    specks = morphology.count_by_region(pieces, opaque) * slice_mm * PIXEL_MM**2 < 1000 * SMALLEST_OPACITY_ML
    smooth[opaque] *= ~specks[pieces[opaque]]
    return smooth

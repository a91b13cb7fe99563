"""The segmenter's masks, anchored to the body and to air so that it cannot invent a lung."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.lungs import morphology
from CovidScreenLib.lungs.pieces import lung_pieces
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.opacities.grazing import grazed_by_pleura
from CovidScreenLib.progress import Progress
from CovidScreenLib.scans.working_grid import PIXEL_MM, WorkingVolume
from CovidScreenLib.vocabulary import Mask

CONTEXT_MM = 12
TRAPPED_AIR_HU = -250
LEAST_AIRY_SHARE = 0.03
DENSEST_FAT_HU = -35
GRAZED_FALL = 0.35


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

    box = (slice(None), *morphology.bounding_box(body, round(CONTEXT_MM / PIXEL_MM))[1:])
    hu = volume.hu[box]
    found = run_on(device, lambda chosen: segment_slices(model, hu, chosen, progress), warnings)
    lung = _anchored(found[0] > 0.5, hu, body[box])
    found[0] *= morphology.dilate(lung, 1.5)
    found[1] *= ~grazed_by_pleura(found[1], GRAZED_FALL, lung, volume.slice_mm)
    shares = np.zeros((len(found), *volume.hu.shape), np.float32)
    shares[:, *box] = found
    return LearnedShares(*shares)


def _anchored(candidate: Mask, hu: NDArray, body: Mask) -> Mask:
    sections = morphology.regions_in_plane(candidate)
    in_body = morphology.mean_by_region(sections, body, candidate) > 0.5
    airless = morphology.mean_by_region(sections, hu < TRAPPED_AIR_HU, candidate) < LEAST_AIRY_SHARE
    fat = airless & (morphology.mean_by_region(sections, hu, candidate) < DENSEST_FAT_HU)
    return lung_pieces(hu, (in_body & ~fat)[sections])

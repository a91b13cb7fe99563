"""The segmenter's masks, anchored to the body and to air so that it cannot invent a lung."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.lungs import morphology
from CovidScreenLib.lungs.pieces import AERATED_HU, lung_pieces
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.progress import Progress
from CovidScreenLib.scans.working_grid import PIXEL_MM
from CovidScreenLib.vocabulary import Mask

CONTEXT_MM = 12


@dataclass(frozen=True, eq=False)
class LearnedShares:
    """Probabilities on the working grid."""

    lung: NDArray
    opacity: NDArray
    """Given that the voxel is lung."""
    consolidation: NDArray
    """Given that the voxel is opaque."""


def learned_shares(
    hu: NDArray, body: Mask, model: ModelFile, device: str, warnings: list[str], progress: Progress
) -> LearnedShares:
    from CovidScreenLib.networks.devices import run_on
    from CovidScreenLib.networks.segmenter import segment_slices

    box = (slice(None), *morphology.bounding_box(body, round(CONTEXT_MM / PIXEL_MM))[1:])
    lung, opacity, consolidation = shares = np.zeros((3, *hu.shape), np.float32)
    shares[:, *box] = run_on(device, lambda chosen: segment_slices(model, hu[box], chosen, progress), warnings)
    candidate = lung[box] > 0.5
    lung[box] *= morphology.dilate(lung_pieces(hu[box], candidate & (body[box] | (hu[box] > AERATED_HU))), 1.5)
    return LearnedShares(lung, opacity, consolidation)

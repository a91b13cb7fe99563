"""Whether a 3D-CNN may decide between pneumonia and none, and from which odds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.networks.calibration import Calibration, PlattScaling, log_odds_of_disease
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.evaluation.scores import auc
from CovidScreenLib.training.grader.studies import SIMULATED

FEWEST_PATIENTS = 15
"""With pneumonia and without. With fewer, the standard error of an AUC near 0.9 is over 0.06."""
LEAST_AUC = 0.85
"""Below this, a model of the opacities' size and confidence does about as well."""


def at_operating_point(calibration: Calibration, left_out: Sequence[Entry], logits: NDArray) -> Calibration | None:
    """Shifted so that, at even odds, it finds as many of the left-out pneumonias as the masks alone do.

    None unless the real patients among them show that the network tells pneumonia from none.
    """
    ill = np.array([entry.label != Grade.NOR for entry in left_out])
    real = np.array([entry.source != SIMULATED for entry in left_out])
    patients = np.array([entry.patient for entry in left_out])
    line = calibration.detection or PlattScaling(1 / calibration.temperature)
    log_odds = line.log_odds(log_odds_of_disease(logits))
    if min(len(set(patients[real & side])) for side in (ill, ~ill)) < FEWEST_PATIENTS:
        return None
    if auc(ill[real], log_odds[real]) < LEAST_AUC:
        return None
    missed_by_the_masks = sum(entry.facts["grade"] == Grade.NOR for entry in left_out if entry.label != Grade.NOR)
    # Never stricter than calibration's own even odds, since a wrong NOR is the worse error.
    threshold = min(np.sort(log_odds[ill])[min(missed_by_the_masks, ill.sum() - 1)] - 1e-3, 0)
    return replace(calibration, detection=replace(line, shift=float(line.shift - threshold)))

from pathlib import Path

import numpy as np

from CovidScreenLib.networks.calibration import Calibration
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.grader.operating_point import at_operating_point


def cohort(count, missed, source="real"):
    """The pneumonias' log odds run from -3 up, and the masks miss `missed` of them."""
    grades = ["NOR"] * (count + missed) + ["MiNCP"] * (count - missed)
    labels = ["NOR"] * count + ["MiNCP"] * count
    entries = [Entry(Path(), own, str(n), source, {"grade": grades[n]}) for n, own in enumerate(labels)]
    log_odds = np.concatenate([np.linspace(-9, -2, count), np.arange(count) - 3])
    return entries, np.column_stack([np.zeros(2 * count), log_odds])


def test_the_network_finds_as_many_pneumonias_as_the_masks():
    for missed, found in ((0, 20), (2, 18), (10, 17)):
        entries, logits = cohort(20, missed)
        pneumonia = at_operating_point(Calibration(), entries, logits).probabilities(logits)[:, 1]
        assert (pneumonia[20:] >= 0.5).sum() == found


def test_too_few_real_patients_or_a_poor_network_leave_the_decision_to_the_masks():
    assert at_operating_point(Calibration(), *cohort(14, 0)) is None
    assert at_operating_point(Calibration(), *cohort(20, 0, "simulated")) is None
    entries, logits = cohort(20, 0)
    assert at_operating_point(Calibration(), entries, np.random.default_rng(0).permutation(logits)) is None

import numpy as np
import pytest
from scipy.special import expit

from CovidScreenLib.training.evaluation.calibration import fit_grades, fit_platt, fit_temperature


def test_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    honest = random.dirichlet([1, 1, 1], 4000)
    truth = random.multinomial(1, honest).argmax(1)
    assert fit_temperature(truth, 3 * np.log(honest), 4000).temperature == pytest.approx(3, rel=0.1)


def test_four_patients_cannot_justify_certainty():
    sure = np.log([[0.9999, 0.0001], [0.0001, 0.9999]] * 2)
    assert fit_temperature(np.array([0, 1, 0, 1]), sure, 4).probabilities(sure).max() == pytest.approx(0.9, abs=0.01)


def test_platt_finds_the_true_odds_and_claims_no_certainty_from_a_few():
    random = np.random.default_rng(0)
    evidence = random.normal(2, 3, 5000)
    line = fit_platt(random.random(5000) < expit(0.5 * evidence - 1), evidence)
    assert (line.slope, line.shift) == pytest.approx((0.5, -1), abs=0.08)
    apart = np.repeat([-9.0, 9.0], 3)
    assert fit_platt(apart > 0, apart).probability(9) == pytest.approx(0.8, abs=0.01)
    assert fit_platt(apart < 0, apart) is None


def test_calibration_mends_the_odds_of_disease_apart_from_the_grades():
    random = np.random.default_rng(0)
    truth = np.arange(2000) % 4
    evidence = random.normal(np.where(truth > 0, 1, -1), 1)
    honest = 1 / (1 + np.exp(-2 * evidence - np.log(3)))
    brash = 1 / (1 + np.exp(-6 * evidence))
    grades = np.where(np.arange(1, 4) == np.maximum(truth, 1)[:, None], 0.8, 0.1)
    probabilities = np.column_stack([expit(-6 * evidence), brash[:, None] * grades])
    mended = fit_grades(truth, np.log(probabilities)).probabilities(np.log(probabilities))
    assert np.abs(1 - mended[:, 0] - honest).mean() < 0.02
    assert (mended[:, 1:].max(1) / mended[:, 1:].sum(1)).min() > 0.98

"""Against published worked examples."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from CovidScreenLib.cohort.agreement.comparison import bland_altman, distances, intraclass_correlation, kappa, share

# Shrout and Fleiss, Psychological Bulletin 1979; 86: 420, table 2.
SIX_TARGETS = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
# Bland and Altman, Lancet 1986; i: 307: peak flow by two meters.
LARGE_METER = np.array([494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427])
MINI_METER = np.array([512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451])


def test_cohens_example_of_1968():
    counts = np.array([[88, 14, 18], [10, 40, 10], [2, 6, 12]])
    assert kappa(counts, distances(3, 0)).value == approx(0.492, abs=5e-4)
    assert kappa(counts, np.array([[0, 1, 3], [1, 0, 6], [3, 6, 0]])).value == approx(0.348, abs=5e-4)


def test_with_many_cases_kappas_interval_is_that_of_fleiss_cohen_and_everitt_1969():
    counts = np.array([[106, 10, 4], [22, 28, 10], [2, 12, 6]])
    found = kappa(counts, np.array([[0, 9, 5], [9, 0, 3], [5, 3, 0]]))
    assert found.value == approx(0.507, abs=1e-3)
    assert found.interval == approx(0.507 + np.array([-1.96, 1.96]) * 0.00325**0.5, abs=0.015)  # Their formula.


@pytest.mark.parametrize(("power", "weights"), [(0, None), (1, "linear"), (2, "quadratic")])
def test_kappa_is_scikit_learns_even_where_a_grade_is_absent(power, weights):
    random = np.random.default_rng(power)
    for grades in ([0, 1, 2, 3], [0, 1, 3]):
        first, second = random.choice(grades, (2, 30))
        counts = np.histogram2d(first, second, [range(5)] * 2)[0]
        expected = cohen_kappa_score(first, second, labels=range(4), weights=weights)
        assert kappa(counts, distances(4, power)).value == approx(expected)


def test_full_agreement_on_a_few_cases_is_not_certainty():
    few, many = (kappa(np.eye(4) * cases, distances(4, 2)) for cases in (2, 50))
    assert few.value == many.value == few.interval[1] == 1
    assert few.interval[0] < 0.6 < 0.95 < many.interval[0] < 1


def test_wilsons_intervals_in_newcombe_1998():
    assert share(81, 263, "").interval == approx((0.2553, 0.3662), abs=5e-5)
    assert share(0, 20, "").interval == approx((0, 0.1611), abs=5e-5)


def test_the_icc_of_shrout_and_fleiss():
    found = intraclass_correlation(SIX_TARGETS)
    assert found.value == approx(0.29, abs=5e-3)
    assert found.interval == approx((0.019, 0.76), abs=2e-3)  # As R's psych::ICC gives it.


def test_the_limits_of_bland_and_altman():
    """They give a mean of -2.1 (-22.0 to 17.8), a deviation of 38.8, and about 16.3 as the error of a limit."""
    bias, lower, upper = bland_altman(LARGE_METER - MINI_METER)
    assert (bias.value, *bias.interval) == approx((-2.1, -22.0, 17.8), abs=0.06)
    assert (lower.value, upper.value) == approx((-2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8), abs=0.1)
    assert min(np.ptp(lower.interval), np.ptp(upper.interval)) == approx(2 * 2.12 * 16.3, rel=0.01)


def test_an_outlier_widens_the_interval_of_the_limit_on_its_side():
    differences = np.array([0, 1, -1, 2, -2, 0, 1, -1, 0, 30.0])
    without_each = [np.delete(differences, case) for case in range(10)]
    jackknife = 3 * np.std([rest.mean() + 1.96 * rest.std(ddof=1) for rest in without_each])
    assert np.ptp(bland_altman(differences)[2].interval) == approx(2 * 2.262 * jackknife, rel=1e-3)


def test_small_and_flat_samples_give_a_finite_figure_or_a_reason():
    random = np.random.default_rng(0)
    for _ in range(150):
        ratings = random.integers(random.integers(1, 4), size=(random.integers(6), 2))
        counts, numbers = np.histogram2d(*ratings.T, [range(4)] * 2)[0], 0.1 * ratings
        with np.errstate(all="raise", under="ignore"):
            estimates = [intraclass_correlation(numbers), *bland_altman(numbers[:, 0] - numbers[:, 1])]
            estimates.append(kappa(counts, distances(3, 2)))
        for own in estimates:
            assert (own.interval is None) == bool(own.missing_because)
            assert own.value is None or np.isfinite(own.value)
            assert own.interval is None or own.interval[0] <= own.value <= own.interval[1] > own.interval[0]

"""Two raters on the cases that both have rated: a reader and CovidScreen, or two readers.

Each statistic has its 95% interval, or the reason why the cases give none.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from CovidScreenLib.cohort.agreement.measures import Measure, Scale

LEVEL = 0.95
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
FEWEST_CASES = 3
"""For anything but a share. Two cases give a kappa of 1 or -1 and a spread of one difference, whatever the truth."""
DRAWS = 10_000
"""Enough that chance in the draws is small beside the interval's width."""
PRIOR_CASES = 1
"""Spread over all cells, so that a disagreement that these cases happen to lack is not taken for impossible."""


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    interval: tuple[float, float] | None = None
    missing_because: str | None = None
    """Why there is no value, or no interval."""


TOO_FEW = Estimate(missing_because=f"It needs at least {FEWEST_CASES} cases.")


def share(count: int, total: int, empty_because: str) -> Estimate:
    """With Wilson's interval, which stays wide where all of a few cases agree."""
    if not total:
        return Estimate(missing_because=empty_because)
    low, high = stats.binomtest(int(count), int(total)).proportion_ci(LEVEL, "wilson")
    return Estimate(count / total, (low, high))


def distances(classes: int, power: int) -> NDArray:
    """How much each cell disagrees: `power` is 0 for plain kappa, 1 for linear and 2 for quadratic weights."""
    apart = abs(np.subtract.outer(range(classes), range(classes)))
    return np.where(apart, apart**power, 0)


def kappa(counts: NDArray, disagreement: NDArray) -> Estimate:
    """Cohen's, with the interval of a Bayesian bootstrap.

    The libraries' large-sample interval has no width at full agreement, passes 1 near it, and in cohorts of 20 to 50
    misses the true weighted kappa up to one time in three. Testing/benchmarks/agreement_intervals.py measures both.
    """
    if counts.sum() < FEWEST_CASES:
        return TOO_FEW
    if min(np.count_nonzero(counts.sum(axis)) for axis in (0, 1)) < 2:
        return Estimate(missing_because="One of the two puts every case in one class.")
    value = float(_kappa_of(counts / counts.sum(), disagreement))
    tables = np.random.default_rng(0).dirichlet(counts.ravel() + PRIOR_CASES / counts.size, DRAWS)
    low, high = np.quantile(_kappa_of(tables.reshape(-1, *counts.shape), disagreement), TAILS)
    return Estimate(value, (min(low, value), max(high, value)))


def _kappa_of(shares: NDArray, disagreement: NDArray) -> NDArray:
    by_chance = shares.sum(-1, keepdims=True) * shares.sum(-2, keepdims=True)
    return 1 - (shares * disagreement).sum((-2, -1)) / (by_chance * disagreement).sum((-2, -1))


def intraclass_correlation(ratings: NDArray) -> Estimate:
    """Of `[case, rater]`: absolute agreement of single ratings, ICC(2,1) of Shrout and Fleiss, with their interval."""
    if len(ratings) < FEWEST_CASES:
        return TOO_FEW
    n, k = ratings.shape
    centred = ratings - ratings.mean()
    of_case, of_rater = centred.mean(1, keepdims=True), centred.mean(0, keepdims=True)
    cases = k * (of_case**2).sum() / (n - 1)
    raters = n * (of_rater**2).sum() / (k - 1)
    error = ((centred - of_case - of_rater) ** 2).sum() / ((n - 1) * (k - 1))
    if not np.ptp(ratings, axis=0).all() or np.isclose(cases, 0):
        return Estimate(missing_because="The values do not vary from case to case.")
    value = (cases - error) / (cases + (k - 1) * error + k * (raters - error) / n)
    if np.isclose(error, 0):
        return Estimate(value, missing_because="Every difference is the same, which shows nothing of their spread.")

    from_raters, from_error = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    freedom = (from_raters + from_error) ** 2 / (from_raters**2 / (k - 1) + from_error**2 / ((n - 1) * (k - 1)))
    if freedom < 1:  # Satterthwaite's approximation breaks down, which takes a negative ICC.
        return Estimate(value, missing_because="The two agree too little for the interval's formula to hold.")
    rest = k * raters + (k * n - k - n) * error
    ratios = stats.f.ppf(TAILS[::-1], n - 1, freedom)
    low, high = n * (cases - ratios * error) / (ratios * rest + n * cases)
    return Estimate(value, (low, high))


def bland_altman(differences: NDArray) -> tuple[Estimate, Estimate, Estimate]:
    """The bias, and the lower and upper limit of agreement, with the intervals of Bland and Altman (1999).

    Theirs take the differences for normal, but those of involvement grow with it and have long tails. So a limit gets
    the jackknife's error where that is larger.
    """
    n = len(differences)
    if n < FEWEST_CASES:
        return TOO_FEW, TOO_FEW, TOO_FEW
    bias, spread = differences.mean(), differences.std(ddof=1)
    if np.isclose(spread, 0):
        why = "Every difference is the same, which shows nothing of their spread."
        return Estimate(bias, missing_because=why), Estimate(missing_because=why), Estimate(missing_because=why)

    def around(value: float, standard_error: float) -> Estimate:
        return Estimate(value, stats.t.interval(LEVEL, n - 1, value, standard_error))

    z = stats.norm.ppf(TAILS[1])
    if_normal = spread * np.sqrt(1 / n + z**2 / (2 * (n - 1)))

    def limit(deviations: float) -> Estimate:
        centred = differences - bias
        means_without = bias - centred / (n - 1)
        variances_without = ((n - 1) * spread**2 - centred**2 * n / (n - 1)) / (n - 2)
        limits_without = means_without + deviations * np.sqrt(variances_without.clip(0))
        by_jackknife = np.sqrt(n - 1) * limits_without.std()
        return around(bias + deviations * spread, max(if_normal, by_jackknife))

    return around(bias, spread / np.sqrt(n)), limit(-z), limit(z)


PRODUCT = "CovidScreen"


class Statistic(StrEnum):
    """By its key in agreement.json."""

    AGREEMENT = "agreement"
    WEIGHTED_KAPPA = "weighted_kappa"
    LINEAR_KAPPA = "linear_kappa"
    KAPPA = "kappa"
    SENSITIVITY = "sensitivity"
    SPECIFICITY = "specificity"
    ICC = "icc"
    BIAS = "bias"
    LOWER_LIMIT = "lower_limit"
    UPPER_LIMIT = "upper_limit"


@dataclass(frozen=True)
class Rater:
    name: str
    scale: Scale
    values: Mapping[str, float]
    """By the case's name in the batch."""


@dataclass(frozen=True)
class RaterComparison:
    first: Rater
    second: Rater
    against_product: bool
    """Whether the second is CovidScreen, so that the first is the reference for disease."""

    @property
    def scale(self) -> Scale:
        return self.first.scale

    @cached_property
    def pairs(self) -> dict[str, tuple[float, float]]:
        others = self.second.values
        return {case: (value, others[case]) for case, value in self.first.values.items() if case in others}

    @cached_property
    def ratings(self) -> NDArray:
        """`[case, rater]`."""
        return np.array(list(self.pairs.values()), float).reshape(-1, 2)

    @cached_property
    def confusion(self) -> NDArray:
        """Cases by `[first's class, second's class]`."""
        counts = np.zeros((len(self.scale.classes),) * 2, int)
        np.add.at(counts, tuple(self.ratings.astype(int).T), 1)
        return counts

    @cached_property
    def estimates(self) -> dict[Statistic, Estimate]:
        agreeing = sum(self.scale.agree(*pair) for pair in self.pairs.values())
        agreement = {Statistic.AGREEMENT: share(agreeing, len(self.pairs), "No case has a value from both.")}
        return agreement | (self._of_classes() if self.scale.classes else self._of_numbers())

    def as_json(self) -> dict[str, Any]:
        content: dict[str, Any] = {"measure": self.scale.measure, "cases": len(self.pairs)}
        null_because = {}
        for key, estimate in self.estimates.items():
            interval = estimate.interval and [round(float(end), 4) for end in estimate.interval]
            content |= {key: estimate.value, f"{key}_interval": interval}
            if estimate.missing_because:
                null_because[key if estimate.value is None else f"{key}_interval"] = estimate.missing_because
        if self.scale.classes:
            content |= {"classes": self.scale.classes, "confusion": self.confusion.tolist()}
        else:
            content["agreement_within"] = self.scale.tolerance
        return content | {"null_because": null_because}

    def _of_classes(self) -> dict[Statistic, Estimate]:
        counts = self.confusion
        powers = {Statistic.WEIGHTED_KAPPA: 2, Statistic.LINEAR_KAPPA: 1, Statistic.KAPPA: 0}
        if len(counts) == 2:  # Weights change nothing between two classes.
            powers = {Statistic.KAPPA: 0}
        estimates = {key: kappa(counts, distances(len(counts), power)) for key, power in powers.items()}
        if self.against_product and self.scale.begins_with_no_disease:
            clear, diseased = counts[0], counts[1:].sum(0)
            estimates |= {
                Statistic.SENSITIVITY: share(diseased[1:].sum(), diseased.sum(), "The reader finds no case diseased."),
                Statistic.SPECIFICITY: share(clear[0], clear.sum(), "The reader finds no case clear."),
            }
        return estimates

    def _of_numbers(self) -> dict[Statistic, Estimate]:
        bias, lower, upper = bland_altman(self.ratings[:, 1] - self.ratings[:, 0])
        return {
            Statistic.ICC: intraclass_correlation(self.ratings),
            Statistic.BIAS: bias,
            Statistic.LOWER_LIMIT: lower,
            Statistic.UPPER_LIMIT: upper,
        }


def between(first: Rater, second: Rater) -> RaterComparison | None:
    """None if they gave different things. A grade also says whether there is disease."""
    if {first.scale.measure, second.scale.measure} == {Measure.GRADE, Measure.DISEASE}:
        first, second = _as_disease(first), _as_disease(second)
    return RaterComparison(first, second, against_product=False) if first.scale == second.scale else None


def _as_disease(rater: Rater) -> Rater:
    return Rater(rater.name, Scale(Measure.DISEASE), {case: min(value, 1) for case, value in rater.values.items()})

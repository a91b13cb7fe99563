"""Two raters on the cases that both have rated: a reader and CovidScreen, or two readers."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.cohort.agreement.measures import Measure, Scale
from CovidScreenLib.cohort.agreement.statistics import (
    Estimate,
    bland_altman,
    distances,
    intraclass_correlation,
    kappa,
    share,
)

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

"""Scores as rows, a case each, and their means."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import fmean

from CovidScreenLib.training.segmenter.scoring import Score

LEAST_PERCENT_FOR_DICE = 2
Row = dict[str, object]
COLUMNS = (
    "collection",
    "case",
    "method",
    "lung_dice",
    "opacity_dice",
    "opacity_kept",
    "involvement_error",
    "true_total_percent",
    "total_percent",
    "right_percent",
    "left_percent",
    "grade",
    "seen_in_training",
)


def case_rows(scores: Sequence[Score]) -> list[Row]:
    """A stack of unrelated slices is one row, with the means of its slices."""
    return [_row(group, group[0].case, group) for group in _groups(scores, by_case=True)]


def mean_rows(scores: Sequence[Score]) -> list[Row]:
    """By collection, over unseen cases. Opacity Dice says little of tiny lesions, so its mean leaves them out."""
    labelled = [
        s
        for s in scores
        if not (s.single_slice or s.seen_in_training) and (s.lung_dice, s.opacity_dice) != (None, None)
    ]
    return [
        _row(
            group,
            "mean",
            [s for s in group if not s.true_involvement or round(s.true_involvement[2], 1) >= LEAST_PERCENT_FOR_DICE],
        )
        for group in _groups(labelled, by_case=False)
    ]


def _groups(scores: Sequence[Score], by_case: bool) -> list[list[Score]]:
    def key(score: Score) -> tuple:
        return score.collection, score.case if by_case else "", score.method, score.seen_in_training

    return [list(group) for _, group in groupby(sorted(scores, key=key), key)]


def _row(group: list[Score], case: str, for_dice: list[Score]) -> Row:
    truths = [(score.involvement[2], score.true_involvement[2]) for score in group if score.true_involvement]
    values = (
        group[0].collection,
        case,
        group[0].method.value,
        _mean((score.lung_dice for score in group), 4),
        _mean((score.opacity_dice for score in for_dice), 3),
        _mean((score.opacity_kept for score in group), 3),
        _mean((abs(found - true) for found, true in truths), 2),
        _mean((true for _, true in truths), 2),
        *(_mean((score.involvement[lung] for score in group), 2) for lung in (2, 0, 1)),
        group[0].grade if case != "mean" else None,
        "yes" if group[0].seen_in_training else "no",
    )
    return dict(zip(COLUMNS, values, strict=True))


def _mean(values: Iterable[float | None], digits: int) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), digits) if known else None

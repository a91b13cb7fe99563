"""Scores as rows, a case each, with their means."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean

from CovidScreenLib.export.tables import write_table
from CovidScreenLib.training.segmenter.scoring import Score

LEAST_PERCENT_FOR_DICE = 2
Row = dict[str, object]
COLUMNS = (
    *("collection", "case", "method"),
    *("lung_dice", "opacity_dice", "opacity_kept", "involvement_error"),
    *("true_total_percent", "total_percent", "right_percent", "left_percent"),
    *("grade", "seen_in_training"),
    *("true_grade", "confident_opacities_ml", "effusion_ml", "true_effusion_ml", "tumour_marked"),
    *("pneumonia", "pneumonia_probability", "effusion_dice", "pleural_air_ml", "nodules_mm", "beside_the_lung_ml"),
)


def write_scores(path: Path, scores: Sequence[Score]) -> None:
    write_table(path, COLUMNS, [*case_rows(scores), *mean_rows(scores)])


def case_rows(scores: Sequence[Score]) -> list[Row]:
    """A stack of unrelated slices is one row, with the means of its slices. Hard cases are collections of their own."""
    rows = []
    for group in _groups(scores, lambda s: (s.perturbation or "", s.collection, s.case, s.variant, s.seen_in_training)):
        first = group[0]
        collection = f"simulated: {first.perturbation}" if first.perturbation else first.collection
        case = f"{first.case}: {first.variant}" if first.variant else first.case
        rows.append(_means(group, group) | {"collection": collection, "case": case} | _of_one(first))
    return rows


def mean_rows(scores: Sequence[Score]) -> list[Row]:
    """Over unseen real cases: by collection, and over all that have both masks if those are of several collections."""
    labelled = [
        s
        for s in scores
        if not (s.single_slice or s.seen_in_training or s.perturbation)
        and (s.lung_dice, s.opacity_dice) != (None, None)
    ]
    groups = [(group[0].collection, group) for group in _groups(labelled, lambda s: (s.collection,))]
    with_both = [s for s in labelled if s.true_involvement]
    if len({s.collection for s in with_both}) > 1:
        groups += [("all with both masks", group) for group in _groups(with_both, lambda _: ())]
    return [
        _means(group, list(filter(_is_large_enough_for_dice, group))) | {"collection": name, "case": "mean"}
        for name, group in groups
    ]


def _is_large_enough_for_dice(score: Score) -> bool:
    """Opacity Dice says little of tiny lesions."""
    return not score.true_involvement or round(score.true_involvement[2], 1) >= LEAST_PERCENT_FOR_DICE


def _groups(scores: Sequence[Score], key: Callable[[Score], tuple]) -> list[list[Score]]:
    def with_method(score: Score) -> tuple:
        return *key(score), score.method

    return [list(group) for _, group in groupby(sorted(scores, key=with_method), with_method)]


def _means(group: list[Score], for_dice: list[Score]) -> Row:
    truths = [(score.involvement[2], score.true_involvement[2]) for score in group if score.true_involvement]
    return dict.fromkeys(COLUMNS) | {
        "method": group[0].method.value,
        "lung_dice": _mean((score.lung_dice for score in group), 4),
        "opacity_dice": _mean((score.opacity_dice for score in for_dice), 3),
        "opacity_kept": _mean((score.opacity_kept for score in group), 3),
        "involvement_error": _mean((abs(found - true) for found, true in truths), 2),
        "true_total_percent": _mean((true for _, true in truths), 2),
        "total_percent": _mean((score.involvement[2] for score in group), 2),
        "right_percent": _mean((score.involvement[0] for score in group), 2),
        "left_percent": _mean((score.involvement[1] for score in group), 2),
        "seen_in_training": "yes" if group[0].seen_in_training else "no",
    }


def _of_one(score: Score) -> Row:
    if score.single_slice:
        return {}
    return {
        "grade": score.grade,
        "true_grade": score.true_grade,
        "confident_opacities_ml": " ".join(f"{volume:g}" for volume in score.confident_ml),
        "effusion_ml": score.effusion_ml,
        "true_effusion_ml": _mean([score.true_effusion_ml], 0),
        "tumour_marked": _mean([score.tumour_kept], 2),
        "pneumonia": {True: "yes", False: "no", None: None}[score.pneumonia],
        "pneumonia_probability": _mean([score.pneumonia_probability], 3),
        "effusion_dice": _mean([score.effusion_dice], 2),
        "pleural_air_ml": score.air_ml,
        "nodules_mm": " ".join(f"{diameter:g}" for diameter in score.nodules_mm),
        "beside_the_lung_ml": _mean([score.beside_the_lung_ml], 1),
    }


def _mean(values: Iterable[float | None], digits: int) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), digits) if known else None

"""What one method's scores say of detection and of the hard cases, in sentences."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.training.segmenter.scoring import Score
from CovidScreenLib.training.segmenter.subjects import Hardship

NEAR_POINTS = 8
NEAR_VOLUME_SHARE = 0.3


def summary_of(scores: Sequence[Score]) -> Iterator[str]:
    def of(hardship: Hardship | None) -> list[Score]:
        return [score for score in scores if score.hardship is hardship and not score.single_slice]

    if diseased := [score for score in of(None) if score.diseased and score.grade]:
        found = sum(score.grade != Grade.NOR for score in diseased)
        yield f"diseased chests that were graded: {found} of {len(diseased)} are not NOR"
    for name, hardship in (("as they are", None), ("coarsened", Hardship.COARSENED)):
        if clear := [score for score in of(hardship) if score.healthy]:
            others = [f"{score.case} {score.grade or 'not graded'}" for score in clear if score.grade != Grade.NOR]
            yield "; ".join([f"clear chests, {name}: {len(clear) - len(others)} of {len(clear)} are NOR", *others])
    for hardship in (Hardship.AIRLESS, Hardship.HAZE):
        if cases := of(hardship):
            yield f"simulated {hardship}: {_of_grades(cases)}"
    if effusions := of(Hardship.EFFUSION):
        errors = [abs((s.effusion_ml or 0) / s.true_effusion_ml - 1) for s in effusions if s.true_effusion_ml]
        near, marked = sum(error <= NEAR_VOLUME_SHARE for error in errors), max(max(s.involvement) for s in effusions)
        yield (
            f"simulated effusion: {near} of {len(effusions)} within {NEAR_VOLUME_SHARE:.0%} of the volume; "
            f"up to {marked:.1f}% of a lung is marked as opacity"
        )
    if resliced := of(Hardship.THICKNESS):
        yield f"simulated slice thickness: {_of_thicknesses(resliced)}"


def _of_grades(scores: list[Score]) -> str:
    order: list[str | None] = list(Grade)
    graded = [score for score in scores if score.grade]
    lower = sum(order.index(score.grade) < order.index(score.true_grade) for score in graded)
    near = sum(abs(max(s.involvement) - max(s.true_involvement or ())) <= NEAR_POINTS for s in scores)
    return f"of {len(scores)}, {len(graded)} are graded, {lower} too low; {near} are within {NEAR_POINTS} points"


def _of_thicknesses(scores: list[Score]) -> str:
    chests = [list(same) for _, same in groupby(scores, lambda score: (score.case, score.variant.split(",")[0]))]
    agree = sum(len({score.grade for score in same}) == 1 for same in chests)
    spread = max(max(lung) - min(lung) for same in chests for lung in zip(*(s.involvement for s in same), strict=True))
    return (
        f"{agree} of {len(chests)} chests keep their grade; a lung's involvement differs by up to {spread:.1f} points"
    )

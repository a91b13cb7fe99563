"""Whether fine-tuning helped, by the scores of both models on left-out cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.training.segmenter.scoring import Score

OWN_MASKS_DICE = 0.9995
"""A reference that the first model matches so well is its own drawing, accepted."""


@dataclass(frozen=True)
class Figure:
    name: str
    of: Callable[[Score], float | None]
    digits: int
    noticeable_gain: float
    """Negative if lower is better."""


@dataclass(frozen=True)
class Change:
    figure: Figure
    before: float
    after: float

    @property
    def gain(self) -> float:
        """In noticeable gains."""
        return (self.after - self.before) / self.figure.noticeable_gain

    def __str__(self) -> str:
        digits = self.figure.digits
        return f"{self.figure.name}: {self.before:.{digits}f} before, {self.after:.{digits}f} after."


@dataclass(frozen=True)
class Verdict:
    helped: bool
    sentences: list[str]


def _involvement_error(score: Score) -> float | None:
    return abs(score.involvement[2] - score.true_involvement[2]) if score.true_involvement else None


def _right_grade(score: Score) -> float | None:
    return 100.0 * (score.grade == score.true_grade) if score.grade and score.true_grade else None


# Each margin is 2 to 3 times the most that another seed moved its figure in Testing/benchmarks/fine_tuning.py: 0.001,
# 0.008 and 0.23. No grade moved there, and its margin is one case in twenty. They are no test of significance.
FIGURES = (
    Figure("Lung Dice", lambda score: score.lung_dice, 3, 0.003),
    Figure("Opacity Dice", lambda score: score.opacity_dice if score.diseased or score.single_slice else None, 3, 0.02),
    Figure("Involvement error in points", _involvement_error, 2, -0.5),
    Figure("Percent of grades that are right", _right_grade, 0, 5),
)


def verdict_of(before: Sequence[Score], after: Sequence[Score]) -> Verdict:
    """Both are of the same cases, in the same order."""
    pairs = [pair for pair in zip(before, after, strict=True) if _has_reference(pair[0])]
    telling = [pair for pair in pairs if not _is_own_drawing(pair[0])]
    accepted = [pair for pair in pairs if _is_own_drawing(pair[0])]
    changes = [change for figure in FIGURES if (change := _change(figure, telling))]
    sentences = [f"On {_cases(len(telling))}, each scored by a model that left its patient out:"] if changes else []
    sentences += map(str, changes)
    if accepted:
        kept = sum(first.grade == second.grade for first, second in accepted)
        sentences.append(
            f"Of {_cases(len(accepted))} accepted as the first model drew them, on which nothing can be gained, "
            f"{kept} kept the grade."
        )
    harms = [f"{change.figure.name} got worse" for change in changes if change.gain <= -1]
    if missed := sum(_is_missed(second) and not _is_missed(first) for first, second in pairs):
        harms.append(f"{_cases(missed)} with disease became NOR")
    helped = not harms and any(change.gain >= 1 for change in changes)
    if helped:
        sentences.append("Fine-tuning helped.")
    else:
        reason = "; ".join(harms) or ("no figure gained noticeably" if changes else "no case was corrected")
        sentences.append(f"Fine-tuning did not help: {reason}. Keep the model that you started from.")
    return Verdict(helped, sentences)


def _is_missed(score: Score) -> bool:
    return score.diseased and score.grade == Grade.NOR


def _has_reference(score: Score) -> bool:
    return score.healthy or (score.lung_dice, score.opacity_dice) != (None, None)


def _is_own_drawing(score: Score) -> bool:
    if score.lung_dice is None or score.true_involvement is None:
        return False
    same_opacities = not any(score.involvement) if score.opacity_dice is None else score.opacity_dice > OWN_MASKS_DICE
    return score.lung_dice > OWN_MASKS_DICE and same_opacities


def _change(figure: Figure, pairs: list[tuple[Score, Score]]) -> Change | None:
    values = [(figure.of(first), figure.of(second)) for first, second in pairs]
    known = [(first, second or 0) for first, second in values if first is not None]
    return Change(figure, fmean(own[0] for own in known), fmean(own[1] for own in known)) if known else None


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"

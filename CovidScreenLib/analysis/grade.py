"""From the worse lung's involvement to a grade, and how sure that is."""

from dataclasses import dataclass

from CovidScreenLib.vocabulary import Grade

MILD_UP_TO_PERCENT = 25
MODERATE_UP_TO_PERCENT = 50


@dataclass(frozen=True)
class Accuracy:
    """What validation measured of an opacity method."""

    detection_limit_percent: float
    error_scale: float | None = None
    """An involvement of p percent is in error by up to `error_scale * sqrt(p)` points."""

    def range_of(self, percent: float) -> list[float]:
        error = (self.error_scale or 0) * percent**0.5
        low = 0 if percent <= self.detection_limit_percent else max(0, percent - error)
        return [round(low, 2), round(min(100, percent + error), 2)]


def grade_of(worse_percent: float, detection_limit_percent: float) -> Grade:
    """A boundary value gets the lower grade."""
    if worse_percent <= detection_limit_percent:
        return Grade.NOR
    if worse_percent <= MILD_UP_TO_PERCENT:
        return Grade.MILD
    return Grade.MODERATE if worse_percent <= MODERATE_UP_TO_PERCENT else Grade.SEVERE


def possible_grades(worse_percent: float, accuracy: Accuracy) -> list[Grade]:
    grades = list(Grade)
    low, high = (grade_of(end, accuracy.detection_limit_percent) for end in accuracy.range_of(worse_percent))
    return grades[grades.index(low) : grades.index(high) + 1]


def meaning_of(grade: Grade, detection_limit_percent: float) -> str:
    return {
        Grade.NOR: f"no opacity above the detection limit of {detection_limit_percent:g}%",
        Grade.MILD: f"mild: up to {MILD_UP_TO_PERCENT}% of the worse lung",
        Grade.MODERATE: f"moderate: over {MILD_UP_TO_PERCENT}% and up to {MODERATE_UP_TO_PERCENT}% of the worse lung",
        Grade.SEVERE: f"severe: over {MODERATE_UP_TO_PERCENT}% of the worse lung",
    }[grade]


def disagreement(grade: Grade, probabilities: dict[str, float]) -> str | None:
    """A warning if the 3D-CNN, of four classes or of NOR and NCP, favours another grade than the measured one."""
    favoured = max(probabilities, key=lambda name: probabilities[name])
    if favoured == grade or (favoured == "NCP" and grade != Grade.NOR):
        return None
    return (
        f"The 3D-CNN favours {favoured} ({probabilities[favoured]:.0%}), but the measured grade is {grade}. "
        "Check the overlay."
    )

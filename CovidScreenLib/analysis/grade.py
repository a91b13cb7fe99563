"""From the worse lung's involvement and the opacities' confidence to a grade, and how sure that is."""

from collections.abc import Sequence

from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.segmentation.accuracy import Accuracy, FoundLesion

MILD_UP_TO_PERCENT = 25
MODERATE_UP_TO_PERCENT = 50


def grade_of(worse_percent: float, confident: bool) -> Grade:
    """`confident` is whether the method is sure of any opacity. A boundary value gets the lower grade."""
    if worse_percent <= MILD_UP_TO_PERCENT:
        return Grade.MILD if confident else Grade.NOR
    return Grade.MODERATE if worse_percent <= MODERATE_UP_TO_PERCENT else Grade.SEVERE


def possible_grades(worse_percent: float, confident: bool, any_opacity: bool, accuracy: Accuracy) -> list[Grade]:
    """Every grade that the range reaches. A doubtful opacity, or a share near a detection limit, may be none."""
    low, high = accuracy.range_of(worse_percent)
    lowest = grade_of(low, confident and (accuracy.calibration is not None or low > accuracy.detection_limit_percent))
    highest = grade_of(high, confident or any_opacity)
    grades = list(Grade)
    return grades[grades.index(lowest) : grades.index(highest) + 1]


def meaning_of(grade: Grade, accuracy: Accuracy) -> str:
    return {
        Grade.NOR: _meaning_of_nor(accuracy),
        Grade.MILD: f"mild: up to {MILD_UP_TO_PERCENT}% of the worse lung",
        Grade.MODERATE: f"moderate: over {MILD_UP_TO_PERCENT}% and up to {MODERATE_UP_TO_PERCENT}% of the worse lung",
        Grade.SEVERE: f"severe: over {MODERATE_UP_TO_PERCENT}% of the worse lung",
    }[grade]


def sizes_in_words(lesions: Sequence[FoundLesion]) -> str:
    """The smallest of them and the faintest."""
    smallest = min(lesions, key=lambda own: own["diameter_mm"])
    sizes = [f"{own['diameter_mm']:g} mm at +{own['contrast_hu']:g} HU" for own in (smallest, lesions[0])]
    return " or ".join(dict.fromkeys(sizes))


def disagreement(grade: Grade, probabilities: dict[str, float]) -> str | None:
    """A warning if the 3D-CNN, of four classes or of NOR and NCP, favours another grade than the measured one."""
    favoured = max(probabilities, key=lambda name: probabilities[name])
    if favoured == grade or (favoured == "NCP" and grade != Grade.NOR):
        return None
    return (
        f"The 3D-CNN favours {favoured} ({probabilities[favoured]:.0%}), but the measured grade is {grade}. "
        "Check the overlay."
    )


def _meaning_of_nor(accuracy: Accuracy) -> str:
    if accuracy.calibration is None:
        return f"no opacity above the detection limit of {accuracy.detection_limit_percent:g}%"
    sizes = accuracy.smallest_lesions
    return "no confident opacity" + (f"; ground glass is reliably found from {sizes_in_words(sizes)}" if sizes else "")

"""From the worse lung's involvement and the opacities' confidence to a grade, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from CovidScreenLib.analysis.findings import Lesion
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.segmentation.accuracy import Accuracy, FoundLesion

MILD_UP_TO_PERCENT = 25
MODERATE_UP_TO_PERCENT = 50
"""The bands of MosMed's CT-1 and CT-2, from which the paper takes its grades."""


@dataclass(frozen=True)
class GradeEvidence:
    """Of a whole chest."""

    worse_percent: float
    lesions: list[Lesion]
    confident: bool
    """Whether the method is sure of any opacity."""
    accuracy: Accuracy
    probabilities: dict[str, float] | None
    """The 3D-CNN's."""


@dataclass(frozen=True)
class Verdict:
    grade: Grade | None = None
    not_graded_because: Notice | None = None
    possible_grades: list[Grade] = field(default_factory=list)
    probabilities: dict[str, float] | None = None
    warnings: list[Notice] = field(default_factory=list)


def decide(evidence: GradeEvidence) -> Verdict:
    """The grade, which the checks on the masks may yet withhold."""
    worse, lesions, accuracy = evidence.worse_percent, evidence.lesions, evidence.accuracy
    grade, warnings = grade_of(worse, evidence.confident), []
    possible = possible_grades(worse, evidence.confident, bool(lesions), accuracy)
    if grade is Grade.NOR and lesions:
        warnings.append(_of_doubtful(lesions))
    elif len(possible) > 1:
        sentence = (
            "The worse lung's range, {low:.1f} to {high:.1f}%, spans a grade boundary: the grade could be {grades}."
        )
        low, high = accuracy.range_of(worse)
        warnings.append(Notice("grade_boundary", sentence, low=low, high=high, grades=" or ".join(possible)))
    if evidence.probabilities and (warning := disagreement(grade, evidence.probabilities)):
        warnings.append(warning)
    return Verdict(grade, None, possible, evidence.probabilities, warnings)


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


def disagreement(grade: Grade, probabilities: dict[str, float]) -> Notice | None:
    """A warning if the 3D-CNN, of four classes or of NOR and NCP, favours another grade than the measured one."""
    favoured = max(probabilities, key=lambda name: probabilities[name])
    if favoured == grade or (favoured == "NCP" and grade != Grade.NOR):
        return None
    sentence = (
        "The 3D-CNN favours {favoured} ({probability:.0%}), but the measured grade is {grade}. Check the overlay."
    )
    return Notice("grader_disagrees", sentence, favoured=favoured, probability=probabilities[favoured], grade=grade)


def _of_doubtful(lesions: list[Lesion]) -> Notice:
    sentence = "A doubtful opacity of {volume_ml:g} mL in the {place} is marked. If it is real, the grade is MiNCP."
    if len(lesions) > 1:
        sentence = (
            "{count} doubtful opacities are marked, the largest of {volume_ml:g} mL in the {place}. "
            "If one is real, the grade is MiNCP."
        )
    place = f"{lesions[0]['lobe']} lobe" if lesions[0]["lobe"] else f"{lesions[0]['lung']} lung"
    return Notice("indeterminate_opacity", sentence, count=len(lesions), volume_ml=lesions[0]["volume_ml"], place=place)


def _meaning_of_nor(accuracy: Accuracy) -> str:
    if accuracy.calibration is None:
        return f"no opacity above the detection limit of {accuracy.detection_limit_percent:g}%"
    sizes = accuracy.smallest_lesions
    return "no confident opacity" + (f"; ground glass is reliably found from {sizes_in_words(sizes)}" if sizes else "")

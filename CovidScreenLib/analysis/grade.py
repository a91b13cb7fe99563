"""The 3D-CNN says whether there is pneumonia, and the masks say how much: the grade, and how sure it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

from CovidScreenLib.analysis.findings import Lesion
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade
from CovidScreenLib.segmentation.accuracy import Accuracy, FoundLesion
from CovidScreenLib.segmentation.confidence import CONFIDENT, READERS_CONFIDENCE

MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT = 25, 50
"""The bands of MosMed's CT-1 and CT-2, from which the paper takes its grades."""
EXTENSIVE_PERCENT = 10
"""Of the worse lung. So much opacity is never NOR: haze and scars make less in our chests without pneumonia."""
INDETERMINATE = (0.25, 0.75)
"""The 3D-CNN's probability of pneumonia, at odds of up to three to one either side of its operating point."""
OVERRULED_LEAD = 0.1
"""Where the masks decide against the 3D-CNN, its probability is shown this far on their side of even odds."""
MOST_UNCERTAIN_IN_NOR_PERCENT = 1
"""Where the masks decide: twice the most that is marked in our clear lungs."""
RANGE_IN_DEVIATIONS = NormalDist().inv_cdf(0.95)
"""An involvement's range holds nine errors in ten."""


@dataclass(frozen=True)
class Opinion:
    """The 3D-CNN's."""

    probabilities: dict[str, float]
    decides: bool
    """Whether it was validated for that, and reads the kind of masks that it was validated with."""
    advises: bool = False
    """Whether it would decide, had no reader corrected the result. It may still call the chest indeterminate."""

    @property
    def of_pneumonia(self) -> float:
        return 1 - self.probabilities[Grade.NOR]


@dataclass(frozen=True)
class GradeEvidence:
    """Of a whole chest."""

    worse_percent: float
    lesions: list[Lesion]
    confident: bool
    """Whether any opacity counts as pneumonia."""
    confident_from: float
    accuracy: Accuracy
    opinion: Opinion | None
    opacities_corrected: bool = False


@dataclass(frozen=True)
class Verdict:
    grade: Grade | None = None
    not_graded_because: Notice | None = None
    possible_grades: list[Grade] = field(default_factory=list)
    probabilities: dict[str, float] | None = None
    warnings: list[Notice] = field(default_factory=list)


def confident_from(opinion: Opinion, worse_percent: float, surest: float) -> float:
    """The confidence from which an opacity counts, so that the list of opacities agrees with a deciding 3D-CNN.

    With pneumonia the surest one counts at least. Without, only what a reader draws will.
    """
    if opinion.of_pneumonia >= 0.5 or worse_percent > EXTENSIVE_PERCENT:
        return min(CONFIDENT, surest)
    return READERS_CONFIDENCE


def decide(evidence: GradeEvidence) -> Verdict:
    """The grade, which the checks on the masks may yet withhold."""
    worse, lesions, accuracy, opinion = evidence.worse_percent, evidence.lesions, evidence.accuracy, evidence.opinion
    is_ruled_out = evidence.confident_from == READERS_CONFIDENCE
    grade = grade_of(worse, evidence.confident or (is_ruled_out and worse > EXTENSIVE_PERCENT))
    if grade is Grade.NOR and accuracy.calibration and not is_ruled_out and worse > MOST_UNCERTAIN_IN_NOR_PERCENT:
        sentence = (
            "{percent:.1f}% of a lung is marked, though no opacity is certain. That is too much for a normal chest. "
            "Check the overlay, and correct the masks."
        )
        return Verdict(not_graded_because=Notice("uncertain_opacities", sentence, percent=worse))

    possible = possible_grades(worse, grade is not Grade.NOR, bool(lesions) and not is_ruled_out, accuracy)
    if _is_indeterminate(evidence, grade):
        possible = [Grade.NOR, Grade.MILD]
    probabilities = in_agreement(opinion, grade, worse, accuracy) if opinion else None
    return Verdict(grade, None, possible, probabilities, _warnings(grade, possible, evidence))


def in_agreement(opinion: Opinion, grade: Grade, worse_percent: float, accuracy: Accuracy) -> dict[str, float]:
    """The probability of pneumonia, shared among the grades as the involvement's error falls in their bands."""
    deviation = (accuracy.error_scale or 0) * worse_percent**0.5 / RANGE_IN_DEVIATIONS

    def above(percent: float) -> float:
        return 1 - NormalDist(worse_percent, deviation).cdf(percent) if deviation else float(worse_percent > percent)

    pneumonia = opinion.of_pneumonia
    if grade is Grade.NOR:
        pneumonia = pneumonia if pneumonia < 0.5 else 0.5 - OVERRULED_LEAD
    else:
        pneumonia = max(pneumonia if pneumonia > 0.5 else 0.5 + OVERRULED_LEAD, above(EXTENSIVE_PERCENT))
    if ANY_DISEASE in opinion.probabilities:
        return {Grade.NOR.value: 1 - pneumonia, ANY_DISEASE: pneumonia}
    beyond = [1, pneumonia, *(pneumonia * above(limit) for limit in (MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT)), 0]
    return {own.value: high - low for own, (high, low) in zip(Grade, pairwise(beyond), strict=True)}


def grade_of(worse_percent: float, confident: bool) -> Grade:
    """`confident` is whether any opacity counts as pneumonia. A boundary value gets the lower grade."""
    if worse_percent <= MILD_UP_TO_PERCENT:
        return Grade.MILD if confident else Grade.NOR
    return Grade.MODERATE if worse_percent <= MODERATE_UP_TO_PERCENT else Grade.SEVERE


def possible_grades(worse_percent: float, confident: bool, any_opacity: bool, accuracy: Accuracy) -> list[Grade]:
    """Every grade that the range reaches. An indeterminate opacity, or a share near a detection limit, may be none."""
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
    sizes = [
        f"{own['diameter_mm']:g} mm if {own['contrast_hu']:g} HU denser than lung" for own in (smallest, lesions[0])
    ]
    return ", or ".join(dict.fromkeys(sizes))


def _is_indeterminate(evidence: GradeEvidence, grade: Grade) -> bool:
    """By the 3D-CNN. A NOR also is if that suspects a pneumonia of which nothing is marked."""
    opinion, (low, high) = evidence.opinion, INDETERMINATE
    if opinion is None or evidence.worse_percent > EXTENSIVE_PERCENT:
        return False
    if not (opinion.decides or (opinion.advises and not _is_settled_by_the_reader(evidence, grade))):
        return False
    return opinion.of_pneumonia > low if grade is Grade.NOR else opinion.of_pneumonia < high


def _is_settled_by_the_reader(evidence: GradeEvidence, grade: Grade) -> bool:
    """To take out one opacity does not say that those which are left are no pneumonia."""
    if grade is Grade.NOR:
        return evidence.opacities_corrected and not evidence.lesions
    return evidence.opacities_corrected


def _warnings(grade: Grade, possible: list[Grade], evidence: GradeEvidence) -> list[Notice]:
    if grade is Grade.NOR and evidence.lesions:
        return [_of_opacities_in_nor(evidence.lesions, is_indeterminate=len(possible) > 1)]
    if len(possible) == 1:
        return []
    if _is_indeterminate(evidence, grade):
        sentence = "The chest is indeterminate for pneumonia: the grade could be NOR or MiNCP. Check the overlay."
        return [Notice("indeterminate", sentence)]
    sentence = "The worse lung's range, {low:.1f} to {high:.1f}%, spans a grade boundary: the grade could be {grades}."
    low, high = evidence.accuracy.range_of(evidence.worse_percent)
    return [Notice("grade_boundary", sentence, low=low, high=high, grades=" or ".join(possible))]


def _of_opacities_in_nor(lesions: list[Lesion], is_indeterminate: bool) -> Notice:
    sentence = "An opacity of {volume_ml:g} mL in the {place} is marked. "
    if len(lesions) > 1:
        sentence = "{count} opacities are marked, the largest of {volume_ml:g} mL in the {place}. "
    if is_indeterminate:
        code, sentence = "indeterminate_opacity", sentence + "That is indeterminate: as pneumonia, it would be MiNCP."
    else:
        code, sentence = "other_opacity", sentence + "That does not look like pneumonia."
    place = f"{lesions[0]['lobe']} lobe" if lesions[0]["lobe"] else f"{lesions[0]['lung']} lung"
    return Notice(code, sentence, count=len(lesions), volume_ml=lesions[0]["volume_ml"], place=place)


def _meaning_of_nor(accuracy: Accuracy) -> str:
    if accuracy.calibration is None:
        return f"no opacity above the detection limit of {accuracy.detection_limit_percent:g}%"
    sizes = accuracy.smallest_lesions
    return "no pattern of pneumonia" + (
        f"; ground glass is reliably found from {sizes_in_words(sizes)}" if sizes else ""
    )

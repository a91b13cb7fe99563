"""Which results most need a reader's eye, and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.grade import MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT, RANGE_IN_DEVIATIONS
from CovidScreenLib.analysis.impression import is_indeterminate
from CovidScreenLib.core.vocabulary import Grade

NOT_GRADED = 0.8
"""Such a case has no grade until somebody looks, and its masks are often the cause."""
A_WARNING = 0.1
"""Most warnings are about the scan, and leave the masks right."""
HALF_AT_UNCERTAIN_PERCENT = 3
"""Of the lungs' volume. About there, an error of 5 points in the involvement becomes as likely as not."""
USUAL_LUNG_UNCERTAIN_PERCENT = 4.5
"""The soft rim of a good outline comes to 3 to 5%."""
SPECKS_ML = 20
"""An outline's uncertainty counts against the opacities and this much more, since every chest has specks."""
ERROR_SCALE_IF_UNMEASURED = 1
"""For the user's own masks: 5 points at the first boundary, about as much as two readers differ."""
NOTHING_STANDS_OUT = "Nothing stands out."
LEAST_WORTH_TELLING = 0.15
"""The outline of a clear-cut opacity weighs about 0.1."""


@dataclass(frozen=True)
class Priority:
    score: float
    """0 to 100. A rank, and not a probability."""
    reason: str
    place_lps_mm: list[float] | None
    """Where to look first."""


class Concern(NamedTuple):
    weight: float
    """0 to 1."""
    reason: str
    place_lps_mm: list[float] | None = None


def priority_of(findings: Findings) -> Priority:
    """The concerns add up as independent probabilities do, and the heaviest gives the reason."""
    concerns = list(concerns_of(findings))
    heaviest = max(concerns, key=lambda concern: concern.weight, default=Concern(0, NOTHING_STANDS_OUT))
    score = 100 * (1 - math.prod(1 - concern.weight for concern in concerns))
    if heaviest.weight < LEAST_WORTH_TELLING:
        heaviest = Concern(0, findings.warnings[0] if findings.warnings else NOTHING_STANDS_OUT)
    return Priority(round(score, 1), heaviest.reason, heaviest.place_lps_mm or _most_uncertain_place(findings))


def concerns_of(findings: Findings) -> Iterator[Concern]:
    if findings.not_graded_because:
        yield Concern(NOT_GRADED, f"Not graded. {findings.not_graded_because}")
    if not findings.edited:  # A reader has answered what the networks were unsure of.
        yield from _of_the_networks(findings)
    if findings.grade:
        yield _of_a_boundary(findings)
        yield from _of_any_disease(findings)
    if findings.warnings:
        yield Concern(1 - (1 - A_WARNING) ** len(findings.warnings), findings.warnings[0])


def _of_the_networks(findings: Findings) -> Iterator[Concern]:
    uncertainty, lungs_ml = findings.doubt, findings.lung_volume_ml["total"]
    if not (uncertainty and lungs_ml):
        return
    percent = 100 * uncertainty["opacity_ml"] / lungs_ml
    yield Concern(
        _saturating(percent, HALF_AT_UNCERTAIN_PERCENT),
        f"The network is unsure whether {uncertainty['opacity_ml']:.0f} mL, {percent:.1f}% of the lungs, is opaque.",
    )
    marked_ml = lungs_ml * findings.involvement_percent["total"] / 100
    yield Concern(  # The overlap, by Dice, that the network expects to lose.
        uncertainty["opacity_ml"] / (2 * marked_ml + uncertainty["opacity_ml"] + SPECKS_ML),
        f"The network marks {marked_ml:.0f} mL as opaque, and is unsure of {uncertainty['opacity_ml']:.0f} mL.",
    )
    if uncertainty["lung_ml"] is not None:
        excess = max(0, 100 * uncertainty["lung_ml"] / lungs_ml - USUAL_LUNG_UNCERTAIN_PERCENT)
        yield Concern(
            _saturating(excess, HALF_AT_UNCERTAIN_PERCENT),
            f"The network is unsure whether {uncertainty['lung_ml']:.0f} mL is lung.",
        )


def _of_a_boundary(findings: Findings) -> Concern:
    """The probability of lying on the other side, were the range that of a normal error."""
    worse = max(findings.involvement_percent["right"], findings.involvement_percent["left"])
    boundary = min(MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT, key=lambda boundary: abs(boundary - worse))
    reach = (findings.accuracy["error_scale"] or ERROR_SCALE_IF_UNMEASURED) * math.sqrt(boundary)
    probability = NormalDist().cdf(-RANGE_IN_DEVIATIONS * abs(worse - boundary) / reach)
    return Concern(probability, f"The worse lung's {worse:.1f}% is near the grade boundary at {boundary}%.")


def _of_any_disease(findings: Findings) -> Iterator[Concern]:
    """The boundary between NOR and MiNCP, which single opacities decide."""
    if findings.grade not in (Grade.NOR, Grade.MILD):
        return
    surest = max(findings.lesions, key=lambda lesion: lesion["confidence"] or 0, default=None)
    if surest is None or surest["confidence"] is None:
        if {Grade.NOR, Grade.MILD} <= set(findings.possible_grades):
            yield Concern(0.5, "The involvement is near the detection limit: the grade could be NOR or MiNCP.")
        return
    confidence, place = surest["confidence"], surest["position_lps_mm"]
    words = f"{surest['volume_ml']:g} mL in the {surest['lung']} lung"
    if findings.probabilities and is_indeterminate(findings):
        wrong = findings.probabilities[Grade.NOR]
        yield Concern(min(wrong, 1 - wrong), f"Indeterminate for pneumonia: the surest opacity is of {words}.", place)
    elif findings.grade is Grade.NOR:
        yield Concern(confidence, f"NOR, but an opacity of {words} is marked.", place)
    else:
        yield Concern(1 - confidence, f"No opacity is certain: the surest is of {words}.", place)


def _most_uncertain_place(findings: Findings) -> list[float] | None:
    """Without the networks' uncertainty, the largest opacity."""
    if findings.doubt and findings.doubt["position_lps_mm"] and not findings.edited:
        return findings.doubt["position_lps_mm"]
    largest = max(findings.lesions, key=lambda lesion: lesion["volume_ml"], default=None)
    return largest["position_lps_mm"] if largest else None


def _saturating(amount: float, half_at: float) -> float:
    return amount / (amount + half_at)

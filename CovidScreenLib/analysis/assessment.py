"""The reader's last word on a result: their grade, comment and category, with who gave them and when."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeVar

from CovidScreenLib.analysis.findings import Findings, LobeFindings
from CovidScreenLib.core.notices import Refusal, choice_among
from CovidScreenLib.core.vocabulary import Grade, grade_named, lobe_score

Assessed = TypeVar("Assessed", bound=Findings)
CO_RADS = {
    0: "not interpretable",
    1: "very low suspicion",
    2: "low suspicion",
    3: "equivocal",
    4: "high suspicion",
    5: "very high suspicion",
    6: "proven by RT-PCR",
}
"""Prokop et al., Radiology 2020."""
OVERRULED = ("grade", "not_graded_because", "grade_meaning", "possible_grades", "probabilities", "lobes")


class RsnaCategory(StrEnum):
    """Simpson et al., Radiology: Cardiothoracic Imaging 2020."""

    TYPICAL = "typical"
    INDETERMINATE = "indeterminate"
    ATYPICAL = "atypical"
    NEGATIVE = "negative"


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass(frozen=True)
class Assessment:
    """With only `reader`, it says that they have read the result and leave it as it is."""

    reader: str
    time: str = field(default_factory=_now)
    grade: Grade | None = None
    reason: str = ""
    """For the grade."""
    comment: str = ""
    co_rads: int | None = None
    rsna: RsnaCategory | None = None

    def __post_init__(self) -> None:
        """Takes a grade or a category by any of its usual names."""
        if not self.reader.strip():
            raise Refusal("no_reader", "An assessment needs the reader's name.")
        if self.grade is not None:
            object.__setattr__(self, "grade", choice_among(Grade, grade_named(str(self.grade)) or self.grade, "grade"))
            if not self.reason.strip():
                raise Refusal("no_reason", "A reader's grade needs a reason.")
        if self.rsna is not None:
            object.__setattr__(self, "rsna", choice_among(RsnaCategory, self.rsna, "RSNA category"))
        if self.co_rads is not None:
            object.__setattr__(self, "co_rads", choice_among(CO_RADS, self.co_rads, "CO-RADS category"))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Assessment | None":
        return cls(**stored) if stored else None


def assessed(findings: Assessed, assessment: Assessment | None) -> Assessed:
    """With this assessment in place of any earlier one. None gives back CovidScreen's own word."""
    if ours := findings.overruled:
        findings = replace(findings, **ours, overruled=None)
        grades = [Grade(name) for name in findings.possible_grades]
        findings = replace(findings, grade=findings.grade and Grade(findings.grade), possible_grades=grades)
    findings = replace(findings, assessment=assessment.as_json() if assessment else None)
    if assessment is None or assessment.grade is None:
        return findings
    grade = assessment.grade
    return replace(
        findings,
        overruled={name: getattr(findings, name) for name in OVERRULED},
        grade=grade,
        not_graded_because=None,
        grade_meaning=findings.grade_meaning if grade is findings.grade else "the reader's grade",
        possible_grades=[grade],
        probabilities=findings.probabilities if grade is findings.grade else None,
        lobes=findings.lobes and _scored_as(findings.lobes, grade, findings.grade),
    )


def _scored_as(lobes: LobeFindings, grade: Grade, ours: Grade | None) -> LobeFindings:
    """The score follows the reader on whether what is marked is pneumonia. One that was withheld stays so."""
    if (grade is Grade.NOR) == (ours is Grade.NOR):
        return lobes
    rows = [
        row | {"score": 0 if grade is Grade.NOR else lobe_score(row["involvement_percent"])} for row in lobes["by_lobe"]
    ]
    score = None if lobes["severity_score"] is None else sum(row["score"] for row in rows)
    return lobes | {"by_lobe": rows, "severity_score": score, "severity_score_range": None}

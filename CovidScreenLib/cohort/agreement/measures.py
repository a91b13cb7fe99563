"""What a reader may give of a case, and CovidScreen's own value of it."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.grades import EXPECTED, grade_named
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import NO_VALUE
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.networks.grader.trained import CLASSES

HIGHEST_SCORE = 25
AGREEING_SHARE_OF_SCALE = 0.1
"""Two numbers agree within this. Readers judge involvement in steps of 5 or 10%, so less would count their rounding."""


class Measure(StrEnum):
    GRADE = "grade"
    DISEASE = "disease"
    SCORE = "score"
    PERCENT = "percent"
    WORSE_PERCENT = "worse-percent"
    RIGHT_PERCENT = "right-percent"
    LEFT_PERCENT = "left-percent"

    @property
    def words(self) -> str:
        return {
            Measure.GRADE: "grade",
            Measure.DISEASE: "disease or none",
            Measure.SCORE: f"{HIGHEST_SCORE}-point severity score",
            Measure.PERCENT: "percent of both lungs",
            Measure.WORSE_PERCENT: "percent of the worse lung",
            Measure.RIGHT_PERCENT: "percent of the right lung",
            Measure.LEFT_PERCENT: "percent of the left lung",
        }[self]

    @property
    def classes(self) -> list[str]:
        """In order, and a value is a place among them. Empty for a number."""
        return {Measure.GRADE: CLASSES[4], Measure.DISEASE: CLASSES[2]}.get(self, [])

    @property
    def highest(self) -> int:
        if self.classes:
            return len(self.classes) - 1
        return HIGHEST_SCORE if self is Measure.SCORE else 100

    @property
    def tolerance(self) -> float:
        return 0 if self.classes else AGREEING_SHARE_OF_SCALE * self.highest

    def agree(self, first: float, second: float) -> bool:
        return round(abs(first - second), 6) <= self.tolerance

    def cell(self, value: float) -> str | float:
        return self.classes[int(value)] if self.classes else value

    def text(self, value: float) -> str:
        if self.classes:
            return self.classes[int(value)]
        return f"{round(value, 1):g}" + (f"/{HIGHEST_SCORE}" if self is Measure.SCORE else "%")

    def value_in(self, findings: Findings) -> float | None:
        """None for a case with no grade, whose percents may be of part of a chest, and for a score that it lacks."""
        if findings.grade is None:
            return None
        if self.classes:
            return min(CLASSES[4].index(findings.grade), self.highest)
        if self is Measure.SCORE:
            return findings.lobes["severity_score"] if findings.lobes else None
        percent = findings.involvement_percent
        return {
            Measure.PERCENT: percent["total"],
            Measure.WORSE_PERCENT: max(percent["right"], percent["left"]),
            Measure.RIGHT_PERCENT: percent["right"],
            Measure.LEFT_PERCENT: percent["left"],
        }[self]


_NUMBER = re.compile(rf"'?([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d\d?)?)\s*(%|/\s*{HIGHEST_SCORE})?")
NONE = "none"
"""A reader means no disease by it, and Python no value."""


@dataclass(frozen=True)
class Number:
    value: float
    unit: Measure | None
    """PERCENT for `12%`, and SCORE for `12/25`."""


def is_blank(cell: str) -> bool:
    return cell.casefold() in NO_VALUE and cell.casefold() != NONE


def number_in(cell: str) -> Number | None:
    """A comma is a decimal one, since no reading reaches a thousand."""
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))):
        return None
    unit = None if not match[2] else Measure.PERCENT if match[2] == "%" else Measure.SCORE
    return Number(float(match[1].replace(",", ".")), unit)


def reading_in(cell: str, measure: Measure) -> float | None:
    """None if the cell gives none. Refused if it casts doubt on the rest of its column."""
    if cell.casefold() == NONE:
        raise Refusal(f"'{cell}' may mean no disease or no reading. Write NOR or 0, or leave the cell empty.")
    number = number_in(cell)
    if measure.classes:
        return _class_in(cell, number, measure)
    if number is None:
        return 0 if grade_named(cell) == Grade.NOR else None
    unit = Measure.SCORE if measure is Measure.SCORE else Measure.PERCENT
    if number.unit not in (None, unit) or not 0 <= number.value <= measure.highest:
        raise Refusal(f"'{cell}' is not a {measure.words}, from 0 to {measure.highest}. Correct it, or empty the cell.")
    return number.value


def _class_in(cell: str, number: Number | None, measure: Measure) -> int | None:
    grade = grade_named(cell)
    if grade is None and number:
        raise Refusal(f"'{cell}' is not a grade. Use {EXPECTED}.")
    if grade and measure is Measure.DISEASE:
        return int(grade != Grade.NOR)
    return measure.classes.index(grade) if grade in measure.classes else None

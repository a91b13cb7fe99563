"""What a reader may give of a case, the scale on which they give it, and CovidScreen's own value on that scale."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.measurements import LOBES, Part
from CovidScreenLib.cohort.agreement.table import (
    HIGHEST_LOBE_SCORE,
    HIGHEST_SCORE,
    NONE,
    Band,
    Number,
    Suffix,
    adjoining,
    band_in,
    number_in,
)
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import ANY_DISEASE, KNOWN_GRADES, Grade, grade_named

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
    RUL_SCORE = "rul-score"
    RML_SCORE = "rml-score"
    RLL_SCORE = "rll-score"
    LUL_SCORE = "lul-score"
    LLL_SCORE = "lll-score"

    @property
    def lobe(self) -> Part | None:
        return next((lobe for lobe in LOBES if self.name == f"{lobe.short}_SCORE"), None)

    @property
    def is_percent(self) -> bool:
        return self.name.endswith("PERCENT")

    @property
    def words(self) -> str:
        if self.lobe:
            return f"score of the {self.lobe} lobe"
        return {
            Measure.GRADE: "grade",
            Measure.DISEASE: "disease or none",
            Measure.SCORE: f"{HIGHEST_SCORE}-point severity score",
            Measure.PERCENT: "percent of both lungs",
            Measure.WORSE_PERCENT: "percent of the worse lung",
            Measure.RIGHT_PERCENT: "percent of the right lung",
            Measure.LEFT_PERCENT: "percent of the left lung",
        }[self]


@dataclass(frozen=True)
class Scale:
    """On a scale with classes, a value is a place among them."""

    measure: Measure
    edges: tuple[float, ...] = ()
    """Where percents are given in bands: the top of each but the last. A top of 0 is a class for no disease."""

    @classmethod
    def of_bands(cls, measure: Measure, bands: Collection[Band], with_zero: bool) -> "Scale | None":
        """None if the bands overlap. A gap between them is a band that no case was given."""
        meant = adjoining(bands).values()
        ends = sorted({0, 100, *(band.low for band in meant), *(band.high for band in meant)})
        if len(ends) < 3 or not {(band.low, band.high) for band in meant} <= set(pairwise(ends)):
            return None
        return cls(measure, tuple(ends[0 if with_zero else 1 : -1]))

    @property
    def classes(self) -> list[str]:
        """In order. Empty for a number."""
        if self.edges:
            first, last = f"up to {self.edges[0]:g}%" if self.edges[0] else "0%", f"over {self.edges[-1]:g}%"
            return [first, *(f"{low:g} to {high:g}%" for low, high in pairwise(self.edges)), last]
        if self.measure.lobe:
            return [str(points) for points in range(HIGHEST_LOBE_SCORE + 1)]
        grades = [grade.value for grade in Grade]
        return {Measure.GRADE: grades, Measure.DISEASE: [Grade.NOR.value, ANY_DISEASE]}.get(self.measure, [])

    @property
    def begins_with_no_disease(self) -> bool:
        return not (self.edges and self.edges[0])

    @property
    def words(self) -> str:
        return self.measure.words + ", in bands" * bool(self.edges)

    @property
    def highest(self) -> int:
        if self.classes:
            return len(self.classes) - 1
        return HIGHEST_SCORE if self.measure is Measure.SCORE else 100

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
        return f"{round(value, 1):g}" + (f"/{HIGHEST_SCORE}" if self.measure is Measure.SCORE else "%")

    def value_in(self, findings: Findings) -> float | None:
        """None for a case with no grade, whose percents may be of part of a chest, and for a score that it lacks."""
        if findings.grade is None:
            return None
        if self.measure.is_percent:
            percent = _percent_in(findings, self.measure)
            # A reader's 0 says that there is no pneumonia, which is what NOR says, whatever else is marked.
            is_clear = findings.grade is Grade.NOR and self.begins_with_no_disease
            return bisect_left(self.edges, 0 if is_clear else percent) if self.edges else percent
        if self.measure in (Measure.GRADE, Measure.DISEASE):
            return min(list(Grade).index(findings.grade), self.highest)
        if not findings.lobes or self.measure is Measure.SCORE:
            return findings.lobes["severity_score"] if findings.lobes else None
        return next((row["score"] for row in findings.lobes["by_lobe"] if row["lobe"] == self.measure.lobe), None)

    def reading_in(self, cell: str) -> float | None:
        """None if the cell gives none. Refused if it casts doubt on the rest of its column."""
        if cell.casefold() == NONE:
            sentence = "'{cell}' may mean no disease or no reading. Write NOR or 0, or leave the cell empty."
            raise Refusal("reading_is_none", sentence, cell=cell)
        number = number_in(cell)
        if self.measure in (Measure.GRADE, Measure.DISEASE):
            return self._grade_in(cell, number)
        if self.edges and (band := band_in(cell)):
            return bisect_left(self.edges, (band.low + band.high) / 2)
        if number is None:
            return 0 if grade_named(cell) == Grade.NOR else None
        self._require_on_scale(cell, number)
        return bisect_left(self.edges, number.value) if self.edges else number.value

    def _require_on_scale(self, cell: str, number: Number) -> None:
        suffix = Suffix.PERCENT if self.measure.is_percent else Suffix.OF_5 if self.measure.lobe else Suffix.OF_25
        highest = 100 if self.measure.is_percent else self.highest
        is_between_classes = self.measure.lobe and not number.value.is_integer()
        if number.suffix not in (None, suffix) or not 0 <= number.value <= highest or is_between_classes:
            sentence = "'{cell}' is not a {measure}, from 0 to {highest}. Correct it, or empty the cell."
            raise Refusal("reading_off_scale", sentence, cell=cell, measure=self.measure.words, highest=highest)

    def _grade_in(self, cell: str, number: Number | None) -> int | None:
        grade = grade_named(cell)
        if grade is None and number:
            raise Refusal("reading_not_a_grade", "'{cell}' is not a grade. Use {known}.", cell=cell, known=KNOWN_GRADES)
        if grade and self.measure is Measure.DISEASE:
            return int(grade != Grade.NOR)
        return self.classes.index(grade) if grade in self.classes else None


def _percent_in(findings: Findings, measure: Measure) -> float:
    percent = findings.involvement_percent
    return {
        Measure.PERCENT: percent["total"],
        Measure.WORSE_PERCENT: max(percent["right"], percent["left"]),
        Measure.RIGHT_PERCENT: percent["right"],
        Measure.LEFT_PERCENT: percent["left"],
    }[measure]

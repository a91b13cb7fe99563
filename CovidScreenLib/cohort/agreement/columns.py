"""What each column of a table holds: by the user's word, else by its cells and its heading."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from CovidScreenLib.cohort.agreement.measures import HIGHEST_SCORE, NONE, Measure, Number, is_blank, number_in
from CovidScreenLib.cohort.agreement.table import CASE_HEADINGS, Column, Table
from CovidScreenLib.cohort.table.rows import is_our_column
from CovidScreenLib.core.grades import NUMBERS_READ_AS, grade_named
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import plain_heading
from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade

CASE, IGNORE = "case", "ignore"
KINDS = (*Measure, CASE, IGNORE)
HIGHEST_GRADE_NUMBER = 4

_REMARKS = {"comment", "comments", "note", "notes", "remark", "remarks"}
_ROW_NUMBERS = ("", "no", "nr", "n", "number", "index", "row", "unnamed0")
_CLINICAL = {"age", "sex", "gender", "weight", "height", "bmi", "spo", "sao", "fio", "crp", "rads", "corads", "news"}
_OTHER_NUMBERS = {"date", "year", "years", "day", "days", "id", "mrn", "accession", "ml", "mm"}
_PARTS = {"lobe", "upper", "middle", "lower", "rul", "rml", "rll", "lul", "lll", "ggo", "glass", "consolidation"}
_MEANS = {"mean", "average", "avg"}
_MEASURE_WORDS = {
    Measure.GRADE: {"grade", "grades", "category", "class"},
    Measure.SCORE: {"score", "scores", "ctss", "css", "ss", "points"},
    Measure.PERCENT: {"%", "percent", "percents", "percentage", "pct"},
}
_LUNG_WORDS = {
    Measure.WORSE_PERCENT: {"worse", "worst"},
    Measure.RIGHT_PERCENT: {"right"},
    Measure.LEFT_PERCENT: {"left"},
    Measure.PERCENT: {"total", "both", "whole", "overall"},
}


class Unclear(Exception):
    """The column's numbers could be more than one thing."""


@dataclass
class Columns:
    readers: list[tuple[Column, Measure]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The columns that are not used, and what is assumed of those that are."""


def sort_columns(table: Table, told: Mapping[str, str]) -> Columns:
    """`told` gives a kind by heading."""
    kinds, found, unclear = _kinds_by_heading(table, told), Columns(), []
    is_cohort_table = {"status", "total_percent"} <= {column.heading for column in table.others}
    ours = [column for column in table.others if is_cohort_table and is_our_column(column.heading)]
    if ours:
        found.notes.append("The columns that come from cohort.csv are not used.")
    for column in table.others:
        kind = kinds.get(column.heading)
        if kind == IGNORE or (kind is None and column in ours):
            continue
        if kind:
            found.readers.append((column, Measure(kind)))
        elif reason := _why_no_reader(column):
            name = f"'{column.heading}'" if column.heading else column.place
            found.notes.append(f"Column {name} is not used: {reason}.")
        else:
            try:
                measure = _measure_of(column)
            except Unclear as doubt:
                unclear.append(f"Column '{column.heading}' {doubt}.")
            else:
                found.readers.append((column, measure))
                found.notes += _assumptions(column, measure)
    _require_clarity(table, found, unclear)
    return found


def _require_clarity(table: Table, found: Columns, unclear: list[str]) -> None:
    way_out = f'Say what a column holds with --column "HEADING=KIND", where KIND is one of {", ".join(KINDS)}.'
    if unclear:
        raise Refusal(" ".join([f"{table.path} is ambiguous.", *unclear, way_out]))
    if not found.readers:
        raise Refusal(" ".join([f"{table.path} has no column of grades, percents or scores.", *found.notes, way_out]))
    heading, times = Counter(column.heading for column, _ in found.readers).most_common(1)[0]
    if times > 1:
        raise Refusal(f"{table.path} has two columns '{heading}'. Give each reader's column a heading of its own.")


def _kinds_by_heading(table: Table, told: Mapping[str, str]) -> dict[str, str]:
    headings = list(dict.fromkeys(column.heading for column in table.others if column.heading))
    kinds = {}
    for name, kind in told.items():
        if kind not in KINDS:
            raise Refusal(f"'{kind}' is not a kind of column. Use one of {', '.join(KINDS)}.")
        if kind != CASE:
            alike = [name] if name in headings else [own for own in headings if own.casefold() == name.casefold()]
            if len(alike) != 1:
                raise Refusal(f"{table.path} has no column '{name}'. Beside the cases it has: {', '.join(headings)}.")
            kinds[alike[0]] = kind
    return kinds


def _why_no_reader(column: Column) -> str | None:
    words, numbers, grades = _words_of(column), _numbers_of(column), _grades_of(column)
    filled = sum(not is_blank(cell) and cell.casefold() != NONE for cell in column.cells.values())
    if not column.heading:
        return "it has no heading"
    if not filled:
        return "it is empty"
    if words & _REMARKS:
        return "it holds comments"
    if len(numbers) + len(grades) < filled / 2:
        return "most of its cells are not a grade or a number"
    if words & _PARTS:
        return "it is of one lobe or one type of opacity"
    if words & _CLINICAL:
        return "it is not of the extent of disease"
    if grades or _hint_of(column):
        return None
    is_label = plain_heading(column.heading) in (*CASE_HEADINGS, *_ROW_NUMBERS) or words & _OTHER_NUMBERS
    if is_label or all(number.value > Measure.PERCENT.highest for number in numbers):
        return "its numbers do not seem to be a reader's"
    return None


def _measure_of(column: Column) -> Measure:
    numbers, grades = _numbers_of(column), _grades_of(column)
    if len(grades) > len(numbers):
        measure = Measure.GRADE
    else:
        measure = _measure_of_numbers(column, numbers, among_grades=bool(set(grades) - {Grade.NOR}))
    lungs = [own for own, words in _LUNG_WORDS.items() if words & _words_of(column)]
    if measure is Measure.PERCENT and len(lungs) > 1:
        raise Unclear("does not say plainly which lung its percents are of")
    if measure is Measure.PERCENT:
        return lungs[0] if lungs else measure
    if lungs in ([Measure.RIGHT_PERCENT], [Measure.LEFT_PERCENT]):
        raise Unclear("seems to be of one lung, but a grade or a score is of the chest")
    named = {grade_named(cell) for cell in column.cells.values()} - {None, Grade.NOR}
    return Measure.DISEASE if measure is Measure.GRADE and named == {ANY_DISEASE} else measure


def _measure_of_numbers(column: Column, numbers: list[Number], among_grades: bool) -> Measure:
    bare = [number.value for number in numbers if number.unit is None]
    unit = next((number.unit for number in numbers if number.unit), None)
    said = unit or _hint_of(column)
    are_whole = all(value.is_integer() for value in bare)
    if not are_whole and max(bare) <= 1:
        raise Unclear("has numbers up to 1, which could be percents or fractions (write a fraction of 0.35 as 35%)")
    may_be_grades = not unit and are_whole and max(bare) <= HIGHEST_GRADE_NUMBER
    if may_be_grades and said is Measure.SCORE:
        raise Unclear(f"has only 0 to 4, which could be CT-0 to CT-4 or {HIGHEST_SCORE}-point scores")
    if said:
        return said
    if among_grades:
        return Measure.GRADE
    if may_be_grades:
        raise Unclear("has only 0 to 4, which could be CT-0 to CT-4, severity scores or percents")
    may_be_scores = all((2 * value).is_integer() for value in bare) or _words_of(column) & _MEANS
    if max(bare) <= HIGHEST_SCORE and may_be_scores:
        raise Unclear(f"has numbers up to {HIGHEST_SCORE}, which could be severity scores or percents")
    return Measure.PERCENT


def _assumptions(column: Column, measure: Measure) -> list[str]:
    if measure is Measure.GRADE and _numbers_of(column):
        return [f"The numbers in column '{column.heading}' are read as CT-0 to CT-4: {NUMBERS_READ_AS}."]
    if measure is Measure.SCORE and str(HIGHEST_SCORE) not in column.heading:
        return [f"Column '{column.heading}' is read as the {measure.words}. A score out of 20 or 40 is not comparable."]
    if measure is Measure.PERCENT and not _words_of(column) & _LUNG_WORDS[measure]:
        return [
            f"Column '{column.heading}' is read as the percent of both lungs together. "
            f'If it is of the worse lung, give --column "{column.heading}={Measure.WORSE_PERCENT}".'
        ]
    return []


def _hint_of(column: Column) -> Measure | None:
    hints = [measure for measure, words in _MEASURE_WORDS.items() if words & _words_of(column)]
    return hints[0] if len(hints) == 1 else None


def _words_of(column: Column) -> set[str]:
    """Of its heading, where `worseLung_2` is `worse` and `lung`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", column.heading)
    return set(re.findall(r"[^\W\d_]+|%", parted.casefold()))


def _numbers_of(column: Column) -> list[Number]:
    return [number for cell in column.cells.values() if (number := number_in(cell))]


def _grades_of(column: Column) -> list[str]:
    """Those that are spelt out."""
    return [grade for cell in column.cells.values() if not number_in(cell) and (grade := grade_named(cell))]

"""What each column of a table holds: by the user's word, else by its cells and its heading."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from CovidScreenLib.cohort.agreement.measures import Measure, Scale
from CovidScreenLib.cohort.agreement.table import (
    CASE_HEADINGS,
    HIGHEST_LOBE_SCORE,
    HIGHEST_SCORE,
    NONE,
    Band,
    Number,
    ReadingsColumn,
    Suffix,
    Table,
    band_in,
    is_blank,
    number_in,
)
from CovidScreenLib.cohort.table.columns import COLUMNS
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import plain_heading, plain_name
from CovidScreenLib.core.vocabulary import ANY_DISEASE, NUMBERS_READ_AS, Grade, grade_named

CASE, READER, IGNORE = "case", "reader", "ignore"
KINDS = (*Measure, CASE, READER, IGNORE)
WAY_OUT = f'Say what a column holds with --column "HEADING=KIND", where KIND is one of {", ".join(KINDS)}.'
HIGHEST_GRADE_NUMBER = 4
"""MosMed's CT-4."""

_REMARKS = {"comment", "comments", "note", "notes", "remark", "remarks"}
_ROW_NUMBERS = ("", "no", "nr", "n", "number", "index", "row", "unnamed0")
_CLINICAL = {"age", "sex", "gender", "weight", "height", "bmi", "spo", "sao", "fio", "crp", "rads", "corads", "news"}
_OTHER_NUMBERS = {"date", "year", "years", "day", "days", "id", "mrn", "accession", "ml", "mm"}
_PARTS = {"lobe", "upper", "middle", "lower", "rul", "rml", "rll", "lul", "lll"}
_TYPES = {"ggo", "glass", "consolidation"}
_READERS = {"reader", "rater", "observer", "radiologist", "reviewer"}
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
    readers: list[tuple[ReadingsColumn, Scale]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The columns that are not used, and what is assumed of those that are."""


def sort_columns(table: Table, told: Mapping[str, str]) -> Columns:
    """`told` gives a kind by heading."""
    kinds, found, unclear = _kinds_by_heading(table, told), Columns(), []
    measures: list[tuple[ReadingsColumn, Measure]] = []
    names = _column_of_readers(table, kinds)
    is_cohort_table = {"status", "total_percent"} <= {column.heading for column in table.others}
    ours = [column for column in table.others if is_cohort_table and column.heading in COLUMNS]
    if ours:
        found.notes.append("The columns that come from cohort.csv are not used.")
    for column in table.others:
        kind = kinds.get(column.heading)
        if kind == IGNORE or column is names or (kind is None and column in ours):
            continue
        if kind:
            measures.append((column, Measure(kind)))
        elif reason := _why_no_reader(column):
            name = f"'{column.heading}'" if column.heading else column.place
            found.notes.append(f"Column {name} is not used: {reason}.")
        else:
            try:
                measure = _measure_of(column)
            except Unclear as doubt:
                unclear.append(f"Column '{column.heading}' {doubt}.")
            else:
                measures.append((column, measure))
                found.notes += _assumptions(column, measure)
    found.readers = [(column, _scale_of(column, measure, measures, table)) for column, measure in measures]
    _require_clarity(table, found, unclear)
    return replace(found, readers=_by_reader(found.readers, names, table)) if names else found


def _column_of_readers(table: Table, kinds: Mapping[str, str]) -> ReadingsColumn | None:
    """The one that names the reader, in a table with a line for each reader of a case."""

    def names_readers(column: ReadingsColumn) -> bool:
        by_case = defaultdict(set)
        for line, cell in column.cells.items():
            by_case[plain_name(table.cases.cells[line])].add(plain_name(cell))
        has_several = any(len(cells - {""}) > 1 for case, cells in by_case.items() if case)
        return has_several and bool(_words_of(column) & _READERS) and not (_grades_of(column) or _hint_of(column))

    told = [column for column in table.others if kinds.get(column.heading) == READER]
    guessed = [column for column in table.others if column.heading not in kinds and names_readers(column)]
    return next(iter(told or guessed), None)


def _by_reader(
    columns: list[tuple[ReadingsColumn, Scale]], names: ReadingsColumn, table: Table
) -> list[tuple[ReadingsColumn, Scale]]:
    """Each column split into one for each reader, which is empty on the others' lines."""
    readers: dict[str, str] = {}
    for line, name in names.cells.items():
        if name:
            readers.setdefault(plain_name(name), name)
        elif not all(is_blank(column.cells[line]) for column, _ in columns):
            sentence = "{file}, line {line} has a reading, and no reader in column '{heading}'."
            raise Refusal("no_reader", sentence, file=table.path, line=line, heading=names.heading)
    split = []
    for reader, name in readers.items():
        is_theirs = {line: plain_name(cell) == reader for line, cell in names.cells.items()}
        for column, scale in columns:
            cells = {line: cell if is_theirs[line] else "" for line, cell in column.cells.items()}
            heading = name if len(columns) == 1 else f"{name}: {column.heading}"
            split.append((ReadingsColumn(heading, column.place, cells), scale))
    return split


def _scale_of(
    column: ReadingsColumn, measure: Measure, others: list[tuple[ReadingsColumn, Measure]], table: Table
) -> Scale:
    """Readers share their bands where they can, since one of them may never have used the highest."""
    if not (measure.is_percent and _is_in_bands(column)):
        return Scale(measure)
    for columns in ([other for other, own in others if own is measure and _is_in_bands(other)], [column]):
        bands = {band for own in columns for band in _bands_of(own)}
        if scale := Scale.of_bands(measure, bands, with_zero=any(map(_has_zero, columns))):
            return scale
    sentence = "{file} has bands that overlap in column '{heading}'. Write each of them one way, such as 25-50%."
    raise Refusal("overlapping_bands", sentence, file=table.path, heading=column.heading)


def _require_clarity(table: Table, found: Columns, unclear: list[str]) -> None:
    if unclear:
        raise Refusal(
            "unclear_column", "{file} is ambiguous. {why}", shell=WAY_OUT, file=table.path, why=" ".join(unclear)
        )
    if not found.readers:
        sentence = "{file} has no column of grades, percents or scores. {why}"
        raise Refusal("no_reader_column", sentence, shell=WAY_OUT, file=table.path, why=" ".join(found.notes))
    heading, times = Counter(column.heading for column, _ in found.readers).most_common(1)[0]
    if times > 1:
        sentence = "{file} has two columns '{heading}'. Give each reader's column a heading of its own."
        raise Refusal("repeated_heading", sentence, file=table.path, heading=heading)


def _kinds_by_heading(table: Table, told: Mapping[str, str]) -> dict[str, str]:
    headings = list(dict.fromkeys(column.heading for column in table.others if column.heading))
    kinds = {}
    for name, kind in told.items():
        if kind not in KINDS:
            raise Refusal(
                "unknown_kind", "'{kind}' is not a kind of column. Use one of {kinds}.", kind=kind, kinds=KINDS
            )
        if kind != CASE:
            alike = [name] if name in headings else [own for own in headings if own.casefold() == name.casefold()]
            if len(alike) != 1:
                sentence = "{file} has no column '{heading}'. Beside the cases it has: {headings}."
                raise Refusal("no_such_column", sentence, file=table.path, heading=name, headings=headings)
            kinds[alike[0]] = kind
    return kinds


def _why_no_reader(column: ReadingsColumn) -> str | None:
    words, numbers, grades = _words_of(column), _numbers_of(column), _grades_of(column)
    filled = sum(not is_blank(cell) and cell.casefold() != NONE for cell in column.cells.values())
    if not column.heading:
        return "it has no heading"
    if not filled:
        return "it is empty"
    if words & _REMARKS:
        return "it holds comments"
    if len(numbers) + len(grades) + len(_bands_of(column)) < filled / 2:
        return "most of its cells are not a grade or a number"
    if words & _TYPES or (words & _PARTS and not _lobe_score_of(column)):
        return "it is of one type of opacity, or of a part of the lungs and not a lobe's score"
    if words & _CLINICAL:
        return "it is not of the extent of disease"
    if grades or _hint_of(column) or _lobe_score_of(column):
        return None
    is_label = plain_heading(column.heading) in (*CASE_HEADINGS, *_ROW_NUMBERS) or words & _OTHER_NUMBERS
    if is_label or (numbers and all(number.value > 100 for number in numbers)):
        return "its numbers do not seem to be a reader's"
    return None


def _measure_of(column: ReadingsColumn) -> Measure:
    numbers, grades = _numbers_of(column), _grades_of(column)
    if lobe_score := _lobe_score_of(column):
        return lobe_score
    if _is_in_bands(column):
        if _hint_of(column) is Measure.SCORE:
            raise Unclear("has ranges, which could be of scores or of percents")
        measure = Measure.PERCENT
    elif len(grades) > len(numbers):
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


def _lobe_score_of(column: ReadingsColumn) -> Measure | None:
    """If the heading names one lobe, and the cells are points and not percents."""
    words, numbers = _words_of(column), _numbers_of(column)
    named = [own for own in Measure if own.lobe and (own.lobe.short.lower() in words or set(own.lobe.split()) <= words)]
    is_percent = _hint_of(column) is Measure.PERCENT or any(number.suffix is Suffix.PERCENT for number in numbers)
    points = [number for number in numbers if number.value in range(HIGHEST_LOBE_SCORE + 1)]
    are_points = len(points) == len(numbers) or _hint_of(column) is Measure.SCORE
    return named[0] if len(named) == 1 and points and are_points and not (is_percent or _bands_of(column)) else None


def _measure_of_numbers(column: ReadingsColumn, numbers: list[Number], among_grades: bool) -> Measure:
    bare = [number.value for number in numbers if number.suffix is None]
    suffix = next((number.suffix for number in numbers if number.suffix), None)
    if suffix is Suffix.OF_5:
        raise Unclear("has points out of 5, but does not name a lobe")
    unit = suffix and (Measure.PERCENT if suffix is Suffix.PERCENT else Measure.SCORE)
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


def _assumptions(column: ReadingsColumn, measure: Measure) -> list[str]:
    if measure is Measure.GRADE and _numbers_of(column):
        return [f"The numbers in column '{column.heading}' are read as CT-0 to CT-4: {NUMBERS_READ_AS}."]
    if measure is Measure.SCORE and str(HIGHEST_SCORE) not in column.heading:
        return [f"Column '{column.heading}' is read as the {measure.words}. A score out of 20 or 40 is not comparable."]
    if measure.lobe:
        return ["Lobe scores are read as 0 to 5. Scores of 0 to 4 are not comparable."]
    if measure is Measure.PERCENT and not _words_of(column) & _LUNG_WORDS[measure]:
        return [
            f"Column '{column.heading}' is read as the percent of both lungs together. "
            f'If it is of the worse lung, give --column "{column.heading}={Measure.WORSE_PERCENT}".'
        ]
    return []


def _hint_of(column: ReadingsColumn) -> Measure | None:
    hints = [measure for measure, words in _MEASURE_WORDS.items() if words & _words_of(column)]
    return hints[0] if len(hints) == 1 else None


def _words_of(column: ReadingsColumn) -> set[str]:
    """Of its heading, where `worseLung_2` is `worse` and `lung`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", column.heading)
    return set(re.findall(r"[^\W\d_]+|%", parted.casefold()))


def _numbers_of(column: ReadingsColumn) -> list[Number]:
    return [number for cell in column.cells.values() if (number := number_in(cell))]


def _bands_of(column: ReadingsColumn) -> list[Band]:
    return [band for cell in column.cells.values() if (band := band_in(cell))]


def _is_in_bands(column: ReadingsColumn) -> bool:
    """A lone <5% among exact figures does not make bands of them."""
    return len(_bands_of(column)) > sum(number.value > 0 for number in _numbers_of(column))


def _has_zero(column: ReadingsColumn) -> bool:
    return Grade.NOR in _grades_of(column) or any(number.value == 0 for number in _numbers_of(column))


def _grades_of(column: ReadingsColumn) -> list[str]:
    """Those that are spelt out."""
    return [grade for cell in column.cells.values() if not number_in(cell) and (grade := grade_named(cell))]

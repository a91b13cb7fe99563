"""A table's readings beside a batch's cases, with an account of everything that cannot be compared."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.cohort.agreement.comparison import Rater
from CovidScreenLib.cohort.agreement.measures import Scale
from CovidScreenLib.cohort.agreement.table import (
    ACCESSION_HEADINGS,
    PATIENT_ID_HEADINGS,
    ReadingsColumn,
    Table,
    is_blank,
)
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.spreadsheets import plain_heading, plain_name
from CovidScreenLib.scans.file_kinds import image_stem
from CovidScreenLib.storage.stored import ReviewState
from CovidScreenLib.storage.trails import clear_end

Parts = tuple[str, ...]
ACCESSION_NUMBER = "Accession number"
NEEDS_IDENTIFY = "Patient IDs and accession numbers are known only to a batch that was run with --identify."
_IDENTIFIERS = {ACCESSION_NUMBER: ACCESSION_HEADINGS, "ID": PATIENT_ID_HEADINGS}
"""By their labels in a case's identity, with the headings that announce them."""


class Cause(StrEnum):
    NO_MATCH = "no such case in the batch"
    NO_ROW = "not in the table"
    REFUSED = "refused"
    NOT_GRADED = "not graded"
    REJECTED = "rejected in the review"
    NO_SCORE = "no severity score"
    NO_READING = "no reading"
    UNREADABLE = "reading not understood"


@dataclass(frozen=True)
class LeftOut:
    case: str
    """As the batch names it or, with no match, as the table does."""
    cause: Cause
    detail: str = ""
    reader: str | None = None
    """None if it is left out for every reader."""
    line: int | None = None


class Join:
    def __init__(self, table: Table, cases: list[ReviewCase | RefusedCase], without_rejected: bool) -> None:
        self.table = table
        self.left_out: list[LeftOut] = []
        self.graded: dict[str, ReviewCase] = {}
        """The cases that have a row and a grade."""
        self.lines = self._lines_by_case(cases)
        for case in cases:
            line = min(self.lines.get(case.name, []), default=None)
            if isinstance(case, RefusedCase):
                self.left_out.append(LeftOut(case.name, Cause.REFUSED, case.reason, line=line))
            elif case.findings.grade is None:
                reason = case.findings.not_graded_because or ""
                self.left_out.append(LeftOut(case.name, Cause.NOT_GRADED, reason, line=line))
            elif without_rejected and case.state is ReviewState.REJECTED:
                self.left_out.append(LeftOut(case.name, Cause.REJECTED, case.note, line=line))
            elif line is None:
                self.left_out.append(LeftOut(case.name, Cause.NO_ROW))
            else:
                self.graded[case.name] = case

    def reader(self, column: ReadingsColumn, scale: Scale) -> Rater:
        """The column's readings of the graded cases. Those that it lacks join `left_out`."""
        values = {}
        for name, case in self.graded.items():
            value, line = self._reading(column, scale, name), self.lines[name][0]
            if value is None:
                self.left_out.append(self._without_reading(column, scale, name))
                continue
            values[name] = value
            if scale.value_in(case.findings) is None:
                self.left_out.append(LeftOut(name, Cause.NO_SCORE, _why_no_score(case.findings), column.heading, line))
        return Rater(column.heading, scale, values)

    def _lines_by_case(self, cases: list[ReviewCase | RefusedCase]) -> dict[str, list[int]]:
        column = self.table.cases
        find = _best_finder(column, cases)
        lines: dict[str, list[int]] = {}
        for line, written in column.cells.items():
            fitting = find(written) if written else []
            if len(fitting) == 1:
                lines.setdefault(fitting[0], []).append(line)
            else:
                detail = (
                    f"It could be {' or '.join(fitting[:3])}. Write the case's name in full, or its accession number."
                    if fitting
                    else ""
                )
                self.left_out.append(LeftOut(written, Cause.NO_MATCH, detail, line=line))
        if not column.cells:
            raise Refusal("no_cases_listed", "{file} lists no cases.", file=self.table.path)
        if not lines:
            first = self.left_out[0]
            raise Refusal(
                "no_case_matches",
                "No name in column '{heading}' of {file} is a case of the batch: it has '{name}', and the batch "
                "'{case}'. {detail}",
                shell='If another column names the cases, give --column "HEADING=case".',
                heading=column.heading,
                file=self.table.path,
                name=Private(first.case),
                case=Private(cases[0].name),
                detail=Private(first.detail or NEEDS_IDENTIFY, ""),
            )
        return lines

    def _reading(self, column: ReadingsColumn, scale: Scale, name: str) -> float | None:
        """A case may have several lines, as long as they do not contradict one another."""
        lines_by_value: dict[float, int] = {}
        for line in self.lines[name]:
            try:
                value = scale.reading_in(column.cells[line])
            except Refusal as refusal:
                sentence = "{file}, line {line}, column '{heading}': {why}"
                place = {"file": self.table.path, "line": line, "heading": column.heading}
                raise Refusal(refusal.code, sentence, why=refusal.notice, **place) from refusal
            if value is not None:
                lines_by_value.setdefault(value, line)
        if len(lines_by_value) > 1:
            first, second, *_ = lines_by_value.values()
            raise Refusal(
                "two_readings",
                "{file}, lines {first} and {second} give case {case} two readings in column '{heading}'. "
                "Give each reader a column, or name the reader of each line in a column 'reader'.",
                file=self.table.path,
                first=first,
                second=second,
                case=Private(name),
                heading=column.heading,
            )
        return next(iter(lines_by_value), None)

    def _without_reading(self, column: ReadingsColumn, scale: Scale, name: str) -> LeftOut:
        for line in self.lines[name]:
            if not is_blank(cell := column.cells[line]):
                return LeftOut(name, Cause.UNREADABLE, f"'{cell}' gives no {scale.words}.", column.heading, line)
        return LeftOut(name, Cause.NO_READING, "", column.heading, self.lines[name][0])


def _best_finder(column: ReadingsColumn, cases: list[ReviewCase | RefusedCase]) -> Callable[[str], list[str]]:
    """By name, accession number or patient ID. One way holds for the whole column, since ID 7 may not be case 7.

    It is the one that the heading announces if that finds any case, and else the one that finds most.
    """
    finders = [CaseFinder({case.name: clear_end(case.input) or case.name for case in cases}).find]
    for label, headings in _IDENTIFIERS.items():
        by_identifier = defaultdict(list)
        for case in cases:
            if isinstance(case, ReviewCase) and case.identity and label in case.identity:
                by_identifier[plain_name(case.identity[label])].append(case.name)
        finders.append(partial(_with_identifier, by_identifier))
        if plain_heading(column.heading) in headings and any(map(finders[-1], column.cells.values())):
            return finders[-1]
    return max(finders, key=lambda find: sum(bool(find(cell)) for cell in column.cells.values() if cell))


def _with_identifier(cases: Mapping[str, list[str]], written: str) -> list[str]:
    return cases.get(plain_name(written.removeprefix("'")), [])


def _why_no_score(findings: Findings) -> str:
    because = findings.lobes["not_scored_because"] if findings.lobes else None
    return because or "It was analysed without lobes. Run the batch again."


class CaseFinder:
    def __init__(self, inputs: Mapping[str, str]) -> None:
        """`inputs` gives each case's path within the cohort, by its name."""
        self._paths = {name: _parts(path) for name, path in inputs.items()}
        self._by_name: dict[Parts, list[str]] = defaultdict(list)
        self._by_last_part: dict[Parts, list[str]] = defaultdict(list)
        for name, path in self._paths.items():
            self._by_name[_parts(name)].append(name)
            self._by_last_part[path[-1:]].append(name)

    def find(self, written: str) -> list[str]:
        """The cases that it fits best: by name exactly, by name as spreadsheets alter it, or by the scan's path."""
        bare = written.removeprefix("'")
        for exact in (written, bare, image_stem(Path(bare)) if "/" not in bare else bare):
            if exact in self._paths:
                return [exact]
        parts = _parts(bare)
        if named := self._by_name.get(parts):
            return named
        shared = {name: _shared_end(parts, self._paths[name]) for name in self._by_last_part.get(parts[-1:], [])}
        return [name for name, length in shared.items() if length and length == max(shared.values())]


def _parts(path: str) -> Parts:
    *folders, last = unicodedata.normalize("NFC", path).replace("\\", "/").rstrip("/").split("/")
    stem = image_stem(Path(last.casefold().removesuffix(".zip").removesuffix(".dcm")))
    return tuple(plain_name(part) for part in (*folders, stem) if part not in ("", "."))


def _shared_end(first: Parts, second: Parts) -> int:
    """The length of the shorter path if the other ends with it, and else 0: `a/ct` is not `b/ct`."""
    length = min(len(first), len(second))
    return length if first[-length:] == second[-length:] else 0

"""A table's readings beside a batch's cases, with an account of everything that cannot be compared."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.cohort.agreement.comparison import Rater
from CovidScreenLib.cohort.agreement.measures import Measure, is_blank, reading_in
from CovidScreenLib.cohort.agreement.table import Column, Table
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import plain_name
from CovidScreenLib.scans.file_kinds import image_stem
from CovidScreenLib.storage.stored import ReviewState
from CovidScreenLib.storage.trails import clear_end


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

    def reader(self, column: Column, measure: Measure) -> Rater:
        """The column's readings of the graded cases. Those that it lacks join `left_out`."""
        values = {}
        for name, case in self.graded.items():
            value, line = self._reading(column, measure, name), self.lines[name][0]
            if value is None:
                self.left_out.append(self._without_reading(column, measure, name))
                continue
            values[name] = value
            if measure.value_in(case.findings) is None:
                self.left_out.append(LeftOut(name, Cause.NO_SCORE, _why_no_score(case.findings), column.heading, line))
        return Rater(column.heading, measure, values)

    def _lines_by_case(self, cases: list[ReviewCase | RefusedCase]) -> dict[str, list[int]]:
        finder, column = CaseFinder({case.name: clear_end(case.input) or case.name for case in cases}), self.table.cases
        lines: dict[str, list[int]] = {}
        for line, written in column.cells.items():
            fitting = finder.find(written) if written else []
            if len(fitting) == 1:
                lines.setdefault(fitting[0], []).append(line)
            else:
                detail = f"It could be {' or '.join(fitting[:3])}. Write the case's name in full." if fitting else ""
                self.left_out.append(LeftOut(written, Cause.NO_MATCH, detail, line=line))
        if not column.cells:
            raise Refusal(f"{self.table.path} lists no cases.")
        if not lines:
            first = self.left_out[0]
            raise Refusal(
                f"No name in column '{column.heading}' of {self.table.path} is a case of the batch: it has "
                f"'{first.case}', and the batch '{cases[0].name}'. "
                + (first.detail or 'If another column names the cases, give --column "HEADING=case".')
            )
        return lines

    def _reading(self, column: Column, measure: Measure, name: str) -> float | None:
        """A case may have several lines, as long as they do not contradict one another."""
        lines_by_value: dict[float, int] = {}
        for line in self.lines[name]:
            try:
                value = reading_in(column.cells[line], measure)
            except Refusal as refusal:
                raise Refusal(f"{self.table.path}, line {line}, column '{column.heading}': {refusal}") from refusal
            if value is not None:
                lines_by_value.setdefault(value, line)
        if len(lines_by_value) > 1:
            first, second, *_ = lines_by_value.values()
            raise Refusal(
                f"{self.table.path}, lines {first} and {second} give case {name} two readings in column "
                f"'{column.heading}'. Keep one line a case, with a column for each reader or reading."
            )
        return next(iter(lines_by_value), None)

    def _without_reading(self, column: Column, measure: Measure, name: str) -> LeftOut:
        for line in self.lines[name]:
            if not is_blank(cell := column.cells[line]):
                return LeftOut(name, Cause.UNREADABLE, f"'{cell}' gives no {measure.words}.", column.heading, line)
        return LeftOut(name, Cause.NO_READING, "", column.heading, self.lines[name][0])


def _why_no_score(findings: Findings) -> str:
    because = findings.lobes["not_scored_because"] if findings.lobes else None
    return because or "It was analysed without lobes. Run the batch again."


Parts = tuple[str, ...]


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

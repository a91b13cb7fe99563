"""A batch's cases as they are now, with their corrections and marks."""

from dataclasses import dataclass
from pathlib import Path

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.cohort.priority import Priority, priority_of
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.batch_index import Entry, read_index
from CovidScreenLib.storage.history import ReviewState, result_digest, review_of
from CovidScreenLib.storage.results import read_findings


@dataclass(frozen=True)
class ReviewCase:
    name: str
    folder: Path
    input: str
    findings: Findings
    revision: str
    """Changes with the result."""
    state: ReviewState
    note: str
    priority: Priority


@dataclass(frozen=True)
class RefusedCase:
    name: str
    input: str
    reason: str


def batch_cases(out: str | Path) -> list[ReviewCase | RefusedCase]:
    """In the order of the table."""
    return [case_of(Path(out), entry) for entry in read_index(Path(out)).entries]


def case_of(out: Path, entry: Entry) -> ReviewCase | RefusedCase:
    if entry.refusal:
        return RefusedCase(entry.name, entry.input, entry.refusal)
    try:
        return read_case(out / entry.name, entry.input)
    except Refusal as refusal:
        return RefusedCase(entry.name, entry.input, str(refusal))


def read_case(folder: Path, source: str) -> ReviewCase:
    revision = result_digest(folder) or ""  # First, so that a change in between makes it stale and not too new.
    findings = read_findings(folder)
    state, note = review_of(folder, findings)
    return ReviewCase(folder.name, folder, source, findings, revision, state, note, priority_of(findings))


def worst_first(cases: list[ReviewCase | RefusedCase]) -> list[ReviewCase]:
    analysed = [case for case in cases if isinstance(case, ReviewCase)]
    return sorted(analysed, key=lambda case: -case.priority.score)

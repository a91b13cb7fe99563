"""What a review is of: a batch's cases as they are now, their scans, and the work that belongs to none of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.cohort.agreement import AGREEMENT, FORMAT
from CovidScreenLib.cohort.priority import Priority, priority_of
from CovidScreenLib.core.files import real_path
from CovidScreenLib.core.formats import read_json
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.batch_index import IndexEntry, is_batch_output, read_index
from CovidScreenLib.storage.history import REVIEWS, Step, history_sizes, read_history
from CovidScreenLib.storage.records import earlier_preview
from CovidScreenLib.storage.results import PREVIEW, Outputs
from CovidScreenLib.storage.stored import ReviewState, StoredResult
from CovidScreenLib.storage.trails import follow

Reasons = dict[str, str | None]
"""Why each case is listed, by its name."""


@dataclass(frozen=True)
class ReviewCase:
    name: str
    folder: Path
    input: str
    findings: Findings
    """With the reader's corrections."""
    automatic: Findings | None
    """Without them. None for a correction of an earlier release, until the batch has run again."""
    revision: str
    """Changes with the result."""
    state: ReviewState
    note: str
    steps: tuple[Step, ...]
    """The whole history of its scan."""
    priority: Priority
    scan: str
    """The key under which that history is filed."""
    identity: dict[str, str] | None
    """Only if the batch ran with `identify`."""
    outputs: Outputs
    preview: Path | None

    @property
    def last_step(self) -> Step | None:
        """The one that `undo` takes back."""
        return next((step for step in reversed(self.steps) if not step.undone and not step.undoes), None)

    @property
    def can_undo(self) -> bool:
        return self.last_step is not None

    @property
    def reader(self) -> str | None:
        return self.last_step.reader if self.last_step else None

    @property
    def time(self) -> str | None:
        return self.last_step.time if self.last_step else None


@dataclass(frozen=True)
class RefusedCase:
    name: str
    input: str
    reason: str


@dataclass(frozen=True)
class LostWork:
    """It returns to any case whose scan has the same voxels."""

    last_step: Step
    folder: Path | None
    """Has the findings and masks that were last corrected or judged."""


def batch_cases(out: str | Path) -> list[ReviewCase | RefusedCase]:
    """In the order of the table."""
    return [case_of(Path(out), entry) for entry in read_index(Path(out)).entries]


def case_of(out: Path, entry: IndexEntry) -> ReviewCase | RefusedCase:
    if entry.refusal:
        return RefusedCase(entry.name, entry.input, entry.refusal)
    try:
        return read_case(out / entry.name, entry.input)
    except Refusal as refusal:
        return RefusedCase(entry.name, entry.input, refusal.notice)


def read_case(folder: Path, source: str) -> ReviewCase:
    stored = StoredResult(folder)
    preview = folder / PREVIEW if stored.fingerprint else earlier_preview(folder.parent, folder.name)
    return ReviewCase(
        name=folder.name,
        folder=folder,
        input=source,
        findings=stored.findings,
        automatic=stored.automatic_findings(),
        revision=stored.revision,
        state=stored.state,
        note=stored.note,
        steps=stored.history.steps,
        priority=priority_of(stored.findings),
        scan=stored.history.scan,
        identity=stored.provenance.identity,
        outputs=stored.provenance.outputs,
        preview=preview if stored.source == folder and preview.is_file() else None,
    )


def worst_first(cases: Sequence[ReviewCase | RefusedCase]) -> list[ReviewCase]:
    analysed = [case for case in cases if isinstance(case, ReviewCase)]
    return sorted(analysed, key=lambda case: -case.priority.score)


def lost_work(folder: Path, cases: Sequence[ReviewCase | RefusedCase]) -> list[LostWork]:
    """That on scans which have changed, left the cohort or can no longer be read."""
    home, present = folder / REVIEWS, {case.scan for case in cases if isinstance(case, ReviewCase)}
    lost = []
    for scan in sorted(history_sizes(home).keys() - present):
        with suppress(Refusal):
            history = read_history(home, scan)
            if history.scan == scan and (steps := history.in_force):
                copies = [home / step.result for step in steps if step.result]
                lost.append(LostWork(steps[-1], copies[-1] if copies else None))
    return lost


def own_scan(folder: Path) -> Path | None:
    """That of a result outside a batch, if it has not moved."""
    trail = StoredResult(folder).provenance.scan
    return next(map(real_path, follow(trail, folder)), None) if trail else None


def cohort_of(scans: str | Path | None, entry: IndexEntry) -> str | Path | None:
    """One case of a batch may be given its own scan in place of the cohort's folder."""
    trail = entry.scan or entry.input
    if scans is not None and (depth := len(Path(trail).parts)):
        for above in real_path(scans).parents[depth - 1 : depth]:
            if real_path(scans) in follow(trail, above):
                return above
    return scans


def disagreements_in(folder: Path) -> tuple[Path, Reasons]:
    """From the output of `agree`: its batch, and the cases that disagree."""

    def parse(content: dict[str, Any]) -> tuple[Path, Reasons] | None:
        reasons: dict[str, list[str]] = {}
        for disagreement in content["disagreements"]:
            reasons.setdefault(disagreement["case"], []).append(disagreement["reason"])
        out = next(filter(is_batch_output, follow(content["results"], folder) if content["results"] else ()), None)
        return (real_path(out), {name: " ".join(own) for name, own in reasons.items()}) if out else None

    if found := read_json(folder / AGREEMENT, FORMAT, parse):
        return found
    sentence = "The batch that {folder} is about was not found. Run agree again, on the same drive as the batch."
    raise Refusal("batch_not_found", sentence, folder=folder)

"""A reader's work on one scan: a list of steps that only grows, and a copy of each result that a step speaks of.

It is filed under the scan's fingerprint, apart from the results, which can be made again. So no rerun touches it, and
it is found again whatever the scan is called.
"""

import getpass
import os
import shutil
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from CovidScreenLib.core.files import flush, move, writing_to
from CovidScreenLib.core.fingerprints import digest, file_digest
from CovidScreenLib.core.formats import read_json, write_json
from CovidScreenLib.storage.batch_index import TABLE, is_batch_output
from CovidScreenLib.storage.folder import held
from CovidScreenLib.storage.results import MASK_FILES, RESULT

FORMAT = 1
REVIEWS = "covidscreen-reviews"


class Action(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNMARK = "unmark"
    CORRECT = "correct"
    """The masks were changed."""
    ASSESS = "assess"
    """The reader gave a grade, a comment or a category."""
    UNDO = "undo"


@dataclass(frozen=True)
class Step:
    action: Action
    reader: str | None
    time: str | None
    """ISO 8601. Like `reader`, None for work of earlier releases, which recorded neither."""
    case: str
    """What the scan was called then."""
    note: str = ""
    result: str | None = None
    """The copy of the result that the step judged or made."""
    automatic: str | None = None
    """The copy of the automatic result at the time."""
    choices: str | None = None
    """A digest of the batch's options that chose the masks and the series."""
    undoes: int | None = None
    """The number of the step before which an undo returns."""
    number: int = 0
    """From 1."""
    undone: bool = False

    @property
    def changes_result(self) -> bool:
        return self.action in (Action.CORRECT, Action.ASSESS)


@dataclass(frozen=True)
class History:
    home: Path
    scan: str
    """Its fingerprint, or for a result of an earlier release a key that stands in until the scan has been read."""
    steps: tuple[Step, ...] = ()

    @property
    def in_force(self) -> list[Step]:
        return [step for step in self.steps if not step.undone and step.action is not Action.UNDO]

    def extended(self, steps: Iterable[Step]) -> "History":
        """In memory only."""
        return replace(self, steps=_numbered([*self.steps, *steps]))

    def append(self, steps: Sequence[Step]) -> "History":
        with held(self.home):
            history = read_history(self.home, self.scan).extended(steps)
            history._write()
        return history

    def pass_on(self, fingerprint: str, choices: str | None) -> None:
        """File the work of a result of an earlier release under its scan, now that this is known."""
        with held(self.home):
            theirs = read_history(self.home, fingerprint)
            known = {(step.action, step.time, step.result) for step in theirs.steps}
            if not known.issuperset((step.action, step.time, step.result) for step in self.steps):
                renumbered = [replace(own, undoes=own.undoes and own.undoes + len(theirs.steps)) for own in self.steps]
                theirs.extended(replace(step, choices=step.choices or choices) for step in renumbered)._write()
            self._write(continued_in=fingerprint)

    def standing(self, automatic: str | None, choices: str | None) -> str | None:
        """Which result counts: the reader's own, else one that they accepted under these choices, else ours."""
        steps = self.in_force
        if changes := [step for step in steps if step.changes_result]:
            return changes[-1].result
        if steps and steps[-1].action is Action.ACCEPT and choices and steps[-1].choices in (None, choices):
            return steps[-1].result or automatic
        return automatic

    def keep(self, folder: Path) -> str:
        """Copy the findings and masks of a result folder, and return the copy's name."""
        name = content_of(folder)
        with held(self.home), writing_to(self.home):
            if not (self.home / name).is_dir():
                scratch = self.home / f".partial-{uuid.uuid4().hex[:8]}-copy"
                scratch.mkdir()
                for file in _kept_files(folder):
                    flush(Path(shutil.copyfile(file, scratch / file.name)))
                move(scratch, self.home / name)
        return name

    def _write(self, **more: str) -> None:
        steps = [{key: value for key, value in vars(step).items() if key != "undone"} for step in self.steps]
        write_json(self.home / f"{self.scan}.json", FORMAT, {"steps": steps, **more})


def read_history(home: Path, scan: str) -> History:
    """Empty if there is none."""

    def parse(content: dict[str, Any]) -> History:
        if "continued_in" in content:
            return read_history(home, content["continued_in"])
        steps = [Step(**step | {"action": Action(step["action"])}) for step in content["steps"]]
        return History(home, scan, _numbered(steps))

    return read_json(home / f"{scan}.json", FORMAT, parse) or History(home, scan)


def history_sizes(home: Path) -> dict[str, int]:
    """By scan. A history only grows, so its size shows any change, where a clock might not."""
    return {path.stem: path.stat().st_size for path in home.glob("[!.]*.json")}


def home_of(folder: Path) -> Path:
    """Where the work on a result folder is filed. The cases of a batch share one place."""
    above = Path(os.path.abspath(folder)).parent  # noqa: PTH100 - a case's folder may be a link
    is_in_batch = is_batch_output(above) or ((above / REVIEWS).is_dir() and (above / TABLE).is_file())
    return (above if is_in_batch else folder) / REVIEWS


def new_step(action: Action, folder: Path, reader: str | None = None, **details: Any) -> Step:
    """Made now, by `reader` or else by whoever is logged in."""
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    return Step(action, reader or account(), now, folder.name, **details)


def content_of(folder: Path) -> str:
    return digest([(file.name, file_digest(file)) for file in _kept_files(folder)])


def _kept_files(folder: Path) -> list[Path]:
    return [folder / name for name in (RESULT, *MASK_FILES) if (folder / name).is_file()]


def _numbered(steps: list[Step]) -> tuple[Step, ...]:
    """An undo takes back its step and all that followed, an earlier undo included."""
    numbered, undone_from = [], len(steps) + 1
    for number, step in reversed(list(enumerate(steps, 1))):
        undone = number >= undone_from
        if step.undoes and not undone:
            undone_from = step.undoes
        numbered.append(replace(step, number=number, undone=undone))
    return tuple(reversed(numbered))


def account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"

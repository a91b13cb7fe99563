"""`review.json`, which repeats a result's latest mark in its folder, so that a copy of the folder carries it.

The history is what counts. This file is read only for a result that has none: such a copy, or one of 712be70.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from CovidScreenLib.core.files import writing_to
from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import read_json, write_json
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.history import Action, Step
from CovidScreenLib.storage.results import MASK_FILES

FORMAT = 2
MARK = "review.json"


def read_mark(folder: Path, scan: str | None, result: str) -> Step | None:
    """`result` names the folder's content. A mark that was given for other masks is of no result."""

    def parse(content: dict[str, Any]) -> Step | None:
        if content.get("scan") not in (None, scan):
            return None
        action = Action.ACCEPT if content["accepted"] else Action.REJECT
        judged = result if content["masks"] == mask_digests(folder) else None
        return Step(action, content.get("reader"), content.get("time"), folder.name, str(content["note"]), judged)

    return read_json(folder / MARK, FORMAT, parse)


def repeat_mark(folder: Path, scan: str | None, mark: Step | None) -> None:
    """A file of that name that is not a mark is the user's, and stays."""
    with suppress(Refusal), writing_to(folder / MARK):
        read_json(folder / MARK, FORMAT, lambda content: content["masks"])
        if mark is None:
            (folder / MARK).unlink(missing_ok=True)
        else:
            verdict = {"accepted": mark.action is not Action.REJECT, "note": mark.note}
            circumstances = {"reader": mark.reader, "time": mark.time, "scan": scan, "masks": mask_digests(folder)}
            write_json(folder / MARK, FORMAT, verdict | circumstances)


def mask_digests(folder: Path) -> dict[str, str]:
    """Of the files, since we write the same masks as the same bytes."""
    return {name: file_digest(folder / name) for name in MASK_FILES if (folder / name).is_file()}

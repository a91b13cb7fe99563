"""A reviewer's verdict on a result. It lies in the result's folder, and holds for the masks that were seen."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.files import digest_of, replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.mask_files import LOBES, LUNGS, OPACITIES
from CovidScreenLib.storage.results import RESULT

FORMAT = 1
MARK = "review.json"


class ReviewState(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    CORRECTED = "corrected"
    OUTDATED = "outdated"
    """It was marked, but its masks have changed since."""

    @property
    def waits(self) -> bool:
        return self in (ReviewState.UNREVIEWED, ReviewState.OUTDATED)

    @property
    def is_approved(self) -> bool:
        return self in (ReviewState.ACCEPTED, ReviewState.CORRECTED)


@dataclass(frozen=True)
class Mark:
    accepted: bool
    note: str
    masks: dict[str, str]
    """The SHA-256 of each mask file."""
    result: str | None
    """The `result_digest`."""


def write_mark(folder: Path, *, accepted: bool, note: str) -> None:
    """For the masks that are there now. The caller holds the folder's lock."""
    read_mark(folder)  # Refuses a file that is not ours.
    mark = Mark(accepted, note, _mask_digests(folder), result_digest(folder))
    with replacing(folder / MARK) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **asdict(mark)}, indent=1), encoding="utf-8")


def remove_mark(folder: Path) -> None:
    try:
        if read_mark(folder):
            (folder / MARK).unlink()
    except OSError as error:
        raise Refusal(f"{folder / MARK} cannot be removed: {error.strerror or error}.") from error


def read_mark(folder: Path) -> Mark | None:
    try:
        content = json.loads((folder / MARK).read_bytes())
        if content.pop("format") > FORMAT:
            raise Refusal(f"{folder / MARK} was written by a newer CovidScreen.")
        return Mark(**content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refusal(f"{folder / MARK} is damaged, or is not CovidScreen's. Move it away.") from error


def review_of(folder: Path, findings: Findings) -> tuple[ReviewState, str]:
    """The result's state, and the reviewer's note."""
    try:
        mark = read_mark(folder)
    except Refusal:  # It may have been a rejection, so the case must not pass for one that nobody has seen.
        return ReviewState.OUTDATED, f"Its {MARK} cannot be read."
    approved = ReviewState.CORRECTED if findings.edited else ReviewState.ACCEPTED
    if mark is None:
        return approved if findings.edited else ReviewState.UNREVIEWED, ""
    if mark.masks == _mask_digests(folder):
        return approved if mark.accepted else ReviewState.REJECTED, mark.note
    was_corrected_since = findings.edited and mark.result != result_digest(folder)
    return approved if was_corrected_since else ReviewState.OUTDATED, mark.note


def result_digest(folder: Path) -> str | None:
    try:
        return hashlib.sha256((folder / RESULT).read_bytes()).hexdigest()
    except OSError:
        return None


def _mask_digests(folder: Path) -> dict[str, str]:
    """Of the files, since we write the same masks as the same bytes."""
    digests = {}
    for name in (LUNGS, OPACITIES, LOBES):
        with suppress(OSError):
            digests[name] = digest_of(folder / name)
    return digests

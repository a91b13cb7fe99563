"""Replacing several files of a folder as one.

The new files are written to `new/` in a staging folder. The earlier ones then move out to `old/`, and renaming `new/`
to `ready/` decides the swap. Wherever a kill falls, `settle` undoes a swap that was not decided and completes one that
was. Every function here is for the holder of the folder's lock.
"""

import os
import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from CovidScreenLib.core.files import flush, move, writing_to

STAGING = "covidscreen-tmp"
"""Not hidden, because what a kill leaves in it may name the patient, and must not be passed on unseen."""
KEPT = "covidscreen-kept"
"""Holds the files that had to make way but may be somebody's work, in a numbered folder for each time."""
EARLIER_STAGING = "unfinished-covidscreen-output"
"""That of 712be70, whose `earlier/` may hold the only copy of a correction."""
_NEW, _READY, _OLD, _TO_KEEP, _LAST = "new", "ready", "old", "keep", "last"
_SCRATCH = re.compile(r"\.partial-(result|[0-9a-f]{8})-.+")


def begin(folder: Path) -> Path:
    """The empty folder for the new files."""
    # On Windows a folder from `tempfile` is its owner's alone, and files keep that when they are moved out.
    (folder / STAGING / _NEW).mkdir(parents=True)
    return folder / STAGING / _NEW


def decide(folder: Path, leaving: Sequence[str], kept: Collection[str], last: str) -> None:
    """`last` is the file that says that the others are whole, so it leaves first and arrives last."""
    staging = folder / STAGING
    for path in (staging / _NEW).iterdir():
        flush(path)
    (staging / _LAST).write_text(last, encoding="utf-8")
    for name in sorted(leaving, key=lambda name: name != last):
        place = staging / (_TO_KEEP if name in kept else _OLD)
        place.mkdir(exist_ok=True)
        with writing_to(folder / name):
            move(folder / name, place / name)
    move(staging / _NEW, staging / _READY)


def settle(folder: Path) -> None:
    """Leaves the folder with all of its earlier files or all of the new ones, and with nothing half written."""
    staging = folder / STAGING
    if (staging / _READY).is_dir():
        _move_all_in(folder, _files_in(staging / _READY))
        if (staging / _TO_KEEP).is_dir():
            move(staging / _TO_KEEP, place_to_keep(folder))
        if (staging / _OLD).is_dir():
            shutil.rmtree(staging / _OLD)  # Before `ready/` goes, or they would be taken back.
    else:
        _move_all_in(folder, _files_in(staging / _OLD) + _files_in(staging / _TO_KEEP))
    shutil.rmtree(staging, ignore_errors=True)
    _settle_earlier_staging(folder)
    for path in _scratch_in(folder):
        with suppress(OSError):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def is_unsettled(folder: Path) -> bool:
    """Whether a run is writing there, or was when it was killed. Needs no lock."""
    return (folder / STAGING).exists() or (folder / EARLIER_STAGING).exists()


def keep_aside(path: Path) -> None:
    place = place_to_keep(path.parent)
    place.mkdir()
    move(path, place / path.name)


def _move_all_in(folder: Path, files: list[Path]) -> None:
    if files:
        last = (folder / STAGING / _LAST).read_text(encoding="utf-8")
        for file in sorted(files, key=lambda file: file.name == last):
            _move_in(file, folder)


def _move_in(file: Path, folder: Path) -> None:
    if os.path.lexists(folder / file.name):  # Somebody has put it there since the kill.
        keep_aside(folder / file.name)
    move(file, folder / file.name)


def _settle_earlier_staging(folder: Path) -> None:
    """If new files are still waiting there, the earlier ones go back."""
    staging = folder / EARLIER_STAGING
    if any(path.is_file() for path in _files_in(staging)):
        for file in _files_in(staging / "earlier"):
            _move_in(file, folder)
    shutil.rmtree(staging, ignore_errors=True)


def place_to_keep(folder: Path) -> Path:
    (folder / KEPT).mkdir(exist_ok=True)
    return next(place for number in count(1) if not (place := folder / KEPT / str(number)).exists())


def _files_in(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _scratch_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob(".partial-*") if _SCRATCH.fullmatch(path.name)]

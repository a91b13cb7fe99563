"""The cases and rows of the batch that is under review, so that a mark reads only those that have changed."""

import os
from dataclasses import dataclass
from pathlib import Path

from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase, case_of
from CovidScreenLib.cohort.table.rows import Row, rows_of
from CovidScreenLib.export.mask_files import LOBES, LUNGS, OPACITIES
from CovidScreenLib.storage.batch_index import RECORDS, BatchIndex
from CovidScreenLib.storage.history import MARK
from CovidScreenLib.storage.results import RESULT


@dataclass(frozen=True)
class _Remembered:
    signs: tuple[object, ...]
    case: ReviewCase | RefusedCase
    row: Row


_of_the_last_batch: dict[tuple[Path, str], _Remembered] = {}


def cases_and_rows(out: Path, index: BatchIndex) -> tuple[list[ReviewCase | RefusedCase], list[Row]]:
    """In the order of the table. They are kept for the next call, so must not be changed or handed to a user."""
    settings = (index.scans, index.masks, index.outputs)
    signs = {entry: (entry, settings, *_signs_of(out, entry.name)) for entry in index.entries}
    now = {entry: _of_the_last_batch.get((out, entry.name)) for entry in index.entries}
    kept = {entry: own for entry, own in now.items() if own and own.signs == signs[entry]}

    changed = [entry for entry in index.entries if entry not in kept]
    cases = [case_of(out, entry) for entry in changed]
    for entry, case, row in zip(changed, cases, rows_of(out, index, cases), strict=True):
        kept[entry] = _Remembered(signs[entry], case, row)

    _of_the_last_batch.clear()
    _of_the_last_batch.update({(out, entry.name): own for entry, own in kept.items()})
    return [kept[entry].case for entry in index.entries], [kept[entry].row for entry in index.entries]


def _signs_of(out: Path, name: str) -> list[object]:
    """The mark counts by its content, since a colleague's two marks can fall within one tick of a drive's clock."""
    folder = out / name
    paths = [f"{out}/{RECORDS}/{name}.json", *(f"{folder}/{file}" for file in (RESULT, LUNGS, OPACITIES, LOBES))]
    try:
        mark: object = (folder / MARK).read_bytes()
    except OSError as error:
        mark = error.errno
    return [mark, *map(_status_of, paths)]


def _status_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - making 5,000 Paths takes longer than asking
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns

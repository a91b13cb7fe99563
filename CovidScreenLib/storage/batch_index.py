"""What a finished batch holds, and where its scans lie: all that is needed to open it without running it."""

import csv
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from CovidScreenLib.core.files import real_path, replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.archives import is_zip
from CovidScreenLib.storage.results import REPORT

FORMAT = 1
RECORDS, INDEX, TABLE = ".batch", "index", "cohort.csv"


@dataclass(frozen=True)
class Entry:
    """Its paths are relative to the cohort's folder."""

    name: str
    input: str
    scan: str | None
    """What was read: `input`, or the folder of a loose DICOM series. 0.1.0 did not record it."""
    patient: str
    """The name of the first case that seems to be of the same patient."""
    refusal: str | None = None

    def scan_in(self, scans: Path, series: str | None) -> Path:
        path = scans / (self.scan or self.input)
        is_loose_slice = self.scan is None and series and path.is_file() and not is_zip(path)
        return path.parent if is_loose_slice else path


@dataclass(frozen=True)
class BatchIndex:
    """Its paths are `relative_path`s from the output folder."""

    entries: list[Entry]
    scans: str | None = None
    masks: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that are no paths. 0.1.0 recorded none."""
    outputs: dict[str, bool] = field(default_factory=dict)
    passed_over: dict[str, str] = field(default_factory=dict)


def is_batch_output(folder: Path) -> bool:
    return (folder / RECORDS).is_dir()


def write_index(out: Path, index: BatchIndex) -> None:
    """The caller holds the folder's lock."""
    with replacing(out / RECORDS / INDEX) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **asdict(index)}), encoding="utf-8")


def read_index(out: Path) -> BatchIndex:
    if not is_batch_output(out):
        raise Refusal(f"{out} is not a batch's output: it has no {RECORDS} folder. A copy must include hidden files.")
    try:
        if not (out / RECORDS / INDEX).exists():
            return _of_the_first_release(out)
        content = json.loads((out / RECORDS / INDEX).read_bytes())
        if content.pop("format") > FORMAT:
            raise Refusal(f"{out} was written by a newer CovidScreen.")
        return BatchIndex(**content | {"entries": [Entry(**entry) for entry in content["entries"]]})
    except (OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise Refusal(f"The batch in {out} has not finished, or its records are damaged. Run it again.") from error


def relative_path(path: Path, start: Path) -> str:
    """It names no folder above the two, and holds when they move together. Absolute only across Windows' drives."""
    try:
        return Path(os.path.relpath(real_path(path), real_path(start))).as_posix()
    except ValueError:
        return real_path(path).as_posix()


def find_scans(out: Path, index: BatchIndex, given: str | Path | None = None) -> Path | None:
    """The cohort's folder: as given, else where it was, else the one that the output lies in."""
    out = real_path(out)
    if given is not None:
        if not _holds_scans(real_path(given), index.entries):
            example = f", such as {index.entries[0].input}" if index.entries else ""
            raise Refusal(f"{given} holds none of this batch's scans{example}. Give the folder that the batch ran on.")
        return real_path(given)
    if index.scans and _holds_scans(out / index.scans, index.entries):
        return real_path(out / index.scans)
    # A cohort that is one study is its own input, which any folder would seem to hold.
    return out.parent if _holds_scans(out.parent, [own for own in index.entries if own.input != "."]) else None


def scans_not_found(out: Path) -> Refusal:
    return Refusal(f"The scans of {out} were not found. Say where they are now, or run the batch again.")


def _holds_scans(folder: Path, entries: Iterable[Entry]) -> bool:
    return any(os.path.exists(folder / entry.input) for entry in entries)  # noqa: PTH110 - never raises


def _of_the_first_release(out: Path) -> BatchIndex:
    """Its table has the last run's cases. Its records have their names, which a spreadsheet may have spoilt."""
    names = names_in_records(out)
    entries = []
    for row in _rows_of(out / TABLE):
        source = row["input"] if row["input"] in names else _unguarded(row["input"])
        name = names.get(source, _unguarded(row["case"]))
        entries.append(Entry(name, source, None, name, row["reason"] if row["status"] == "refused" else None))
    outputs = {"report": any(out.glob(f"*/{REPORT}")), "dicom": any(out.glob("*/*.dcm")), "identify": False}
    return BatchIndex(entries, outputs=outputs)


def names_in_records(out: Path) -> dict[str, str]:
    """By input."""
    names = {}
    for path in sorted((out / RECORDS).glob("[!.]*.json")):
        try:
            names[json.loads(path.read_bytes())["input"]] = path.stem
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return names


def names_in_table(out: Path) -> dict[str, str]:
    """By input, for the cases whose result folder is there."""
    try:
        names = {_unguarded(row["input"]): _unguarded(row["case"]) for row in _rows_of(out / TABLE)}
        folders = {path.name for path in out.iterdir() if path.is_dir()}
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return {}
    return {source: name for source, name in names.items() if name in folders}


def _rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it, or from taking it for a number."""
    return cell.removeprefix("'")

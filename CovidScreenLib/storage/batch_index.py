"""What a finished batch holds, and where its scans lie: all that is needed to open it without running it."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from CovidScreenLib.core.files import real_path
from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import MALFORMED, Damaged, read_json, write_json
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.archives import is_zip
from CovidScreenLib.storage.records import RECORDS, read_records
from CovidScreenLib.storage.trails import follow

FORMAT = 2
INDEX, TABLE = "index", "cohort.csv"
MOST_SCANS_LOOKED_FOR = 100
"""To tell whether a folder is the cohort's. Each look may list a folder of thousands."""


@dataclass(frozen=True)
class IndexEntry:
    """Its paths are trails from the cohort's folder."""

    name: str
    input: str
    scan: str | None
    """What was read: `input`, or the folder of a loose DICOM series. 0.1.0 did not record it."""
    patient: str
    """The name of the first case that seems to be of the same patient."""
    refusal: str | None = None

    def scans_in(self, cohort: Path, series: str | None) -> Iterator[Path]:
        """Rarely more than one."""
        for path in follow(self.scan or self.input, cohort):
            is_loose_slice = self.scan is None and series and path.is_file() and not is_zip(path)
            yield path.parent if is_loose_slice else path


@dataclass(frozen=True)
class BatchIndex:
    entries: list[IndexEntry]
    scans: str | None = None
    """The trail from the output folder to the cohort's."""
    models: list[str] = field(default_factory=list)
    """Likewise to the user's models."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that are no paths. 0.1.0 recorded none."""
    outputs: dict[str, bool] = field(default_factory=dict)
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """Each path as the table shows it, with the reason."""
    is_migrated: bool = True
    """False for one that was read from what an earlier release stored."""


def is_batch_output(folder: Path) -> bool:
    return (folder / RECORDS).is_dir()


def write_index(out: Path, index: BatchIndex) -> None:
    """The caller holds the folder's lock."""
    write_json(out / RECORDS / INDEX, FORMAT, vars(index) | {"entries": [vars(entry) for entry in index.entries]})


def read_index(out: Path) -> BatchIndex:
    if not is_batch_output(out):
        sentence = "{folder} is not a batch's output: it has no .batch folder. A copy must include hidden files."
        raise Refusal("not_a_batch", sentence, folder=out)
    try:
        path = out / RECORDS / INDEX
        return (path.exists() and _read(path, file_digest(path))) or _of_the_first_release(out)
    except (Damaged, OSError, csv.Error, *MALFORMED) as error:
        sentence = "The batch in {folder} has not finished, or its records are damaged. Run it again."
        raise Damaged("batch_unfinished", sentence, folder=out) from error


def find_scans(out: Path, index: BatchIndex, given: str | Path | None = None) -> Path | None:
    """The cohort's folder: as given, else where it was, else the one that the output lies in."""
    out = real_path(out)
    if given is not None:
        if not holds_scans(real_path(given), index.entries):
            sentence = "{folder} holds none of this batch's scans. Give the folder that the batch ran on."
            raise Refusal("wrong_scans", sentence, folder=Path(given))
        return real_path(given)
    for folder in follow(index.scans, out) if index.scans else ():
        if holds_scans(folder, index.entries):
            return real_path(folder)
    # A cohort that is one study is its own input, which any folder would seem to hold.
    return out.parent if holds_scans(out.parent, [own for own in index.entries if own.input != "."]) else None


def holds_scans(folder: Path, entries: list[IndexEntry]) -> bool:
    sample = entries[:: len(entries) // MOST_SCANS_LOOKED_FOR + 1]
    return any(next(follow(entry.input, folder), None) for entry in sample)


def scans_not_found(out: Path) -> Refusal:
    return Refusal(
        "scans_not_found",
        "The scans of {folder} were not found. Say where they are now, or run the batch again.",
        folder=out,
        shell="In Python that is scans=, and in training --scans.",
    )


def names_in_table(out: Path) -> dict[str, str]:
    """The inputs by name, for the cases whose result folder is there."""
    try:
        inputs = {_unguarded(row["case"]): _unguarded(row["input"]) for row in table_rows(out)}
        folders = {path.name for path in out.iterdir() if path.is_dir()}
    except (OSError, csv.Error, *MALFORMED):
        return {}
    return {name: source for name, source in inputs.items() if name in folders}


def table_rows(out: Path) -> Iterable[dict[str, str]]:
    with (out / TABLE).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@lru_cache(maxsize=1)
def _read(path: Path, sha256: str) -> BatchIndex | None:
    """A step of a review asks for the index many times, and it may list 10,000 cases."""
    return read_json(path, FORMAT, _parsed)


def _parsed(content: dict[str, Any]) -> BatchIndex:
    if content["format"] == 1:
        content = content | {"passed_over": list(content["passed_over"].items()), "is_migrated": False}
    values = {key: content[key] for key in BatchIndex.__annotations__}
    values["entries"] = [IndexEntry(**entry) for entry in content["entries"]]
    return BatchIndex(**values)


def _of_the_first_release(out: Path) -> BatchIndex:
    """Its table has the last run's cases. Its records have their names, which a spreadsheet may have spoilt."""
    names = {record.input: name for name, record in read_records(out).items()}
    entries = []
    for row in table_rows(out):
        source = row["input"] if row["input"] in names else _unguarded(row["input"])
        name = names.get(source, _unguarded(row["case"]))
        entries.append(IndexEntry(name, source, None, name, row["reason"] if row["status"] == "refused" else None))
    outputs = {"report": any(out.glob("*/report.pdf")), "dicom": any(out.glob("*/*.dcm")), "identify": False}
    return BatchIndex(entries, outputs=outputs, is_migrated=False)


def _unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it, or from taking it for a number."""
    return cell.removeprefix("'")

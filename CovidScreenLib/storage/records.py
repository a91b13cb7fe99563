"""What a batch remembers of each case, so that running again does only what is missing or has changed."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.batch_index import RECORDS
from CovidScreenLib.storage.folder import clear_scratch, scratch_in
from CovidScreenLib.storage.lock import WAIT_FOR_A_RUN_SECONDS, locked

FORMAT = 2


@dataclass(frozen=True)
class Record:
    """Written before the result is saved as well as after, so that a kill in between loses no finished case."""

    input: str
    fingerprint: str
    """Of everything that the result depends on."""
    refusal: str | None = None
    outdated_result: str | None = None
    """The `result_digest` of an earlier result, which this case's folder may still hold."""
    pictured: float | None = None
    """The total involvement of the result that the preview shows."""
    origin: str | None = None
    """A digest of where the scan lay whose result the folder holds. Format 1 lacks it, and opens with None."""
    choices: str | None = None
    """The job's. Likewise None from format 1."""
    outputs: dict[str, bool] | None = None
    """The job's, with which a correction is written too. Likewise."""
    identity: dict[str, str] | None = None
    """Only with `identify`: what the table says of the patient."""
    study: str | None = None
    """The UID of a DICOM folder's study. None from format 1."""


def write_record(out: Path, name: str, record: Record) -> None:
    with replacing(out / RECORDS / f"{name}.json") as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **asdict(record)}), encoding="utf-8")


def read_record(out: Path, name: str) -> Record | None:
    """A damaged record is as good as none: its case is done again."""
    try:
        content = json.loads((out / RECORDS / f"{name}.json").read_bytes())
        if content.pop("format") > FORMAT:
            raise Refusal(f"{out} was written by a newer CovidScreen. Choose another output folder.")
        return Record(**content)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def read_records(out: Path) -> dict[str, Record]:
    """By case name."""
    names = [path.stem for path in sorted((out / RECORDS).glob("[!.]*.json"))]
    return {name: record for name in names if (record := read_record(out, name))}


def preview_path(out: Path, name: str) -> Path:
    return out / RECORDS / f"{name}.jpg"


def prepare_output(out: Path) -> None:
    """Clear away the scratch files of a run that was killed. The caller holds the lock."""
    try:
        (out / RECORDS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"{out} cannot be written: {error.strerror or error}.") from error
    clear_scratch(out)
    clear_scratch(out / RECORDS)


def clear_cases(out: Path, names: Iterable[str]) -> None:
    """Of what a killed worker left, which may name the patient. A folder that another run is writing to is skipped."""
    for name in names:
        with suppress(Refusal, OSError):
            if scratch_in(out / name):
                with locked(out / name, WAIT_FOR_A_RUN_SECONDS):
                    clear_scratch(out / name)

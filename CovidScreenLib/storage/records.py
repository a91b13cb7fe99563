"""What a batch remembers of each case outside its result folder, so that it keeps its name and its refusal."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from CovidScreenLib.core.fingerprints import digest
from CovidScreenLib.core.formats import Damaged, read_json, write_json

FORMAT = 3
RECORDS = ".batch"


@dataclass(frozen=True)
class Record:
    input: str
    """The trail to the case from the cohort's folder."""
    study: str | None = None
    """A digest of the UID of a DICOM folder's study."""
    job: str | None = None
    """The digest of the last job that ended, with a result or with a refusal that is the scan's."""
    refusal: str | None = None
    outdated_result: str | None = None
    """The digest of an earlier result, which a refused case's folder may still hold."""
    origin: str | None = None
    """Only from format 2, like the two below: the SHA-256 of where the scan lay."""
    outputs: dict[str, bool] | None = None
    identity: dict[str, str] | None = None

    def is_from(self, scan: str) -> bool:
        """Whether 712be70 wrote it for a scan that lay at this path."""
        return self.origin == hashlib.sha256(json.dumps(scan).encode()).hexdigest()


def write_record(out: Path, name: str, record: Record) -> None:
    content = {key: value for key, value in vars(record).items() if value is not None}
    write_json(out / RECORDS / f"{name}.json", FORMAT, content)


def read_record(out: Path, name: str) -> Record | None:
    """A damaged record is as good as none: its case is done again."""
    with suppress(Damaged):
        return read_json(out / RECORDS / f"{name}.json", FORMAT, _parsed)
    return None


def read_records(out: Path) -> dict[str, Record]:
    """By case name."""
    names = [path.stem for path in sorted((out / RECORDS).glob("[!.]*.json"))]
    return {name: record for name in names if (record := read_record(out, name))}


def earlier_preview(out: Path, name: str) -> Path:
    """Where formats 1 and 2 kept a case's picture for the contact sheet."""
    return out / RECORDS / f"{name}.jpg"


def _parsed(content: dict[str, Any]) -> Record:
    if content["format"] < 3:
        content = content | {"study": content.get("study") and digest(content["study"])}
    return Record(**{key: content[key] for key in Record.__annotations__ if key in content})

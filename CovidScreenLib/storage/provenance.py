"""How a result folder's files were made. It is kept in the folder's ledger, and so changes together with them."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.storage.ledger import Ledger
from CovidScreenLib.storage.records import read_record
from CovidScreenLib.storage.results import REPORT, RESULT, Outputs, has_dicom_objects


@dataclass(frozen=True)
class Provenance:
    outputs: Outputs
    scan: str | None = None
    """The trail from the folder to the scan."""
    models: list[str] = field(default_factory=list)
    """The trails to the user's models."""
    job: str | None = None
    """A digest of all that a batch's result depends on. None for a result that no batch of this release wrote."""
    choices: str | None = None
    """A digest of the batch's options that chose the masks and the series."""
    identity: dict[str, str] | None = None
    """Only with `identify`: what the cohort's table says of the patient."""
    copy_of: str | None = None
    """The history's copy that the files were written from."""
    automatic: str | None = None
    """The history's copy of the latest automatic result."""
    earlier_scan: str | None = None
    """The fingerprint of a reviewed scan whose place this one has taken."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def read_provenance(folder: Path, ledger: Ledger, result_digest: str | None, findings: Findings) -> Provenance:
    """Without a record, the outputs are those that are there, and a new report does not name the patient."""
    if ledger.about and result_digest in ledger.files.get(RESULT, ()):
        values: dict[str, Any] = ledger.about | {"outputs": Outputs(**ledger.about["outputs"])}
        return Provenance(**values)
    record = None if findings.source["fingerprint"] else read_record(folder.parent, folder.name)
    if record and record.outputs:  # 712be70 kept these with the batch.
        return Provenance(Outputs(**record.outputs), identity=record.identity)
    return Provenance(Outputs(report=(folder / REPORT).is_file(), dicom=has_dicom_objects(folder)))

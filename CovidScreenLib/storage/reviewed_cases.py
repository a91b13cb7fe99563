"""The cases of a batch whose masks a reviewer has approved, as data to learn from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.mask_files import LUNGS, OPACITIES
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.batch_index import find_scans, read_index, scans_not_found
from CovidScreenLib.storage.history import review_of
from CovidScreenLib.storage.recognition import is_result_of
from CovidScreenLib.storage.results import read_findings


@dataclass(frozen=True)
class ReviewedCase:
    name: str
    scan: Path
    series: str | None
    lungs: Path
    opacities: Path
    patient: str
    """The same for cases that may be of one patient."""
    corrected: bool

    def read_scan(self) -> Scan:
        scan, folder = read_scan(self.scan, self.series), self.lungs.parent
        if not is_result_of(scan, folder, read_findings(folder)):
            raise Refusal(f"{self.scan} is not the scan that was reviewed as {self.name}.")
        return scan


def reviewed_cases(out: str | Path, scans: str | Path | None = None) -> list[ReviewedCase]:
    """The accepted and corrected cases. `scans` is the cohort's folder, if it is no longer where the batch ran."""
    out = Path(out)
    index = read_index(out)
    approved = {}
    for entry in index.entries:
        with suppress(Refusal):  # A case with no result cannot have been approved.
            findings = read_findings(out / entry.name)
            if entry.refusal is None and review_of(out / entry.name, findings)[0].is_approved:
                approved[entry] = findings
    if not approved:
        return []
    if (root := find_scans(out, index, scans)) is None:
        raise scans_not_found(out)
    cases = [
        ReviewedCase(
            name=entry.name,
            scan=entry.scan_in(root, series_of(findings)),
            series=series_of(findings),
            lungs=out / entry.name / LUNGS,
            opacities=out / entry.name / OPACITIES,
            patient=entry.patient,
            corrected=findings.edited,
        )
        for entry, findings in approved.items()
    ]
    return _joined(cases, [findings.source["patient_check"] for findings in approved.values()])


def series_of(findings: Findings) -> str | None:
    """What reads the same series again."""
    return findings.source["series_option"] or findings.source["series_uid"]


def _joined(cases: list[ReviewedCase], checks: list[str | None]) -> list[ReviewedCase]:
    """The batch does not look into zips, but their results tell patients apart. Two that pass for one do no harm."""
    patients = [case.patient for case in cases]
    for place, check in enumerate(checks):
        if check:
            own, first = patients[place], patients[checks.index(check)]
            patients = [first if patient == own else patient for patient in patients]
    return [replace(case, patient=patient) for case, patient in zip(cases, patients, strict=True)]

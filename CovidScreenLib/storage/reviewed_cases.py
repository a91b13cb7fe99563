"""The cases of a batch whose masks a reviewer has approved, as data to learn from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.export.mask_files import LUNGS, OPACITIES
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.batch_index import IndexEntry, find_scans, holds_scans, read_index, scans_not_found
from CovidScreenLib.storage.results import is_result_of, read_findings, series_of
from CovidScreenLib.storage.stored import StoredResult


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
            sentence = "{file} is not the scan that was reviewed as {case}. Run the batch again, and review that case."
            raise Refusal("another_scan", sentence, file=self.scan, case=Private(self.name))
        return scan


def reviewed_cases(out: str | Path, scans: str | Path | None = None) -> list[ReviewedCase]:
    """The accepted and corrected cases. `scans` is the cohort's folder, if it is no longer where the batch ran."""
    out = Path(out)
    index = read_index(out)
    approved = {}
    for entry in index.entries:
        with suppress(Refusal):  # A case with no result cannot have been approved.
            if entry.refusal is None and (stored := StoredResult(out / entry.name)).has_approved_masks:
                approved[entry] = stored
    if not approved:
        return []
    is_given = scans is not None and holds_scans(Path(scans), index.entries)  # It may be meant for another batch.
    if (root := find_scans(out, index, scans if is_given else None)) is None:
        raise scans_not_found(out)
    cases = [_case(entry, stored, root) for entry, stored in approved.items()]
    signs = [(stored.findings.source["patient_check"], stored.history.scan) for stored in approved.values()]
    for kind in zip(*signs, strict=True):
        cases = _joined(cases, kind)
    return cases


def _case(entry: IndexEntry, stored: StoredResult, root: Path) -> ReviewedCase:
    series = series_of(stored.findings)
    if (scan := next(entry.scans_in(root, series), None)) is None:
        sentence = "The scan of {case} is no longer in {folder}. Run the batch again."
        raise Refusal("scan_not_found", sentence, case=Private(entry.name), folder=root)
    masks = stored.source / LUNGS, stored.source / OPACITIES
    return ReviewedCase(entry.name, scan, series, *masks, entry.patient, stored.findings.edited)


def _joined(cases: list[ReviewedCase], signs: tuple[str | None, ...]) -> list[ReviewedCase]:
    """Cases that share a sign are of one patient. The batch looks into no zip and compares no voxels, so it may not
    know. Two patients who pass for one do no harm.
    """
    patients = [case.patient for case in cases]
    for place, sign in enumerate(signs):
        if sign and (first := patients[signs.index(sign)]) != (own := patients[place]):
            patients = [first if patient == own else patient for patient in patients]
    return [replace(case, patient=patient) for case, patient in zip(cases, patients, strict=True)]

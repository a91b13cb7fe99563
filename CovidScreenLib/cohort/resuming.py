"""What an output folder already holds of a case."""

from contextlib import suppress

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.cohort.jobs import Job, Outcome
from CovidScreenLib.cohort.records import Record
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.folder import promised_files, read_findings
from CovidScreenLib.export.review_marks import result_digest


def settled_outcome(job: Job, record: Record | None) -> Outcome | None:
    """How the case ended, if `record` is of this very job and its outcome is whole."""
    if record is None or record.fingerprint != job.fingerprint:
        return None
    result = result_digest(job.folder)
    if result and result != record.outdated_result:
        with suppress(Refusal):
            findings = read_findings(job.folder)
            if findings.edited or record.refusal or is_whole(job, findings):
                return Outcome()
    if record.refusal:
        stale = " Its folder still holds the result of an earlier run." if result else ""
        return Outcome(record.refusal + stale, is_the_scans=True)
    return None


def is_whole(job: Job, findings: Findings) -> bool:
    promised = promised_files(findings, job.outputs["report"], job.outputs["dicom"])
    return all((job.folder / name).is_file() for name in promised)

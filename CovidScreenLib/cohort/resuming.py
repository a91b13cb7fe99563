"""What an output folder already holds of a case."""

from contextlib import suppress
from pathlib import Path

from CovidScreenLib.cohort.jobs import Job
from CovidScreenLib.cohort.records import Record, result_digest
from CovidScreenLib.cohort.table import Row, analysed_row, refused_row
from CovidScreenLib.errors import Refusal
from CovidScreenLib.export.folder import LUNGS, OPACITIES, REPORT, RESULT, SEGMENTATION, read_findings


def settled_row(job: Job, record: Record | None, dicom: bool) -> Row | None:
    """The case's row, if `record` is of this very job and its outcome is whole."""
    if record is None or record.fingerprint != job.fingerprint:
        return None
    folder = Path(job.out) / job.name
    result = result_digest(folder)
    if result and result != record.outdated_result:
        with suppress(Refusal):
            findings = read_findings(folder)
            if findings.edited or record.refusal or all((folder / name).is_file() for name in _promised(job)):
                no_dicom = dicom and not job.outputs["dicom"]
                notes = ["No DICOM objects were written, as the input is not DICOM."] if no_dicom else []
                return analysed_row(job.name, job.input, findings, notes)
    if record.refusal:
        stale = " Its folder still holds the result of an earlier run." if result else ""
        return refused_row(job.name, job.input, record.refusal + stale)
    return None


def _promised(job: Job) -> list[str]:
    optional = {"report": [REPORT], "dicom": ["segmentation.dcm", "measurements.dcm"]}
    return [LUNGS, OPACITIES, SEGMENTATION, *(name for key in optional if job.outputs[key] for name in optional[key])]


def protected_row(job: Job) -> Row | None:
    """Nobody's corrections are overwritten."""
    with suppress(Refusal):
        if read_findings(Path(job.out) / job.name).edited and not job.options["edited_from"]:
            reason = f"Its folder holds hand-edited masks from other input or options. Move {RESULT} away to redo it."
            return refused_row(job.name, job.input, reason)
    return None

"""One job of a batch, from its scan to its result folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from CovidScreenLib import api
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort.rewriting import outputs_in, rewrite
from CovidScreenLib.cohort.running.jobs import Job, Outcome, is_whole
from CovidScreenLib.cohort.table.contact_sheet import save_preview
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.scans.itk_files import TemporaryFolderError
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.folder import Claim
from CovidScreenLib.storage.history import ReviewState, result_digest, review_of, write_mark
from CovidScreenLib.storage.lock import WAIT_FOR_A_WRITE_SECONDS, locked
from CovidScreenLib.storage.recognition import is_result_of
from CovidScreenLib.storage.records import Record, read_record, write_record
from CovidScreenLib.storage.results import RESULT, ResultFolder, read_findings, write_result

IN_THE_TABLE = ("ID", "Study date", "Age", "Sex")
"""The only identifiers that a record keeps."""


def run_case(job: Job, progress: Progress) -> Outcome:
    """A refusal that is raised is the output folder's, and ends the batch."""
    try:
        return _run_case(job, progress)
    except Refusal:
        raise
    except Exception as error:
        return Outcome(_reason(error))


def _run_case(job: Job, progress: Progress) -> Outcome:
    options = replace(Options(**job.options), model=tuple(job.options["model"]))
    files = api.input_files(job.scan, options)
    folder = ResultFolder(job.folder, overwrite=job.overwrite, inputs=files)
    try:
        standing = _approval_of(folder) if job.keeps_approved else None
        if not standing:
            folder.check()
    except Refusal as refusal:
        return _of_the_folder(refusal)
    try:
        inputs = api.read(job.scan, options, progress)
    except Exception as error:
        return Outcome(_reason(error), is_the_scans=isinstance(error, Refusal) and not _is_the_machines(error))
    try:
        if standing is ReviewState.CORRECTED or job.origin != job.earlier_origin:
            _require_no_other_scans_result(job, inputs.scan)
        if standing and is_result_of(inputs.scan, job.folder, read_findings(job.folder)):
            _keep(job, inputs.scan)
            return Outcome()
        result = api.analyze_inputs(inputs, files, progress)
    except Exception as error:
        return Outcome(_reason(error))
    try:
        _save(job, result, replace(folder, inputs=(*files, *result.scan.source.dicom_files)))
    except Exception as error:
        return _of_the_folder(error)
    return Outcome()


def _approval_of(folder: ResultFolder) -> ReviewState | None:
    """Corrected or accepted, if the folder holds such a result and no other claim."""
    with suppress(OSError, Refusal):  # `check` names the cause.
        claims = folder.claims()
        if claims == {RESULT: Claim.CORRECTED}:
            return ReviewState.CORRECTED
        if not claims and review_of(folder.path, read_findings(folder.path))[0] is ReviewState.ACCEPTED:
            return ReviewState.ACCEPTED
    return None


def _keep(job: Job, scan: Scan) -> None:
    """The masks and findings stay. The report and the DICOM objects become those that are asked for now."""
    out, findings = Path(job.out), read_findings(job.folder)
    earlier = read_record(out, job.name)
    written_with = earlier.outputs if earlier and earlier.outputs else outputs_in(job.folder)
    if written_with != job.outputs or not (findings.edited or is_whole(job, findings)):
        with locked(job.folder, WAIT_FOR_A_WRITE_SECONDS):
            state, note = review_of(job.folder, findings)
            rewrite(job.folder, api.open_result(job.folder, scan), job.outputs)
            if not state.waits:
                write_mark(job.folder, accepted=state.is_approved, note=note)
    write_record(out, job.name, replace(_record_of(job, scan), pictured=earlier.pictured if earlier else None))


def _record_of(job: Job, scan: Scan) -> Record:
    identity = None
    if job.outputs["identify"]:
        identity = {label: value for label, value in patient_identity(scan.source).items() if label in IN_THE_TABLE}
    return replace(job.record(), origin=job.origin, identity=identity)


def _require_no_other_scans_result(job: Job, scan: Scan) -> None:
    """By content, as the cohort may have moved."""
    if job.overwrite or not (job.folder / RESULT).exists():
        return
    if not is_result_of(scan, job.folder, read_findings(job.folder)):
        raise Refusal(
            f"{job.folder / RESULT} is the result of another scan of this name, and was kept. "
            "Choose another output folder, move that case away, or give --overwrite."
        )


def _save(job: Job, result: api.Result, folder: ResultFolder) -> None:
    out = Path(job.out)
    record = replace(_record_of(job, result.scan), pictured=result.involvement_percent["total"])
    with folder.writing() as staging:
        write_result(result, staging, **job.outputs)
        save_preview(result, out, job.name)
        write_record(out, job.name, replace(record, outdated_result=result_digest(job.folder)))
    write_record(out, job.name, record)


def _of_the_folder(error: Exception) -> Outcome:
    if isinstance(error, Refusal) and isinstance(error.__cause__, OSError):
        raise error
    return Outcome(_reason(error))


def _is_the_machines(error: BaseException) -> bool:
    """As a full temporary folder or a share that is away. The OSError of a damaged file has no number."""
    return any(isinstance(cause, MemoryError) or getattr(cause, "errno", None) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory to analyse this case."
    if isinstance(error, TemporaryFolderError):
        return str(error.strerror)
    return str(error) if isinstance(error, Refusal) else f"The analysis failed unexpectedly: {error!r}."

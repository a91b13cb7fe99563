"""One job of a batch, from its scan to its result folder."""

import errno
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from CovidScreenLib import api
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort.running.jobs import Job, Outcome, has_correction
from CovidScreenLib.cohort.table.contact_sheet import write_preview
from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.scans.itk_files import TemporaryFolderError
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.records import read_record, write_record
from CovidScreenLib.storage.results import Provenance, ResultFolder, is_result_of
from CovidScreenLib.storage.saving import save_correction_again, save_result
from CovidScreenLib.storage.stored import StoredResult
from CovidScreenLib.storage.trails import trail_to

IN_THE_TABLE = ("ID", "Accession number", "Study date", "Age", "Sex")
"""The only identifiers that a batch keeps."""
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""Every later case would fail too. Any other trouble with a result folder, such as an open report, is that case's."""


def run_case(job: Job, progress: Progress) -> Outcome:
    """A refusal that is raised ends the batch."""
    try:
        return _run_case(job, progress)
    except Exception as error:
        if isinstance(error, Refusal) and error.code == "unwritable" and _numbers_of(error) & set(NO_ROOM):
            raise
        return Outcome.of(_reason(error))


def _run_case(job: Job, progress: Progress) -> Outcome:
    options = replace(Options(**job.options), model=tuple(job.options["model"]))
    files = api.input_files(job.scan, options)
    folder = ResultFolder(job.folder, overwrite=job.overwrite, inputs=files, asks_about_corrections=False)
    folder.check()
    inputs = None
    try:
        if job.refusal:
            raise Refusal(job.refusal)
        inputs = api.read(job.scan, options, progress)
        _require_no_other_cohorts_result(job, inputs.scan)
        result = api.analyze_inputs(inputs, files, progress)
    except Refusal as refusal:
        if _correction_stands(job, folder):
            return Outcome()
        is_the_machines = any(isinstance(cause, MemoryError) for cause in _causes(refusal)) or _numbers_of(refusal)
        return Outcome.of(refusal.notice, is_the_scans=inputs is None and not is_the_machines)
    if read_record(Path(job.out), job.name) is None:  # So that the case is known even if the batch is killed now.
        write_record(Path(job.out), job.name, replace(job.record(), job=None))
    folder.inputs = (*files, *result.scan.source.dicom_files)
    save_result(result, folder, _provenance(job, result.scan), write_preview)
    return Outcome()


def _correction_stands(job: Job, folder: ResultFolder) -> bool:
    """It needs only its scan, so a wrong option, or a mask that is missing or does not fit, costs it nothing."""
    if not has_correction(job):
        return False
    try:
        scan = read_scan(job.scan, job.options["series"])
    except Refusal:
        return False
    return save_correction_again(scan, folder, _provenance(job, scan), write_preview)


def _provenance(job: Job, scan: Scan) -> Provenance:
    identity = None
    if job.outputs.identify:
        identity = {label: value for label, value in patient_identity(scan.source).items() if label in IN_THE_TABLE}
    return Provenance(
        outputs=job.outputs,
        scan=job.trail,
        models=[trail_to(Path(model), job.folder) for model in job.options["model"]],
        job=job.digest,
        choices=job.choices,
        identity=identity,
    )


def _require_no_other_cohorts_result(job: Job, scan: Scan) -> None:
    """A scan that has changed where it lies is the same case, and so is the same scan in a cohort that has moved."""
    stored = None
    with suppress(Refusal):
        stored = StoredResult(job.folder)
    if job.overwrite or stored is None or is_result_of(scan, stored.source, stored.findings):
        return
    record = read_record(Path(job.out), job.name)
    if stored.provenance.scan == job.trail or (record and record.is_from(job.scan)):
        return
    raise Refusal(
        "another_scan",
        "Its folder holds the result of another scan of this name, which was kept. "
        "Choose another output folder, or move that case away.",
        shell="--overwrite replaces that result, and keeps a reader's work on it.",
    )


def _numbers_of(error: BaseException) -> set[int]:
    """The system's, as for a full disk or a share that is away. The OSError of a damaged file has none."""
    return {cause.errno for cause in _causes(error) if isinstance(cause, OSError) and cause.errno}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _reason(error: Exception) -> Notice:
    if isinstance(error, Refusal):
        return error.notice
    if isinstance(error, MemoryError):
        return Notice("out_of_memory", "There is not enough memory to analyse this case.")
    if isinstance(error, TemporaryFolderError):
        return Notice("temporary_folder", "{cause}", cause=error.strerror)
    return Notice(
        "failed", "The analysis failed unexpectedly: {error}.", error=Private(repr(error), type(error).__name__)
    )

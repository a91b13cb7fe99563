"""Analyse every case in a folder."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from CovidScreenLib import extras
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort import overview
from CovidScreenLib.cohort.cases import Case, find_cases
from CovidScreenLib.cohort.jobs import Job, mask_paths, plan_jobs
from CovidScreenLib.cohort.names import name_cases
from CovidScreenLib.cohort.records import Record, prepare_output, read_records, result_digest, write_record
from CovidScreenLib.cohort.resuming import protected_row, settled_row
from CovidScreenLib.cohort.table import Row, Status
from CovidScreenLib.cohort.worker_process import WorkerProcess, threads_for_each
from CovidScreenLib.errors import Refusal
from CovidScreenLib.progress import Progress, portion, silent

ANALYSIS_SHARE = 0.98


@dataclass(frozen=True)
class Cohort:
    rows: list[Row]
    """As in `table`, by column name. A case's result folder is `table.parent / row["case"]`."""
    table: Path
    unchanged: int
    """How many rows an earlier run had settled."""


def run_batch(
    folder: str | Path,
    out: str | Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    report: bool = True,
    dicom: bool = False,
    identify: bool = False,
    retry_refused: bool = False,
    progress: Progress = silent,
    **analyze_options: Any,
) -> Cohort:
    """Analyse each case of `folder` into `out/<case>/`, and write `out/cohort.csv`. Running again resumes.

    A bad case becomes a refused row. `Refusal` is raised only for what stops the whole batch.
    """
    folder, out, options = Path(folder).resolve(), Path(out).resolve(), Options(**analyze_options)
    _check(folder, out, workers, scheduler, dicom)
    progress(0, "Finding the cases")
    records = read_records(out)
    cases = _named_cases(folder, out, options, records)
    jobs = plan_jobs(cases, out, options, {"report": report, "dicom": dicom, "identify": identify})
    rows = {job.name: row for job in jobs if (row := settled_row(job, records.get(job.name), dicom))}
    if retry_refused:
        rows = {name: row for name, row in rows.items() if row["status"] != Status.REFUSED}
    unchanged = len(rows)

    prepare_output(out, cases)
    rows |= {job.name: row for job in jobs if job.name not in rows and (row := protected_row(job))}
    pending = [job for job in jobs if job.name not in rows]
    with closing(_run(pending, workers, scheduler, portion(progress, 0, ANALYSIS_SHARE))) as outcomes:
        for job, refusal in outcomes:
            record = Record(job.input, job.fingerprint)
            if refusal:
                record = Record(job.input, job.fingerprint, refusal, result_digest(out / job.name))
                write_record(out, job.name, record)
            if not (row := settled_row(job, record, dicom)):
                raise Refusal(f"The result of {job.name} is not in {out}. Every worker must share that folder.")
            rows[job.name] = row

    progress(ANALYSIS_SHARE, "Writing the table and the pictures")
    table = [rows[name] for name in cases]
    overview.write_overview(table, out)
    progress(1, "Done")
    return Cohort(table, out / overview.TABLE, unchanged)


def _check(folder: Path, out: Path, workers: int, scheduler: str | None, dicom: bool) -> None:
    if out == folder:
        raise Refusal("The results would mix with the scans. Choose another output folder; a sub-folder will do.")
    if workers < 1:
        raise Refusal("A batch needs at least one worker.")
    if workers > 1 and scheduler:
        raise Refusal("Give a number of workers or a scheduler, not both: a scheduler has workers of its own.")
    if workers > 1 or scheduler:
        extras.require("cohort", "A batch on several workers")
    if dicom:
        extras.require("dicom", "DICOM export")


def _named_cases(folder: Path, out: Path, options: Options, records: dict[str, Record]) -> dict[str, Case]:
    masks = list(mask_paths(options).values())
    cases = [case for case in find_cases(folder, left_out=[out, *masks]) if case.scan not in masks]
    if folder in masks:
        raise Refusal("The masks need a folder of their own, apart from the scans.")
    if not cases:
        raise Refusal(f"{folder} holds no case: no NIfTI, NRRD or MetaImage file, and no DICOM.")
    inputs_in_out = [path.relative_to(out).parts[0] for path in (folder, *masks) if out in path.parents]
    earlier = {record.input: name for name, record in records.items()}
    return name_cases(cases, earlier, reserved=[*overview.FILES, *inputs_in_out])


def _run(jobs: list[Job], workers: int, scheduler: str | None, progress: Progress) -> Generator[tuple[Job, str | None]]:
    """Each job as it ends, with its refusal. With none to analyse, nothing is started."""
    yield from ((job, job.refusal) for job in jobs if job.refusal)
    jobs = [job for job in jobs if not job.refusal]
    if jobs and (workers > 1 or scheduler):
        from CovidScreenLib.cohort.cluster import run_on_cluster

        progress(0, f"0 of {len(jobs)} cases")
        with closing(run_on_cluster(jobs, workers, scheduler)) as outcomes:
            for done, outcome in enumerate(outcomes, 1):
                yield outcome
                progress(done / len(jobs), f"{done} of {len(jobs)} cases")
        return
    with closing(WorkerProcess(threads_for_each(1))) as worker:
        for done, job in enumerate(jobs):

            def show(fraction: float, step: str, done: int = done, name: str = job.name) -> None:
                progress((done + fraction) / len(jobs), f"Case {done + 1} of {len(jobs)}, {name}: {step}")

            show(0, "Starting")
            yield job, worker.run(job, show)

"""Analyse every case in a folder."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort.discovery.case import Case
from CovidScreenLib.cohort.discovery.names import name_cases, names_by_input, patients_of
from CovidScreenLib.cohort.discovery.survey import Survey, survey
from CovidScreenLib.cohort.overview_folder import OVERVIEW_FILES, OverviewFolder
from CovidScreenLib.cohort.paths_in_text import without_absolute_paths
from CovidScreenLib.cohort.running.jobs import Job, Outcome, Outcomes, mask_paths, plan_jobs, settled_outcome
from CovidScreenLib.cohort.running.pool import run_in_turn, run_side_by_side
from CovidScreenLib.cohort.table.overview import write_overview
from CovidScreenLib.cohort.table.rows import Row
from CovidScreenLib.core import installation as extras
from CovidScreenLib.core.files import real_path
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.storage.batch_index import TABLE, BatchIndex, Entry, names_in_table, relative_path, write_index
from CovidScreenLib.storage.folder import STAGING
from CovidScreenLib.storage.history import result_digest
from CovidScreenLib.storage.lock import WAIT_FOR_A_RUN_SECONDS, locked
from CovidScreenLib.storage.records import Record, clear_cases, prepare_output, read_records, write_record

ANALYSIS_SHARE = 0.98
MOST_PASSED_OVER_NAMED = 5


@dataclass(frozen=True)
class Cohort:
    rows: list[Row]
    """As in `table`, by column name. A case's result folder is `table.parent / row["case"]`."""
    table: Path
    unchanged: int
    """How many rows an earlier run had settled."""
    passed_over: dict[str, str]
    """The files and folders that belong to no case, relative to the cohort's folder, each with the reason."""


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
    overwrite: bool = False,
    progress: Progress = silent,
    **analyze_options: Any,
) -> Cohort:
    """Analyse each case of `folder` into `out/<case>/`, and write `out/cohort.csv`. Running again resumes.

    A bad case becomes a refused row. `Refusal` is raised only for what stops the whole batch.
    """
    folder, out, options = real_path(folder), real_path(out), Options(**analyze_options)
    _check(folder, out, workers, scheduler, dicom)
    masks = list(mask_paths(options).values())
    progress(0, "Finding the cases")
    found = _survey(folder, out, masks)
    known_folders = [folder, out, *masks]
    overview = OverviewFolder(out, overwrite=overwrite)
    overview.check(WAIT_FOR_A_RUN_SECONDS)

    with locked(out, WAIT_FOR_A_RUN_SECONDS):
        records = read_records(out)
        cases = _named(found.cases, records, [path for path in known_folders if out in path.parents], out)
        outputs = {"report": report, "dicom": dicom, "identify": identify}
        jobs = plan_jobs(cases, out, options, outputs)
        ended = {job.name: outcome for job in jobs if (outcome := settled_outcome(job, records.get(job.name)))}
        if retry_refused:
            ended = {name: outcome for name, outcome in ended.items() if not outcome.refusal}
        unchanged = len(ended)
        pending = [_in_view_of(records.get(job.name), job, overwrite) for job in jobs if job.name not in ended]

        prepare_output(out)
        try:
            with closing(_run(pending, workers, scheduler, portion(progress, 0, ANALYSIS_SHARE))) as outcomes:
                for job, outcome in outcomes:
                    ended[job.name] = _settle(job, outcome, known_folders)
        finally:
            clear_cases(out, cases)

        progress(ANALYSIS_SHARE, "Writing the table and the pictures")
        index = BatchIndex(
            entries=_entries(cases, ended, folder, known_folders),
            scans=relative_path(folder, out),
            masks=[relative_path(path, out) for path in masks],
            models=[relative_path(Path(model), out) for model in jobs[0].options["model"]],
            settings={name: getattr(options, name) for name in ("series", "ground_glass_hu", "consolidation_hu")},
            outputs=outputs,
            passed_over={str(path): reason for path, reason in found.passed_over.items()},
        )
        write_index(out, index)
        rows = write_overview(index, overview)
    progress(1, "Done")
    return Cohort(rows, out / TABLE, unchanged, index.passed_over)


def _check(folder: Path, out: Path, workers: int, scheduler: str | None, dicom: bool) -> None:
    if out == folder:
        raise Refusal("The results would mix with the scans. Choose another output folder; a sub-folder will do.")
    if workers < 1:
        raise Refusal("A batch needs at least one worker.")
    if workers > 1 and scheduler:
        raise Refusal("Give a number of workers or a scheduler, not both: a scheduler has workers of its own.")
    if scheduler:
        extras.require("cohort", "A batch on a Dask cluster")
    if dicom:
        extras.require("dicom", "DICOM export")


def _survey(folder: Path, out: Path, masks: list[Path]) -> Survey:
    if folder in masks:
        raise Refusal("The masks need a folder of their own, apart from the scans.")
    found = survey(folder, dict.fromkeys(masks, "given as masks") | {out: "the output folder"})
    if not found.cases:
        named = list(found.passed_over.items())[:MOST_PASSED_OVER_NAMED]
        others = "".join(f" Passed over {path}: {reason}." for path, reason in named)
        raise Refusal(f"{folder} holds no case: no NIfTI, NRRD or MetaImage file, no zip and no DICOM.{others}")
    return found


def _named(cases: list[Case], records: dict[str, Record], inputs_in_out: list[Path], out: Path) -> dict[str, Case]:
    reserved = [*OVERVIEW_FILES, STAGING, *(path.relative_to(out).parts[0] for path in inputs_in_out)]
    unrecorded = {source: name for source, name in names_in_table(out).items() if name not in records}
    return name_cases(cases, unrecorded | names_by_input(cases, records), reserved)


def _in_view_of(record: Record | None, job: Job, overwrite: bool) -> Job:
    """The job, with what it may do to an earlier result."""
    if overwrite or record is None:
        return replace(job, overwrite=overwrite, earlier_origin=record.origin if record else None)
    return replace(job, earlier_origin=record.origin, keeps_approved=record.choices in (None, job.choices))


def _settle(job: Job, outcome: Outcome, known_folders: list[Path]) -> Outcome:
    """Also records a refusal that is the scan's."""
    out, record = Path(job.out), job.record()
    if outcome.refusal:
        if not outcome.is_the_scans:
            return outcome
        refusal = without_absolute_paths(outcome.refusal, known_folders)
        record = replace(record, refusal=refusal, outdated_result=result_digest(job.folder), origin=job.earlier_origin)
        write_record(out, job.name, record)
    if settled := settled_outcome(job, record):
        return settled
    raise Refusal(f"The result of {job.name} is not in {out}. Every worker must share that folder.")


def _entries(cases: dict[str, Case], ended: dict[str, Outcome], folder: Path, known_folders: list[Path]) -> list[Entry]:
    patients, entries = patients_of(cases), []
    for name, case in cases.items():
        refusal = ended[name].refusal
        refusal = refusal and without_absolute_paths(refusal, known_folders)
        entries.append(Entry(name, str(case.input), case.scan.relative_to(folder).as_posix(), patients[name], refusal))
    return entries


def _run(jobs: list[Job], workers: int, scheduler: str | None, progress: Progress) -> Outcomes:
    """With no job to analyse, nothing is started."""
    yield from ((job, Outcome(job.refusal, is_the_scans=True)) for job in jobs if job.refusal)
    jobs = [job for job in jobs if not job.refusal]
    if not jobs:
        return
    if scheduler:
        from CovidScreenLib.cohort.running.cluster import run_on_cluster

        yield from _counted(run_on_cluster(jobs, scheduler), len(jobs), progress)
    elif workers > 1:
        yield from _counted(run_side_by_side(jobs, workers), len(jobs), progress)
    else:
        yield from run_in_turn(jobs, progress)


def _counted(outcomes: Outcomes, total: int, progress: Progress) -> Outcomes:
    progress(0, f"0 of {total} cases")
    with closing(outcomes):
        for done, outcome in enumerate(outcomes, 1):
            yield outcome
            progress(done / total, f"{done} of {total} cases")

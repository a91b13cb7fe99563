"""Analyse every case in a folder."""

from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort.discovery.case import FoundCase
from CovidScreenLib.cohort.discovery.names import earlier_names, name_cases, patients_of
from CovidScreenLib.cohort.discovery.survey import Survey, survey, without_names
from CovidScreenLib.cohort.migration import migrated
from CovidScreenLib.cohort.review_cases import LostWork
from CovidScreenLib.cohort.running.jobs import (
    Job,
    Outcome,
    Outcomes,
    has_correction,
    mask_paths,
    plan_jobs,
    settled_outcome,
)
from CovidScreenLib.cohort.running.pool import run_in_turn, run_side_by_side
from CovidScreenLib.cohort.table.overview import OVERVIEW_FILES, overview_folder, redraw
from CovidScreenLib.cohort.table.rows import Row
from CovidScreenLib.core import installation
from CovidScreenLib.core.files import real_path, writing_to
from CovidScreenLib.core.formats import Damaged
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.networks.models import model_paths
from CovidScreenLib.storage.batch_index import (
    TABLE,
    BatchIndex,
    IndexEntry,
    is_batch_output,
    names_in_table,
    read_index,
    write_index,
)
from CovidScreenLib.storage.folder import WAIT_FOR_A_RUN_SECONDS, held, recover
from CovidScreenLib.storage.history import REVIEWS
from CovidScreenLib.storage.records import RECORDS, Record, earlier_preview, read_records, write_record
from CovidScreenLib.storage.results import Outputs, result_digest
from CovidScreenLib.storage.stored import StoredResult
from CovidScreenLib.storage.swap import KEPT, STAGING
from CovidScreenLib.storage.trails import as_trail, trail_to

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
    refusals: dict[str, str]
    """By case. Those of this run name the files, which the rows do not."""
    lost: list[LostWork]
    """A reader's work on scans that are no longer among the cases."""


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
    outputs = Outputs(report, dicom, identify)
    _check(folder, out, workers, scheduler, dicom)
    masks = list(mask_paths(options).values())
    progress(0, "Finding the cases")
    found = _survey(folder, out, masks)
    if is_batch_output(out):
        with suppress(Damaged):  # Then it never finished, and each case is migrated as it is done again.
            migrated(out, read_index(out))
    overview_folder(out, overwrite=overwrite).check()
    records = read_records(out)
    cases = _named(found.cases, records, [path for path in (folder, *masks) if out in path.parents], out)
    jobs = plan_jobs(cases, out, options, outputs, overwrite)

    with held(out / RECORDS, WAIT_FOR_A_RUN_SECONDS):
        ended = {job.name: outcome for job in jobs if (outcome := settled_outcome(job, records.get(job.name)))}
        if retry_refused:
            ended = {name: outcome for name, outcome in ended.items() if not outcome.refusal}
        unchanged, pending = len(ended), [job for job in jobs if job.name not in ended]
        try:
            with closing(_run(pending, workers, scheduler, portion(progress, 0, ANALYSIS_SHARE))) as outcomes:
                for job, outcome in outcomes:
                    ended[job.name] = _recorded(job, outcome, records.get(job.name))
        finally:
            _recover(out)

        progress(ANALYSIS_SHARE, "Writing the table and the pictures")
        passed_over = {str(path): reason for path, reason in found.passed_over.items()}
        index = BatchIndex(
            entries=_entries(cases, ended, folder, identify),
            scans=trail_to(folder, out),
            models=[trail_to(model, out) for model in model_paths(options.model)],
            settings={name: getattr(options, name) for name in ("series", "ground_glass_hu", "consolidation_hu")},
            outputs=asdict(outputs),
            passed_over=list(passed_over.items()) if identify else without_names(found.passed_over),
        )
        with held(out):
            write_index(out, index)
        rows, lost = redraw(out, index, overwrite)
    progress(1, "Done")
    refusals = {name: ended[name].in_full or refusal for name in cases if (refusal := ended[name].refusal)}
    return Cohort(rows, out / TABLE, unchanged, passed_over, refusals, lost)


def _check(folder: Path, out: Path, workers: int, scheduler: str | None, dicom: bool) -> None:
    if out == folder:
        sentence = "The results would mix with the scans. Choose another output folder; a sub-folder will do."
        raise Refusal("output_among_scans", sentence)
    if workers < 1:
        raise Refusal("no_worker", "A batch needs at least one worker.")
    if workers > 1 and scheduler:
        sentence = "Give a number of workers or a scheduler, not both: a scheduler has workers of its own."
        raise Refusal("workers_and_scheduler", sentence)
    if scheduler:
        installation.require("cohort", "A batch on a Dask cluster")
    if dicom:
        installation.require("dicom", "DICOM export")


def _survey(folder: Path, out: Path, masks: list[Path]) -> Survey:
    if folder in masks:
        raise Refusal("masks_among_scans", "The masks need a folder of their own, apart from the scans.")
    found = survey(folder, dict.fromkeys(masks, "given as masks") | {out: "the output folder"})
    if not found.cases:
        named = list(found.passed_over.items())[:MOST_PASSED_OVER_NAMED]
        raise Refusal(
            "no_case",
            "{folder} holds no case: no NIfTI, NRRD or MetaImage file, no zip and no DICOM.{others}",
            folder=folder,
            others=Private("".join(f" Passed over {path}: {reason}." for path, reason in named), ""),
        )
    return found


def _named(
    cases: list[FoundCase], records: dict[str, Record], inputs_in_out: list[Path], out: Path
) -> dict[str, FoundCase]:
    reserved = [*OVERVIEW_FILES, STAGING, KEPT, REVIEWS, *(path.relative_to(out).parts[0] for path in inputs_in_out)]
    unrecorded = {name: Record(source) for name, source in names_in_table(out).items() if name not in records}
    return name_cases(cases, earlier_names(cases, records | unrecorded), reserved)


def _recorded(job: Job, outcome: Outcome, earlier: Record | None) -> Outcome:
    """A refusal is recorded only if it is the scan's."""
    out, record = Path(job.out), job.record()
    if outcome.refusal and not outcome.is_the_scans:
        return outcome
    if outcome.refusal:
        origin = earlier.origin if earlier else None
        record = replace(record, refusal=outcome.refusal, outdated_result=result_digest(job.folder), origin=origin)
    write_record(out, job.name, record)
    with writing_to(out / RECORDS):
        earlier_preview(out, job.name).unlink(missing_ok=True)
    if settled := settled_outcome(job, record):
        return replace(settled, in_full=outcome.in_full)
    with suppress(Refusal):
        if StoredResult(job.folder).provenance.job == job.digest:  # A reader has just corrected a copy of its scan.
            return outcome
    sentence = "The result of {case} is not in {folder}. Every worker must share that folder."
    raise Refusal("folder_not_shared", sentence, case=Private(job.name), folder=out)


def _recover(out: Path) -> None:
    """What a killed worker left may name the patient. A folder that another run is writing to is passed over."""
    for folder in out.glob("[!.]*/"):
        with suppress(Refusal, OSError):
            recover(folder, WAIT_FOR_A_RUN_SECONDS)


def _entries(cases: dict[str, FoundCase], ended: dict[str, Outcome], folder: Path, identify: bool) -> list[IndexEntry]:
    patients, entries = patients_of(cases), []
    for name, case in cases.items():
        paths = case.input, PurePosixPath(*case.scan.relative_to(folder).parts)
        source, scan = (str(path) if identify else as_trail(path, name) for path in paths)
        entries.append(IndexEntry(name, source, scan, patients[name], ended[name].refusal))
    return entries


def _run(jobs: list[Job], workers: int, scheduler: str | None, progress: Progress) -> Outcomes:
    """With no job to analyse, nothing is started."""
    refused = {job.name: job.refusal for job in jobs if job.refusal and not has_correction(job)}
    yield from ((job, Outcome.of(refused[job.name], is_the_scans=True)) for job in jobs if job.name in refused)
    jobs = [job for job in jobs if job.name not in refused]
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

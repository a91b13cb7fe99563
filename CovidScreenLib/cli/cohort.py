"""The commands on many patients: `batch` and `agree`."""

from pathlib import Path
from typing import Any

import click

import CovidScreenLib
from CovidScreenLib.cli.console import cleaning_up_when_terminated, progress_bar
from CovidScreenLib.cli.options import analysis_options, overwrite_option

MOST_SHOWN = 40
"""About a screen. Only the terminal names the files, as the tables may be passed on."""


@click.command("batch")
@click.argument("folder", type=click.Path(path_type=Path))
@analysis_options
@click.option("--workers", type=click.IntRange(min=1), default=1, metavar="N", help="Cases to analyse at once.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on an existing Dask cluster.")
@click.option("--retry-refused", is_flag=True, help="Try the refused cases again, though nothing has changed.")
def batch(folder: Path, out: Path, **options: Any) -> None:
    """Analyse every case in FOLDER: image files and zips at any depth, and sub-folders of DICOM.

    Running again does only what is missing or has changed. For your own masks, give --lungs, --opacities or --lobes a
    folder in which each mask is named after its case.
    """
    with cleaning_up_when_terminated(), progress_bar() as progress:
        cohort = CovidScreenLib.run_batch(folder, out, progress=progress, **options)
    _tell_first([f"{case}: {reason}" for case, reason in cohort.refusals.items()])
    _tell_first([f"Passed over {path}: {reason}" for path, reason in cohort.passed_over.items()])
    if cohort.passed_over:
        click.echo(f"Files and folders passed over: {len(cohort.passed_over)}. See passed_over.csv.")
    if outdated := sum(row.get("review") == "outdated" for row in cohort.rows):
        click.echo(f"Cases to review again, as their scan or masks have changed since they were marked: {outdated}.")
    if cohort.lost:
        names = click.format_filename(", ".join(work.last_step.case for work in cohort.lost[:MOST_SHOWN]))
        click.echo(f"A reader's work is kept, but its scan has changed or gone: {names}. See lost_reviews.csv.")
    analysed, graded = len(cohort.rows) - len(cohort.refusals), sum(row["grade"] is not None for row in cohort.rows)
    click.echo(
        f"{analysed} analysed ({analysed - graded} of them not graded), {len(cohort.refusals)} refused; "
        f"{cohort.unchanged} unchanged since the last run. See {click.format_filename(cohort.table)}"
    )


def _tell_first(lines: list[str]) -> None:
    for line in lines[:MOST_SHOWN]:
        click.echo(click.format_filename(line), err=True)


def _kinds_by_heading(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    kinds = {}
    for words in given:
        heading, _, kind = words.rpartition("=")
        if not heading:
            raise click.BadParameter(f"write it as HEADING=KIND, not '{words}'.")
        kinds[heading.strip()] = kind.strip().lower()
    return kinds


@click.command("agree")
@click.argument("results", type=click.Path(path_type=Path))
@click.argument("readings", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where the figures go.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_kinds_by_heading,
    metavar="HEADING=KIND",
    help="What a column holds: grade, disease, score, percent (of both lungs), worse-percent, right-percent, "
    "left-percent, a lobe's score (rul-score, rml-score, rll-score, lul-score, lll-score), case, reader or ignore. "
    "May be repeated.",
)
@click.option("--automatic", is_flag=True, help="Score the results as they were before any review.")
@click.option("--without-rejected", is_flag=True, help="Leave out the cases that were rejected in the review.")
@overwrite_option
def agree_command(results: Path, readings: Path, out: Path, **options: Any) -> None:
    """Hold a batch's RESULTS, corrections included, against one or more readers.

    READINGS is a CSV or .xlsx table with a case column, and a column of grades, percents, bands or scores for each
    reader. Or it has a line for each reader of a case, and a column that names the reader.
    """
    from CovidScreenLib.cohort.agreement.agree import REPORT, agree
    from CovidScreenLib.cohort.agreement.agreement import summary_of

    agreement = agree(results, readings, out, **options)
    click.echo(click.format_filename(summary_of(agreement)))
    for note in agreement.notes:
        click.echo(f"Note: {click.format_filename(note)}")
    click.echo(f"See {click.format_filename(out / REPORT)}")

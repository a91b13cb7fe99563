from pathlib import Path
from typing import Any

import click

import CovidScreenLib
from CovidScreenLib.cli.console import cleaning_up_when_terminated, progress_bar
from CovidScreenLib.cli.options import analysis_options

MOST_REFUSALS_SHOWN = MOST_PASSED_OVER_SHOWN = 10


@click.command("batch")
@click.argument("folder", type=click.Path(path_type=Path))
@analysis_options
@click.option("--workers", type=click.IntRange(min=1), default=1, metavar="N", help="Cases to analyse at once.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on an existing Dask cluster.")
@click.option("--retry-refused", is_flag=True, help="Try the refused cases again, though nothing has changed.")
def command(folder: Path, out: Path, **options: Any) -> None:
    """Analyse every case in FOLDER: image files and zips at any depth, and sub-folders of DICOM.

    Running again does only what is missing or has changed. For your own masks, give --lungs, --opacities or --lobes a
    folder in which each mask is named after its case.
    """
    with cleaning_up_when_terminated(), progress_bar() as progress:
        cohort = CovidScreenLib.run_batch(folder, out, progress=progress, **options)
    refused = [row for row in cohort.rows if row["status"] == "refused"]
    for row in refused[:MOST_REFUSALS_SHOWN]:
        click.echo(f"{click.format_filename(row['case'])}: {click.format_filename(row['reason'])}", err=True)
    for path, reason in list(cohort.passed_over.items())[:MOST_PASSED_OVER_SHOWN]:
        click.echo(f"Passed over {click.format_filename(path)}: {reason}", err=True)
    if cohort.passed_over:
        click.echo(f"Files and folders passed over: {len(cohort.passed_over)}. See passed_over.csv.")
    if outdated := sum(row.get("review") == "outdated" for row in cohort.rows):
        click.echo(f"Cases to review again, as their masks have changed since they were marked: {outdated}.")
    analysed, graded = len(cohort.rows) - len(refused), sum(row["grade"] is not None for row in cohort.rows)
    click.echo(
        f"{analysed} analysed ({analysed - graded} of them not graded), {len(refused)} refused; "
        f"{cohort.unchanged} unchanged since the last run. See {click.format_filename(cohort.table)}"
    )

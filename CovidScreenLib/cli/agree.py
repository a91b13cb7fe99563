from pathlib import Path
from typing import Any

import click

from CovidScreenLib.cli.options import overwrite_option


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

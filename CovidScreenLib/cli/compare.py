import sys
from pathlib import Path
from typing import Any

import click

import CovidScreenLib
from CovidScreenLib.cli.console import progress_bar
from CovidScreenLib.cli.main import INCOMPLETE
from CovidScreenLib.cli.options import overwrite_option


@click.command("compare")
@click.argument("earlier", type=click.Path(path_type=Path))
@click.argument("later", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where the comparison goes.")
@click.option(
    "--scans",
    nargs=2,
    type=click.Path(path_type=Path),
    metavar="EARLIER LATER",
    help="The two CTs, if the results no longer find them.",
)
@click.option("--identify", is_flag=True, help="Name the patient and the dates on the PDF.")
@click.option("--dicom", is_flag=True, help="Also write the PDF as DICOM, in the later study.")
@click.option("--ignore-dates", is_flag=True, help="Take the order as given, whatever the headers' dates say.")
@overwrite_option
def compare(earlier: Path, later: Path, out: Path, **options: Any) -> None:
    """Compare two result folders of one patient: the change by lung, lobe and region, and a map of it."""
    from CovidScreenLib.export.dicom import NO_DICOM

    with progress_bar() as progress:
        comparison = CovidScreenLib.compare(earlier, later, out, progress=progress, **options)
    click.echo(comparison.summary)
    click.echo("Opacity: " + ", ".join(f"{volume:.0f} mL {kind}" for kind, volume in comparison.opacity_ml.items()))
    for warning in comparison.warnings:
        click.echo(f"Warning: {warning}")
    if any(warning.code == NO_DICOM for warning in comparison.warnings):
        sys.exit(INCOMPLETE)

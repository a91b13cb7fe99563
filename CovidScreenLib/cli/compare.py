from pathlib import Path

import click

import CovidScreenLib
from CovidScreenLib.cli.console import progress_bar
from CovidScreenLib.cli.options import overwrite_option


@click.command("compare")
@click.argument("earlier", type=click.Path(path_type=Path))
@click.argument("later", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where the comparison goes.")
@overwrite_option
def command(earlier: Path, later: Path, out: Path, overwrite: bool) -> None:
    """Compare two result folders of one patient: the change by lung and region, and a map of it."""
    with progress_bar() as progress:
        comparison = CovidScreenLib.compare(earlier, later, out, progress=progress, overwrite=overwrite)
    click.echo(comparison.summary)
    click.echo("Opacity: " + ", ".join(f"{volume:.0f} mL {kind}" for kind, volume in comparison.opacity_ml.items()))
    for warning in comparison.warnings:
        click.echo(f"Warning: {warning}")

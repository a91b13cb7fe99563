from pathlib import Path
from typing import Any

import click

import CovidScreenLib
from CovidScreenLib.cli.analysis_options import analysis_options
from CovidScreenLib.cli.progress_bar import progress_bar


@click.command("analyze")
@click.argument("scan", metavar="INPUT", type=click.Path(path_type=Path))
@analysis_options
def command(scan: Path, out: Path, dicom: bool, report: bool, identify: bool, **options: Any) -> None:
    """Analyse one chest CT: a DICOM folder or file, NIfTI, NRRD or MetaImage."""
    from CovidScreenLib.cli.summary import summary

    with progress_bar() as progress:
        result = CovidScreenLib.analyze(scan, progress=progress, **options)
        progress(1, "Writing the result")
        result.save(out, report=report, dicom=dicom, identify=identify)
    click.echo(summary(result))

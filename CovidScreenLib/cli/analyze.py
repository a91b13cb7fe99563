"""The commands on one patient: `analyze`, `demo` and `compare`."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import CovidScreenLib
from CovidScreenLib.analysis.wording import summary
from CovidScreenLib.cli.console import cleaning_up_when_terminated, progress_bar
from CovidScreenLib.cli.main import INCOMPLETE
from CovidScreenLib.cli.options import analysis_options, overwrite_option
from CovidScreenLib.core.notices import Refusal

if TYPE_CHECKING:
    from CovidScreenLib.api import Result


@click.command("analyze")
@click.argument("scan", metavar="INPUT", type=click.Path(path_type=Path))
@analysis_options
@click.option(
    "--missing-lobe",
    "missing_lobes",
    multiple=True,
    metavar="LOBE",
    help="A lobe that the patient lacks, such as RUL or 'right upper'. Repeat it for more.",
)
def analyze(scan: Path, out: Path, dicom: bool, report: bool, identify: bool, overwrite: bool, **choices: Any) -> None:
    """Analyse one chest CT: a DICOM folder, file or zip, NIfTI, NRRD or MetaImage."""
    from CovidScreenLib import api
    from CovidScreenLib.analysis.options import Options
    from CovidScreenLib.export.dicom import require_dicom_source
    from CovidScreenLib.inputs import lobes_named
    from CovidScreenLib.storage.results import Outputs, ResultFolder

    missing_lobes = [lobe.words for lobe in lobes_named(choices.pop("missing_lobes"))]
    options = Options(**choices)
    files = api.input_files(scan, options)
    ResultFolder(out, overwrite=overwrite, inputs=files).check()
    with cleaning_up_when_terminated(), progress_bar() as progress:
        inputs = api.read(scan, options, progress)
        if dicom:
            require_dicom_source(inputs.scan.source)
        result = api.analyze_inputs(inputs, files, progress)
        if missing_lobes:
            result = _as_the_reader_left_it(result, out).correct(missing_lobes=missing_lobes, device=options.device)
        progress(1, "Writing the result")
        saved = api.save(result, out, Outputs(report, dicom, identify), overwrite)
    click.echo(summary(result))
    if others := result.scan.source.other_series:
        click.echo(f"--series picks another, by number or UID: {others}.")
    if saved.readers_result_stands:
        click.echo(f"{out} still shows a reader's correction of this scan. Undo it in a review to see this.", err=True)
    if saved.omission:
        click.echo(f"Warning: {saved.omission}", err=True)
        sys.exit(INCOMPLETE)


def _as_the_reader_left_it(result: "Result", out: Path) -> "Result":
    """A declaration is a reader's step too, and on a new analysis it would take the place of their earlier ones."""
    with suppress(Refusal):  # The folder holds no result of this scan.
        earlier = CovidScreenLib.open_result(out, result.scan)
        if earlier.edited or earlier.assessment:
            click.echo(f"The missing lobe is added to the reader's result in {out}, which stands.", err=True)
            return replace(earlier, input_files=result.input_files)
    return result


PERCENT = click.FloatRange(0, 100)
PHANTOM = "phantom.nii.gz"
DEMO_SPACING = (2.5, 1.25, 1.25)


@click.command("demo")
@click.option("--out", default="covidscreen-demo", show_default=True, type=click.Path(path_type=Path), metavar="DIR")
@click.option("--right", default=18.0, show_default=True, type=PERCENT, help="Percent of the right lung involved.")
@click.option("--left", default=6.0, show_default=True, type=PERCENT, help="Percent of the left lung involved.")
@click.option("--diffuse", is_flag=True, help="Diffuse ground glass, not patches on the pleura.")
@overwrite_option
def demo(out: Path, right: float, left: float, diffuse: bool, overwrite: bool) -> None:
    """Analyse a generated chest phantom. Needs no data."""
    from CovidScreenLib.export.mask_files import write_compressed
    from CovidScreenLib.scans.phantom import make_phantom
    from CovidScreenLib.storage.results import RESULT_FILES, Outputs, Provenance, ResultFolder
    from CovidScreenLib.storage.saving import save_result

    folder = ResultFolder(out, (PHANTOM, *RESULT_FILES), overwrite)
    folder.check()
    with progress_bar() as progress:
        progress(0, "Generating the phantom")
        image = make_phantom(right, left, 0 if diffuse else 0.25, diffuse, DEMO_SPACING).image
        result = CovidScreenLib.analyze(image, progress=progress)
        provenance = Provenance(Outputs(), scan=PHANTOM)
        save_result(result, folder, provenance, lambda _, staging: write_compressed(image, staging / PHANTOM))
    click.echo(f"The phantom has opacities in {right:g}% of its right lung and {left:g}% of its left.")
    click.echo(summary(result))
    click.echo(f"The phantom and its result are in {out}")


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

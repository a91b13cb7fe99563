"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path

import click

from CovidScreenLib.core.vocabulary import DEVICES

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Also replace files that are your own, or were changed. Never an input."
)


Command = Callable[..., None]

data_argument = click.argument("data", type=click.Path(path_type=Path))
device_option = click.option("--device", type=click.Choice(DEVICES), default="auto", show_default=True)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
modality_option = click.option(
    "--modality", type=click.Choice(("ct", "xray")), help="Of images that do not state their own."
)
model_out_option = click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Gets model.safetensors."
)
figures_out_option = click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Gets the figures as JSON and plots."
)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


slice_options = _together(
    click.option("--network", type=click.Choice(("algarni", "gilanie")), default="algarni", show_default=True),
    click.option("--size", type=int, help="The side of the input.  [default: 128; gilanie: 64]"),
    modality_option,
    click.option("--epochs", type=click.IntRange(1), help="[default: 30; gilanie: 25]"),
    click.option("--paper-recipe", is_flag=True, help="The paper's optimiser and no augmentation, for large sets."),
    click.option("--nyul/--no-nyul", default=None, help="Nyul's normalisation.  [default: for gilanie]"),
    click.option("--normal-class", metavar="NAME", help="The class without disease, if its name does not say so."),
    seed_option,
    device_option,
)
study_options = _together(
    click.option("--lungs", type=click.Choice(("learned", "unsupervised", "paper")), help="[default: learned]"),
    click.option("--opacities", type=click.Choice(("learned", "spcnn")), help="[default: learned]"),
    click.option(
        "--cache", type=click.Path(path_type=Path), metavar="DIR", help="To share prepared studies among runs."
    ),
    click.option("--workers", type=click.IntRange(1), help="Studies prepared at once.  [default: one a core, up to 8]"),
    device_option,
)


analysis_options = _together(
    click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where results go."),
    click.option("--lungs", metavar="learned|unsupervised|paper|FILE", help="[default: learned]"),
    click.option("--opacities", metavar="learned|spcnn|FILE", help="[default: learned]"),
    click.option(
        "--model", multiple=True, metavar="FILE", help="Your own grader, segmenter or lobe model; repeat for several."
    ),
    device_option,
    click.option("--series", metavar="UID", help="The DICOM series to analyse, by UID or number."),
    click.option("--lobes", metavar="FILE", help="Your own lobes: a segmentation, or TotalSegmentator's folder."),
    click.option("--dicom", is_flag=True, help="Also write DICOM: a SEG, an SR, the report and overlay images."),
    click.option("--report/--no-report", default=True, help="Write report.pdf."),
    click.option(
        "--identify",
        is_flag=True,
        help="Name the patient on the report, and add ID, study date, age and sex to a batch's table.",
    ),
    overwrite_option,
)
"""`out`, `dicom`, `report`, `identify` and `overwrite` are for `Result.save`; the rest are for `analyze`."""

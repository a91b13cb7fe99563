from pathlib import Path
from typing import Any

import click

from CovidScreenLib.cli.console import progress_bar, tell
from CovidScreenLib.cli.options import (
    data_argument,
    device_option,
    model_out_option,
    overwrite_option,
    seed_option,
    slice_options,
    study_options,
)
from CovidScreenLib.core.installation import require
from CovidScreenLib.core.notices import Refusal

NOT_FOR_SIMULATION = ("folds", "prepare_only", "lungs", "opacities", "workers")

command = click.Group("train", help="Train a model on your own data.")


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip() != "none"]


@command.command("grader")
@data_argument
@model_out_option
@overwrite_option
@click.option("--preset", type=click.Choice(("compact", "paper")), default="compact", show_default=True)
@click.option("--classes", type=int, metavar="2|4", help="[default: 4, or 2 if the labels have no grades]")
@click.option("--folds", type=click.IntRange(2), help="Cross-validate first. The paper has 5.")
@click.option("--stages", callback=_names, metavar="LIST", help="[default: C1,C2,C3; paper: P4,P5,P6]")
@click.option(
    "--augmentations",
    callback=_names,
    default="rotation,shift,gamma,noise,elastic",
    show_default=True,
    metavar="LIST|none",
)
@click.option("--lung-mask/--no-lung-mask", default=None, help="Blank all but the lungs.  [default: for paper]")
@click.option(
    "--opacity-mask/--no-opacity-mask", default=None, help="Show it the segmenter's opacities.  [default: for compact]"
)
@click.option("--class-weights/--no-class-weights", default=True, help="Rebalance the classes.")
@click.option("--epochs", type=click.IntRange(1), help="The most for each stage.")
@click.option("--batch", type=click.IntRange(2), help="Studies a step, in each process.")
@click.option("--mixed-precision/--no-mixed-precision", default=True, help="On CUDA.")
@click.option("--prepare-only", is_flag=True, help="Only build the cache, which can be DATA on another machine.")
@click.option(
    "--simulate",
    type=click.IntRange(1),
    metavar="N",
    help="Simulate each grade N times in each labelled chest of DATA, and NOR and MiNCP twice that.",
)
@click.option(
    "--segmenters", type=click.Path(path_type=Path), metavar="DIR", help="For --simulate: the segmenter's folds."
)
@seed_option
@study_options
def grader(data: Path, out: Path, simulate: int | None, segmenters: Path | None, **options: Any) -> None:
    """Train the 3D-CNN that gives the grades' probabilities.

    DATA is MosMed as it is distributed, a folder per grade, or a CSV or Excel table with the columns file, grade and
    patient. Repeat the command to resume an interrupted run.
    """
    require("torch", "Training")
    if (simulate is None) != (segmenters is None):
        raise Refusal("options_conflict", "--simulate and --segmenters go together.")
    with progress_bar() as progress:
        if simulate and segmenters:
            from CovidScreenLib.training.grader.train_simulated import train_on_simulations

            if given := [name for name in NOT_FOR_SIMULATION if options.pop(name)]:
                raise Refusal(
                    "options_conflict", "--{option} does not apply to --simulate.", option=given[0].replace("_", "-")
                )
            written = train_on_simulations(data, out, segmenters, simulate, progress=progress, notify=tell, **options)
        else:
            from CovidScreenLib.training.grader.train import train_grader

            written = train_grader(data, out, progress=progress, notify=tell, **options)
    click.echo(written)


@command.command("segmenter")
@data_argument
@model_out_option
@overwrite_option
@click.option("--start-from", metavar="shipped|FILE", help="Fine-tune this segmenter, and do not start from nothing.")
@click.option("--scans", metavar="DIR", help="Where a reviewed batch's scans are, if they have moved.")
@click.option("--epochs", type=click.IntRange(1), help="Of 1,200 patches each.  [default: 70; fine-tuning: 4]")
@click.option(
    "--folds", type=click.IntRange(2), help="Cross-validate by patient, then train on all patients.  [fine-tuning: 3]"
)
@click.option("--licence", metavar="TEXT", help="The terms to record in the model file.")
@click.option(
    "--workers", type=click.IntRange(0), help="Processes that make batches.  [default: up to 8 for a GPU, else none]"
)
@seed_option
@device_option
def segmenter(data: Path, out: Path, **options: Any) -> None:
    """Train or fine-tune the lung and opacity segmenter.

    DATA is a batch's output, whose accepted and corrected cases are used. Or it, or each of its sub-folders, has scans
    in ct/ and masks of the same names in lungs/ or opacities/. Repeat the command to resume an interrupted run.
    """
    require("train", "Training")
    from CovidScreenLib.training.segmenter.fine_tuning import fine_tune_segmenter
    from CovidScreenLib.training.segmenter.train import train_segmenter

    given = {name: value for name, value in options.items() if value is not None}
    with progress_bar() as progress:
        if "start_from" in given:
            model = fine_tune_segmenter(data, out, progress=progress, notify=tell, **given).model
        else:
            model = train_segmenter(data, out, progress=progress, notify=tell, **given)
    click.echo(model)


@command.command("lobes")
@data_argument
@model_out_option
@overwrite_option
@click.option("--epochs", type=click.IntRange(1), help="Of 75 chests each, for every fold.  [default: 30]")
@click.option("--folds", type=click.IntRange(2), help="Networks, each leaving some people out.  [default: 4]")
@click.option("--licence", metavar="TEXT", help="The terms to record in the model file.")
@seed_option
@device_option
def lobes(data: Path, out: Path, **options: Any) -> None:
    """Train the network that estimates lobes from the lungs' shape.

    DATA, or its sub-folder lobes/, has one label map a person, numbered as by lungmask or TotalSegmentator. No images
    are needed. Repeat the command to resume an interrupted run.
    """
    require("train", "Training")
    from CovidScreenLib.training.lobes.train import train_lobes

    given = {name: value for name, value in options.items() if value is not None}
    with progress_bar() as progress:
        model = train_lobes(data, out, progress=progress, **given)
    click.echo(model)


@command.command("slices")
@data_argument
@model_out_option
@overwrite_option
@click.option(
    "--test-share",
    type=click.FloatRange(0, 0.9),
    help="Pictures: the share of patients kept unseen for `evaluate slices`.  [default: 0.2]",
)
@click.option("--folds", type=click.IntRange(2), help="Scans: cross-validate by patient, then train on all patients.")
@click.option("--licence", metavar="TEXT", help="The terms to record in the model file.")
@slice_options
def slices(data: Path, out: Path, **options: Any) -> None:
    """Train an X-ray or CT slice classifier.

    DATA is a folder of pictures per class, with an optional labels.csv that names each file's patient or group. Or it
    holds CT scans and masks, as for `train segmenter`: the classes are then normal and opacity, and the default is 12
    epochs. Repeat the command to resume an interrupted run.
    """
    require("train", "Training")
    from CovidScreenLib.training.slices.train import train_slices

    with progress_bar() as progress:
        model = train_slices(data, out, progress=progress, notify=tell, **options)
    click.echo(model)

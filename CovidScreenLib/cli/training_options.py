"""The options that the classifiers' commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path

import click
from tqdm import tqdm

Command = Callable[..., None]

data_argument = click.argument("data", type=click.Path(path_type=Path))
device_option = click.option(
    "--device", type=click.Choice(("auto", "cpu", "cuda", "mps")), default="auto", show_default=True
)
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


def tell(sentence: str) -> None:
    """A line on standard error that does not break the progress bar."""
    with tqdm.external_write_mode():
        click.echo(sentence, err=True)

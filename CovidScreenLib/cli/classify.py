import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from CovidScreenLib.cli.console import progress_bar, tell
from CovidScreenLib.cli.main import REFUSED
from CovidScreenLib.cli.options import device_option, modality_option, overwrite_option
from CovidScreenLib.core.notices import Audience, Notice, Refusal

DIGITS = 6


@click.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("--model", metavar="FILE", help="From `covidscreen train slices`.  [default: the shipped one, for CT]")
@click.option(
    "--overlays",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write a heat map, the SPCNN mask of abnormal CT slices and a volume's curve here.",
)
@overwrite_option
@click.option("--slices", is_flag=True, help="After a volume's row, print one for each slice, as FILE#INDEX.")
@click.option("--series", metavar="UID", help="The DICOM series to classify.")
@modality_option
@device_option
def command(
    images: tuple[str, ...], model: str | None, overlays: Path | None, overwrite: bool, slices: bool, **options: Any
) -> None:
    """Classify CT slices or volumes as normal or opacity; or, with your own model, X-rays too.

    Prints CSV: file, class and a probability for each class. An image that is refused is named on standard error and
    the others go on; the exit status is 2 only if all are.
    """
    from CovidScreenLib.classification.classify import classify, slice_model
    from CovidScreenLib.classification.result import overlay_folder, overlay_names, write_overlays
    from CovidScreenLib.core.files import paths_among
    from CovidScreenLib.core.progress import portion
    from CovidScreenLib.export.tables import write_rows
    from CovidScreenLib.networks.runtimes import device_for
    from CovidScreenLib.networks.slices.trained import classifier_of

    file = slice_model(model)
    device_for(options["device"], [])  # An absent device is refused once, not for each image.
    classes = classifier_of(file).classes
    names = list(_distinct_names(images))
    folder = overlays and overlay_folder(overlays, names, overwrite, paths_among([*images, model]))
    rows, classified, told = [], [], set()
    with folder.writing() if folder else nullcontext() as staging, progress_bar() as progress:
        for number, (image, name) in enumerate(zip(images, names, strict=True)):
            share = portion(progress, number / len(images), (number + 1) / len(images))
            try:
                result = classify(image, file, overlays=overlays is not None, progress=share, **options)
            except Refusal as refusal:
                names_it = any(Path(str(value)).name == Path(image).name for value in refusal.notice.values.values())
                tell(f"Refused: {refusal}" if names_it else f"Refused: {image}: {refusal}")
                continue
            classified.append(name)
            rows.append(_row(image, result.probabilities))
            rows += [_row(f"{image}#{score.index}", score.probabilities) for score in result.curve if slices]
            for warning in (warning for warning in result.warnings if warning not in told):
                tell(f"{image}: {Notice.from_json(warning).worded(Audience.SHELL)}")
                if not result.curve:
                    told.add(warning)
            if worst := result.most_suspicious:
                tell(f"{image}: study score {result.suspicion:.3f}; slice {worst.index} is the most suspicious.")
            if staging:
                write_overlays(result, staging, name)
        if folder:
            folder.names = overlay_names(classified)  # An image that was refused keeps its earlier overlays.
    write_rows(sys.stdout, ["file", "class", *classes], rows)
    if not classified:
        sys.exit(REFUSED)


def _row(file: str, probabilities: dict[str, float]) -> dict[str, object]:
    rounded = {name: round(value, DIGITS) for name, value in probabilities.items()}
    return {"file": file, "class": max(probabilities, key=lambda name: probabilities[name]), **rounded}


def _distinct_names(images: tuple[str, ...]) -> Iterator[str]:
    """Images of one name from several folders must not overwrite each other's overlays."""
    seen: Counter[str] = Counter()
    for image in images:
        name = Path(image).resolve().name
        seen[name.casefold()] += 1
        yield name if seen[name.casefold()] == 1 else f"{name}.{seen[name.casefold()]}"

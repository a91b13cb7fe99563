import sys
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Any

import click

from CovidScreenLib.cli.console import progress_bar, tell
from CovidScreenLib.cli.options import (
    data_argument,
    device_option,
    figures_out_option,
    overwrite_option,
    slice_options,
    study_options,
)
from CovidScreenLib.core.installation import require
from CovidScreenLib.core.vocabulary import Lobe
from CovidScreenLib.export.tables import write_rows

if TYPE_CHECKING:
    from CovidScreenLib.training.lobes.evaluate import LobeScore

command = click.Group("evaluate", help="Score a model on labelled data.")


@command.command("grader")
@data_argument
@click.option("--model", type=click.Path(path_type=Path), metavar="FILE", help="[default: the shipped grader]")
@figures_out_option
@overwrite_option
@study_options
def grader(data: Path, model: Path | None, **options: Any) -> None:
    """Score the 3D-CNN and the measured grade on graded studies that the model was not trained on.

    DATA is as for `train grader`.
    """
    require("train", "Evaluation")
    from CovidScreenLib.training.grader.evaluate import evaluate_grader

    with progress_bar() as progress:
        card = evaluate_grader(data, model, progress=progress, notify=tell, **options)
    click.echo(card)


@command.command("segmenter")
@click.argument("data", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--model", metavar="FILE|DIR", help="A segmenter, or a cross-validated run.  [default: the shipped one]")
@click.option("--grader", metavar="FILE|DIR", help="A 3D-CNN, or a cross-validated run.  [default: the shipped one]")
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(("learned", "unsupervised", "paper", "band")),
    help="Repeat for several.  [default: all]",
)
@click.option(
    "--hard-cases/--no-hard-cases", default=True, help="Also coarsen, and simulate hard cases.  [default: yes]"
)
@device_option
def segmenter(
    data: tuple[Path, ...],
    model: str | None,
    grader: str | None,
    methods: tuple[str, ...],
    hard_cases: bool,
    device: str,
) -> None:
    """Score the lung and opacity methods against reference masks, as CSV on standard output.

    Each DATA is laid out as for `train segmenter`.
    """
    require("train", "Evaluation")
    from CovidScreenLib.training.segmenter.calibration import measured_accuracy
    from CovidScreenLib.training.segmenter.evaluate import GRADING_METHODS, evaluate_segmenter
    from CovidScreenLib.training.segmenter.score_table import COLUMNS, case_rows, mean_rows
    from CovidScreenLib.training.segmenter.summary import summary_of

    with progress_bar() as progress:
        scores = evaluate_segmenter(
            data,
            model,
            grader=grader,
            methods=methods,
            hard_cases=hard_cases,
            device=device,
            progress=progress,
            notify=tell,
        )
    write_rows(sys.stdout, COLUMNS, [*case_rows(scores), *mean_rows(scores)])
    if any(score.seen_in_training for score in scores):
        tell("The model was trained on the cases marked seen_in_training. Their scores flatter it; no mean has them.")
    for method in dict.fromkeys(score.method for score in scores):
        own = [score for score in scores if score.method is method and not score.seen_in_training]
        for sentence in summary_of(own) if method in GRADING_METHODS else ():
            tell(f"{method}: {sentence}")
        if any(score.healthy for score in own) and any(score.true_involvement for score in own):
            accuracy = measured_accuracy(own)
            limit = f"without a confidence in each opacity, detection limit {accuracy.detection_limit_percent}%"
            tell(f"{method}: error scale {accuracy.error_scale}; {limit}")


LOBE_COLUMNS = ("case", "evidence", *(f"{lobe.name.lower()}_dice" for lobe in Lobe), "mean_dice")


@command.command("lobes")
@data_argument
@click.option("--model", type=click.Path(path_type=Path), metavar="FILE", help="[default: the shipped one]")
def lobes(data: Path, model: Path | None) -> None:
    """Score the lobes against reference label maps, as CSV on standard output.

    DATA is laid out as for `train lobes`. Where its sub-folder ct/ has a scan of the same name, the lobes are also
    scored after they have been moved onto that scan's fissures.
    """
    from CovidScreenLib.training.lobes.evaluate import Evidence, evaluate_lobes

    with progress_bar() as progress:
        scores = evaluate_lobes(data, model, progress)
    groups = [own for evidence in Evidence if (own := [score for score in scores if score.evidence is evidence])]
    rows = [*(_row(score.case, [score]) for score in scores), *(_row("mean", group) for group in groups)]
    write_rows(sys.stdout, LOBE_COLUMNS, rows)
    for group in groups:
        tell(
            f"{group[0].evidence}: the ranges hold {mean(score.volumes_in_range for score in group):.0%} of the lobes' "
            f"volumes, and {mean(score.involvements_in_range for score in group):.0%} of simulated involvements. "
            f"{sum(score.false_alarm for score in group)} of {len(group)} people are wrongly said to have lost a lobe."
        )
    found = (f"{lobe.words} {mean(score.lobectomies_found[lobe] for score in groups[0]):.0%}" for lobe in Lobe)
    tell(f"Simulated lobectomies that the lungs' sizes alone give away: {', '.join(found)}.")


def _row(case: str, scores: list["LobeScore"]) -> dict[str, object]:
    dice = [mean(score.dice[lobe] for score in scores) for lobe in Lobe]
    return dict(
        zip(LOBE_COLUMNS, (case, scores[0].evidence, *(round(own, 3) for own in (*dice, mean(dice)))), strict=True)
    )


@command.command("slices")
@data_argument
@click.option("--model", type=click.Path(path_type=Path), metavar="FILE")
@click.option("--outside", type=click.Path(path_type=Path), metavar="DIR", help="Images from another source.")
@click.option("--folds", type=click.IntRange(2), help="Cross-validate, in place of the paper's split ratios.")
@figures_out_option
@overwrite_option
@slice_options
def slices(data: Path, model: Path | None, **options: Any) -> None:
    """Score an X-ray or CT slice classifier on patients that it has not seen.

    DATA is a folder of pictures per class: without --model, one is trained at each split ratio of the network's paper.
    Or it holds CT scans and masks: --model is then the shipped one by default, and may be the folder of a run.
    """
    require("train", "Evaluation")
    from CovidScreenLib.training.slices.evaluate import evaluate_slices

    with progress_bar() as progress:
        card = evaluate_slices(data, model, progress=progress, notify=tell, **options)
    click.echo(card)

import sys
from pathlib import Path

import click

from CovidScreenLib.cli.progress_bar import progress_bar
from CovidScreenLib.cli.training_options import data_argument, device_option, tell
from CovidScreenLib.extras import require


@click.command()
@data_argument
@click.option("--model", metavar="FILE|DIR", help="A segmenter, or a cross-validated run.  [default: the shipped one]")
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(("learned", "unsupervised", "paper", "band")),
    help="Repeat for several.  [default: all]",
)
@click.option(
    "--hard-cases/--no-hard-cases", default=True, help="Also simulate hard cases in each healthy chest.  [default: yes]"
)
@device_option
def command(data: Path, model: str | None, methods: tuple[str, ...], hard_cases: bool, device: str) -> None:
    """Score the lung and opacity methods against reference masks, as CSV on standard output.

    DATA is laid out as for `train segmenter`.
    """
    require("train", "Evaluation")
    from CovidScreenLib.export.tables import write_rows
    from CovidScreenLib.training.segmenter.calibration import measured_accuracy
    from CovidScreenLib.training.segmenter.evaluate import GRADING_METHODS, evaluate_segmenter
    from CovidScreenLib.training.segmenter.score_summary import summary_of
    from CovidScreenLib.training.segmenter.score_table import COLUMNS, case_rows, mean_rows

    with progress_bar() as progress:
        scores = evaluate_segmenter(
            data, model, methods=methods, hard_cases=hard_cases, device=device, progress=progress, notify=tell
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

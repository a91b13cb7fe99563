import sys
from pathlib import Path
from statistics import mean

import click

from CovidScreenLib.cli.progress_bar import progress_bar
from CovidScreenLib.cli.training_options import data_argument, tell
from CovidScreenLib.export.tables import write_rows
from CovidScreenLib.scans.lobe_labels import Lobe
from CovidScreenLib.training.lobes.evaluate import Evidence, LobeScore, evaluate_lobes

COLUMNS = ("case", "evidence", *(f"{lobe.name.lower()}_dice" for lobe in Lobe), "mean_dice")


@click.command()
@data_argument
@click.option("--model", type=click.Path(path_type=Path), metavar="FILE", help="[default: the shipped one]")
def command(data: Path, model: Path | None) -> None:
    """Score the lobes against reference label maps, as CSV on standard output.

    DATA is laid out as for `train lobes`. Where its sub-folder ct/ has a scan of the same name, the lobes are also
    scored after they have been moved onto that scan's fissures.
    """
    with progress_bar() as progress:
        scores = evaluate_lobes(data, model, progress)
    groups = [own for evidence in Evidence if (own := [score for score in scores if score.evidence is evidence])]
    rows = [*(_row(score.case, [score]) for score in scores), *(_row("mean", group) for group in groups)]
    write_rows(sys.stdout, COLUMNS, rows)
    for group in groups:
        tell(
            f"{group[0].evidence}: the ranges hold {mean(score.volumes_in_range for score in group):.0%} of the lobes' "
            f"volumes, and {mean(score.involvements_in_range for score in group):.0%} of simulated involvements. "
            f"{sum(score.false_alarm for score in group)} of {len(group)} people are wrongly said to have lost a lobe."
        )
    found = (f"{lobe.words} {mean(score.lobectomies_found[lobe] for score in groups[0]):.0%}" for lobe in Lobe)
    tell(f"Simulated lobectomies that the lungs' sizes alone give away: {', '.join(found)}.")


def _row(case: str, scores: list[LobeScore]) -> dict[str, object]:
    dice = [mean(score.dice[lobe] for score in scores) for lobe in Lobe]
    return dict(zip(COLUMNS, (case, scores[0].evidence, *(round(own, 3) for own in (*dice, mean(dice)))), strict=True))

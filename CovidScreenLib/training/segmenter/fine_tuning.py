"""Teaching a segmenter a site's own cases without the data that it first learnt from, and judging whether it helped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.networks.segmenter.spec import Network
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.run import Notify, Run, training_run
from CovidScreenLib.training.engine.run_folder import MODEL, TRAINING_FILES
from CovidScreenLib.training.segmenter.calibration import measured_accuracy, without_false_precision
from CovidScreenLib.training.segmenter.fitting import stored_tensors, tune_opacity_network
from CovidScreenLib.training.segmenter.score_table import write_scores
from CovidScreenLib.training.segmenter.scoring import Score
from CovidScreenLib.training.segmenter.validation import Fold, left_out_scores, shipped_accuracy

OWN_MASKS_DICE = 0.9995
"""A reference that the first model matches so well is its own drawing, accepted."""
EPOCHS, FOLDS = 4, 3
"""Four runs of four epochs are what fits in ten minutes of one core, with the scoring of ten cases."""
PREPARING_SHARE, SCORING_SHARE = 0.1, 0.15
BEFORE = "validation_before.csv"


@dataclass(frozen=True)
class Figure:
    name: str
    of: Callable[[Score], float | None]
    digits: int
    noticeable_gain: float
    """Negative if lower is better."""


@dataclass(frozen=True)
class FigureChange:
    figure: Figure
    before: float
    after: float

    @property
    def gain(self) -> float:
        """In noticeable gains."""
        return (self.after - self.before) / self.figure.noticeable_gain

    def __str__(self) -> str:
        digits = self.figure.digits
        return f"{self.figure.name}: {self.before:.{digits}f} before, {self.after:.{digits}f} after."


@dataclass(frozen=True)
class TuningVerdict:
    helped: bool
    sentences: list[str]


def _involvement_error(score: Score) -> float | None:
    return abs(score.involvement[2] - score.true_involvement[2]) if score.true_involvement else None


def _right_grade(score: Score) -> float | None:
    return 100.0 * (score.grade == score.true_grade) if score.grade and score.true_grade else None


# Each margin is 2 to 3 times the most that another seed moved its figure in Testing/benchmarks/fine_tuning.py: 0.001,
# 0.008 and 0.23. No grade moved there, and its margin is one case in twenty. They are no test of significance.
FIGURES = (
    Figure("Lung Dice", lambda score: score.lung_dice, 3, 0.003),
    Figure("Opacity Dice", lambda score: score.opacity_dice if score.diseased or score.single_slice else None, 3, 0.02),
    Figure("Involvement error in points", _involvement_error, 2, -0.5),
    Figure("Percent of grades that are right", _right_grade, 0, 5),
)


def verdict_of(before: Sequence[Score], after: Sequence[Score]) -> TuningVerdict:
    """Both are of the same cases, in the same order."""
    pairs = [pair for pair in zip(before, after, strict=True) if _has_reference(pair[0])]
    telling = [pair for pair in pairs if not _is_own_drawing(pair[0])]
    accepted = [pair for pair in pairs if _is_own_drawing(pair[0])]
    changes = [change for figure in FIGURES if (change := _change(figure, telling))]
    sentences = [f"On {_cases(len(telling))}, each scored by a model that left its patient out:"] if changes else []
    sentences += map(str, changes)
    if accepted:
        kept = sum(first.grade == second.grade for first, second in accepted)
        sentences.append(
            f"Of {_cases(len(accepted))} accepted as the first model drew them, on which nothing can be gained, "
            f"{kept} kept the grade."
        )
    harms = [f"{change.figure.name} got worse" for change in changes if change.gain <= -1]
    if missed := sum(_is_missed(second) and not _is_missed(first) for first, second in pairs):
        harms.append(f"{_cases(missed)} with disease became NOR")
    helped = not harms and any(change.gain >= 1 for change in changes)
    if helped:
        sentences.append("Fine-tuning helped.")
    else:
        reason = "; ".join(harms) or ("no figure gained noticeably" if changes else "no case was corrected")
        sentences.append(f"Fine-tuning did not help: {reason}. Keep the model that you started from.")
    return TuningVerdict(helped, sentences)


def _is_missed(score: Score) -> bool:
    return score.diseased and score.grade == Grade.NOR


def _has_reference(score: Score) -> bool:
    return score.healthy or (score.lung_dice, score.opacity_dice) != (None, None)


def _is_own_drawing(score: Score) -> bool:
    if score.lung_dice is None or score.true_involvement is None:
        return False
    same_opacities = not any(score.involvement) if score.opacity_dice is None else score.opacity_dice > OWN_MASKS_DICE
    return score.lung_dice > OWN_MASKS_DICE and same_opacities


def _change(figure: Figure, pairs: list[tuple[Score, Score]]) -> FigureChange | None:
    values = [(figure.of(first), figure.of(second)) for first, second in pairs]
    known = [(first, second or 0) for first, second in values if first is not None]
    return FigureChange(figure, fmean(own[0] for own in known), fmean(own[1] for own in known)) if known else None


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"


@dataclass(frozen=True)
class FineTuned:
    model: Path
    helped: bool
    verdict: str
    """The figures before and after, and whether it helped, a sentence a line."""


def fine_tune_segmenter(
    data: str | Path,
    out: str | Path,
    *,
    start_from: str | Path = "shipped",
    epochs: int = EPOCHS,
    folds: int | None = None,
    seed: int = 0,
    licence: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scans: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = print,
) -> FineTuned:
    """Fine-tune once for each fold, to compare with `start_from` on left-out patients, and then once on everyone."""
    base = read_model(SHIPPED_SEGMENTER if start_from == "shipped" else start_from, "segmenter")
    inputs, names, verdict = [data, base.path], (*TRAINING_FILES, BEFORE), TuningVerdict(False, [])
    with training_run(out, inputs, device, overwrite, progress, notify, workers, names) as run:
        cases = TrainingSet.of(Path(data), run.during(0, PREPARING_SHARE), scans)
        parts = cases.parts(folds or max(2, min(FOLDS, len(cases.labelled_patients))), each_is_scored=bool(folds))
        licences = dict.fromkeys(terms for terms in (base.provenance.get("licence"), licence) if terms)
        recipe = {"started_from": base.sha256, "epochs": epochs, "seed": seed, "licence": "; ".join(licences) or None}
        tuning, known, tuned = run.during(PREPARING_SHARE, 1 - SCORING_SHARE), cases.seen_by(base), []
        for fold, left_out in tuning.folds([part for part in parts if part], final=set(), first=0):
            network = tune_opacity_network(base, cases.stacks, left_out, epochs, seed, fold)
            tensors = base.tensors | stored_tensors(Network.OPACITY, network)
            # An older base's digests of names are not handed on.
            images = {*base.provenance.get("trained_on", ()), *cases.provenance(left_out - known)["trained_on"]}
            model = fold.model(base.kind, tensors, base.settings, {"trained_on": sorted(images)} | recipe)
            tuned.append(Fold.of(model, cases, left_out))
        if run.group.is_main:
            verdict = _judge(base, tuned, known, run.during(1 - SCORING_SHARE))
            notify("\n".join(verdict.sentences))
        run.group.barrier()
    return FineTuned(run.folder / MODEL, verdict.helped, "\n".join(verdict.sentences))


def _judge(base: ModelFile, tuned: list[Fold], known: set[str], run: Run) -> TuningVerdict:
    """Scores the folds, and writes every model with the accuracy that follows. `known` patients taught the base."""
    folds, accuracy = [fold for fold in tuned if fold.left_out], Learned(base).accuracy
    run.progress(0, "Scoring the left-out patients, before")
    before = left_out_scores([replace(fold, model=base) for fold in folds], accuracy, run.device)
    run.progress(0.5, "Scoring the left-out patients, after")
    after = left_out_scores(folds, accuracy, run.device)
    write_scores(run.folder / BEFORE, before)
    write_scores(run.folder / "validation.csv", after)
    accuracy, verdict = _tuned_accuracy(accuracy, after), verdict_of(before, after)
    for fold in tuned:
        fold.write(accuracy)
    notes = [f"Every result will say: {accuracy.caution}"] if accuracy.caution else []
    if known:
        notes.append("The first model seems to have learnt from some of these patients, which flatters it.")
    return replace(verdict, sentences=[*notes, *verdict.sentences])


def _tuned_accuracy(base: Accuracy, scores: list[Score]) -> Accuracy:
    """Never narrower than the base's or the shipped one: corrections start from a model's masks, and so flatter it.

    The confidence in each opacity is carried over. Which lesions are reliably found has not been measured again.
    """
    shipped, measured = shipped_accuracy(), measured_accuracy(scores)
    scales = [base.error_scale, shipped.error_scale]
    if any(score.true_involvement and not score.single_slice for score in scores):
        scales.append(measured.error_scale)
    limit = 0 if base.calibration else max(base.detection_limit_percent, measured.detection_limit_percent)
    accuracy = Accuracy(limit, max(scale or 0 for scale in scales), base.calibration)
    return without_false_precision(accuracy, scores, shipped)

"""Teaching a segmenter a site's own cases, without the data that it first learnt from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER, __version__
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.networks.segmenter_spec import Network
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.training.data.cache import Notify
from CovidScreenLib.training.engine.process_group import ProcessGroup, join_process_group
from CovidScreenLib.training.engine.run_folder import MODEL, TRAINING_FILES, run_folder
from CovidScreenLib.training.segmenter.before_and_after import Verdict, verdict_of
from CovidScreenLib.training.segmenter.calibration import measured_accuracy, without_false_precision
from CovidScreenLib.training.segmenter.evaluate import has_seen
from CovidScreenLib.training.segmenter.fitting import stored_tensors, tune_opacity_network
from CovidScreenLib.training.segmenter.score_table import write_scores
from CovidScreenLib.training.segmenter.scoring import Score
from CovidScreenLib.training.segmenter.training_set import TrainingSet
from CovidScreenLib.training.segmenter.validation import Fold, left_out_scores, shipped_accuracy

EPOCHS, FOLDS = 4, 3
"""Four runs of four epochs are what fits in ten minutes of one core, with the scoring of ten cases."""
PREPARING_SHARE, SCORING_SHARE = 0.1, 0.15
BEFORE = "validation_before.csv"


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
    group, verdict = join_process_group(device, workers), Verdict(False, [])
    with run_folder(out, overwrite, [data, base.path], (*TRAINING_FILES, BEFORE)) as folder:
        cases = TrainingSet.of(Path(data), folder / "cache", portion(progress, 0, PREPARING_SHARE), notify, scans)
        parts = cases.parts(folds or max(2, min(FOLDS, len(cases.labelled_patients))), each_is_scored=bool(folds))
        plan = {folder / f"fold{number}": part for number, part in enumerate(parts) if part}
        plan[folder] = set()
        tuning = _Tuning(base, cases, epochs, seed, licence, group)
        training, tuned = portion(progress, PREPARING_SHARE, 1 - SCORING_SHARE), []
        for done, (own_folder, left_out) in enumerate(plan.items()):
            tuned.append(tuning.fit(own_folder, left_out, portion(training, done / len(plan), (done + 1) / len(plan))))
        if group.is_main:
            verdict = tuning.judge(tuned, folder, portion(progress, 1 - SCORING_SHARE, 1))
            notify("\n".join(verdict.sentences))
        group.barrier()
    return FineTuned(folder / MODEL, verdict.helped, "\n".join(verdict.sentences))


@dataclass(frozen=True)
class _Tuning:
    base: ModelFile
    cases: TrainingSet
    epochs: int
    seed: int
    licence: str | None
    group: ProcessGroup

    def fit(self, folder: Path, left_out: Collection[str], progress: Progress) -> Fold:
        stacks = self.cases.stacks
        network = tune_opacity_network(
            self.base, stacks, left_out, self.epochs, self.seed, folder, self.group, progress
        )
        tensors = self.base.tensors | stored_tensors(Network.OPACITY, network)
        model = replace(
            self.base, path=folder / MODEL, provenance=self._provenance(left_out), tensors=tensors, sha256=""
        )
        return self.cases.fold(model, left_out)

    def judge(self, tuned: list[Fold], out: Path, progress: Progress) -> Verdict:
        """Scores the folds, and writes every model with the accuracy that follows."""
        folds, accuracy = [fold for fold in tuned if fold.left_out], Learned(self.base).accuracy
        progress(0, "Scoring the left-out patients, before")
        before = left_out_scores([replace(fold, model=self.base) for fold in folds], accuracy, self.group.device.type)
        progress(0.5, "Scoring the left-out patients, after")
        after = left_out_scores(folds, accuracy, self.group.device.type)
        write_scores(out / BEFORE, before)
        write_scores(out / "validation.csv", after)
        accuracy, verdict = _tuned_accuracy(accuracy, after), verdict_of(before, after)
        for fold in tuned:
            fold.write(accuracy)
        notes = [f"Every result will say: {accuracy.caution}"] if accuracy.caution else []
        if any(has_seen(self.base, score.patient) for score in before):
            notes.append(
                "The first model was trained on patients of the same names. If they are these, it is flattered."
            )
        return replace(verdict, sentences=[*notes, *verdict.sentences])

    def _provenance(self, left_out: Collection[str]) -> dict[str, object]:
        earlier = self.base.provenance
        learnt = {key: sorted({*earlier.get(key, ()), *own}) for key, own in self.cases.provenance(left_out).items()}
        licences = dict.fromkeys(terms for terms in (earlier.get("licence"), self.licence) if terms)
        return learnt | {
            "started_from": self.base.sha256,
            "epochs": self.epochs,
            "seed": self.seed,
            "licence": "; ".join(licences) or None,
            "version": __version__,
        }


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

"""Trained networks, calibrated and scored on the patients that each left out."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.training.data.cases import LabelledCase, Subject, subjects_of
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.run import save_model
from CovidScreenLib.training.segmenter import calibration
from CovidScreenLib.training.segmenter.scoring import Method, Score, score
from CovidScreenLib.training.simulation.hard_cases import can_be_coarsened, coarsened


@dataclass(frozen=True, eq=False)
class Fold:
    model: ModelFile
    cases: Sequence[LabelledCase]
    """Those with anything left out."""
    left_out: Collection[str]

    @classmethod
    def of(cls, model: ModelFile, cases: TrainingSet, left_out: Collection[str]) -> "Fold":
        touched = [case for case, stack in cases.prepared.items() if any(own in left_out for own in stack.patients)]
        return cls(model, touched, left_out)

    def subjects(self) -> Iterator[Subject]:
        for case in self.cases:
            yield from (own for own in subjects_of(case) if not own.single_slice or own.patient in self.left_out)

    def write(self, accuracy: Accuracy) -> None:
        save_model(with_accuracy(self.model, accuracy))


@dataclass(frozen=True)
class Validation:
    accuracy: Accuracy
    scores: list[Score]
    detection_rates: dict[tuple[float, float], float]


def validate(folds: Sequence[Fold], device: str) -> Validation:
    candidates = [
        calibration.candidates_in(version, fold.model, device)
        for fold in folds
        for subject in fold.subjects()
        for version in _as_it_is_and_coarsened(subject)
    ]
    weights = calibration.fitted_calibration([some for some in candidates if some])
    accuracy = replace(calibration.UNMEASURED, detection_limit_percent=0, calibration=weights)
    scores = left_out_scores(folds, accuracy if weights else calibration.UNMEASURED, device)
    measured, rates = calibration.measured_accuracy(scores), {}
    if weights:
        clear = ((next(subjects_of(case)), fold.model) for fold in folds for case in fold.cases if case.healthy)
        rates = calibration.detection_rates(clear, accuracy, device)
        measured = replace(
            accuracy, error_scale=measured.error_scale, smallest_lesions=calibration.smallest_lesions(rates)
        )
    return Validation(calibration.without_false_precision(measured, scores, shipped_accuracy()), scores, rates)


def left_out_scores(folds: Sequence[Fold], accuracy: Accuracy, device: str) -> list[Score]:
    scores = []
    for fold in folds:
        model = with_accuracy(fold.model, accuracy)
        scores += [score(subject, Method.LEARNED, model, device=device) for subject in fold.subjects()]
    return scores


def shipped_accuracy() -> Accuracy:
    return Learned(read_model(SHIPPED_SEGMENTER, "segmenter")).accuracy


def with_accuracy(model: ModelFile, accuracy: Accuracy) -> ModelFile:
    return replace(model, settings=model.settings | {"accuracy": asdict(accuracy)})


def _as_it_is_and_coarsened(subject: Subject) -> Iterator[Subject]:
    """Confidence must hold for coarse scans too, whose blur and ghosts look like faint lesions."""
    if subject.single_slice or not subject.case.is_labelled:
        return
    yield subject
    if can_be_coarsened(subject):
        yield coarsened(subject)

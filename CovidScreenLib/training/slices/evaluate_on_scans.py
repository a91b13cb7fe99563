"""A model's figures on scans with masks: for slices, against their position alone, and for whole chests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.classification.by_cell import LungSlices, chest_evidence
from CovidScreenLib.core.installation import SHIPPED_SLICES
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.networks.slices.spec import CLASSES, scores_cells
from CovidScreenLib.networks.slices.trained import CellClassifier
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.file_kinds import is_image_file
from CovidScreenLib.storage.batch_index import is_batch_output
from CovidScreenLib.training.data.cases import LabelledCase, Subject, find_cases, has_seen, readable_subjects
from CovidScreenLib.training.engine.run import Run, models_in
from CovidScreenLib.training.evaluation.scorecard import Predictions, Scorecard, pooled
from CovidScreenLib.training.evaluation.scores import auc

HEIGHTS = 10
"""Bands from the base to the apex, of about 2 cm."""


@dataclass(frozen=True, eq=False)
class Scored:
    """The arrays have a value for each working slice that shows lung, from the feet."""

    case: LabelledCase
    patient: str
    classifier: CellClassifier
    evidence: NDArray
    opaque: NDArray[np.bool_]
    chest_evidence: float | None
    """None unless the lungs are whole."""
    is_diseased: bool
    """Anywhere, even in a slice that shows too little lung to be scored."""


def holds_scans(data: Path) -> bool:
    """Whether it is laid out for a segmenter. A folder named ct is not enough, since a class of pictures may be one."""

    def is_collection(folder: Path) -> bool:
        if (folder / "ct").is_dir():
            return (folder / "opacities").is_dir() or (folder / "cases.csv").is_file()
        return (folder / "cases.csv").is_file() and any(map(is_image_file, folder.iterdir()))

    return data.is_dir() and (is_batch_output(data) or any(map(is_collection, (data, *data.iterdir()))))


def score_unseen(cases: Sequence[LabelledCase], models: Sequence[ModelFile], run: Run) -> tuple[list[Scored], set[str]]:
    """Each patient by the first of `models` that never saw them; and the patients that all have seen."""
    labelled, scans, seen = [case for case in cases if case.opacities or case.healthy], [], set()
    for subjects in readable_subjects(labelled, run.progress, run.notify):
        for subject in subjects:
            if not (fair := [model for model in models if not has_seen(model, subject)]):
                seen.add(subject.patient)
            elif (slices := LungSlices.of(subject.scan, run.device)).levels:
                scans.append(_scored(subject, slices, CellClassifier(fair[0])))
            else:
                run.notify(f"Skipped: no slice of {subject.case.name} ({subject.patient}) shows lung.")
    return scans, seen


def _scored(subject: Subject, slices: LungSlices, classifier: CellClassifier) -> Scored:
    marked = np.zeros(len(subject.scan.hu), bool)
    if subject.opacities is not None:
        marked |= subject.opacities.any((1, 2))
    opaque = np.array([marked[slices.in_scan(level)].any() for level in slices.levels])
    evidence = np.array([cells.max() for cells in slices.evidence(classifier)])
    of_chest = chest_evidence(evidence, slices.chest.volume.slice_mm) if slices.is_whole else None
    return Scored(subject.case, subject.patient, classifier, evidence, opaque, of_chest, bool(marked.any()))


def evaluate_on_scans(data: Path, model: str | Path | None, run: Run) -> Scorecard:
    models = models_in(Path(model or SHIPPED_SLICES), "slices")
    if not all(scores_cells(own.settings) for own in models):
        raise Refusal(
            "other_kind_of_data",
            "{model} learnt from pictures, and is scored on a folder of them for each class.",
            model=Private(model),
        )
    scans, seen = score_unseen(find_cases(data), models, run)
    if not scans and seen:
        raise Refusal(
            "all_patients_seen", "The model was trained on every one of these patients, so no score would be fair."
        )
    if not scans:
        raise Refusal(
            "no_labelled_scans",
            "No usable scan in {data} has a mask in opacities/, or is called normal in cases.csv.",
            data=data,
        )
    card = scorecard_of(scans)
    if seen:
        card.remarks.append(f"{len(seen)} patients are left out, as the model has seen them.")
    return card


def scorecard_of(scans: Sequence[Scored]) -> Scorecard:
    card = Scorecard()
    card.add("Slices", pooled([_of_slices(own) for own in scans]))
    if chests := [own for own in scans if own.chest_evidence is not None]:
        _add_position(card, chests, len(chests) < len(scans))
        probabilities = np.array(
            [own.classifier.probability(own.chest_evidence) for own in scans if own.chest_evidence is not None]
        )
        diseased = np.array([own.is_diseased for own in chests])
        card.add("Whole chests", _predictions(diseased, probabilities, [own.patient for own in chests]))
        card.remarks.append("\n".join(map(_line, chests, probabilities)))
    return card


def _add_position(card: Scorecard, chests: Sequence[Scored], there_are_others: bool) -> None:
    """Disease favours some heights, so a model could score well by telling only where a slice lies."""
    slices = pooled([_of_slices(own) for own in chests])
    if there_are_others:
        card.add("Slices of whole chests", slices)
    opaque = slices.truth == 1
    heights = np.concatenate([np.arange(len(own.opaque)) * HEIGHTS // len(own.opaque) for own in chests])
    bands = [band for height in range(HEIGHTS) if len(set(opaque[band := heights == height])) == 2]
    if bands:
        by_position = np.bincount(heights, opaque)[heights] / np.bincount(heights)[heights]
        within = np.mean([auc(opaque[band], slices.scores[band, 1]) for band in bands])
        card.figures["Slices of whole chests" if there_are_others else "Slices"] |= {
            "position_auc": auc(opaque, by_position),
            "same_height_auc": float(within),
        }
        card.remarks.append(
            "The position AUC is that of a slice's height in the lungs alone, fitted to these very slices. "
            "The same height AUC is the model's among slices of one height."
        )


def _of_slices(scan: Scored) -> Predictions:
    return _predictions(scan.opaque, scan.classifier.probability(scan.evidence), [scan.patient] * len(scan.opaque))


def _predictions(truth: NDArray, probabilities: NDArray, patients: list[str]) -> Predictions:
    return Predictions(CLASSES, truth.astype(int), np.stack([1 - probabilities, probabilities], 1), np.array(patients))


def _line(chest: Scored, probability: float) -> str:
    called = np.count_nonzero(chest.classifier.probability(chest.evidence) > 0.5)
    return (
        f"{chest.case.name}: {CLASSES[chest.is_diseased]}, called {CLASSES[int(probability > 0.5)]} "
        f"(score {probability:.2f}); of {len(chest.opaque)} slices, {chest.opaque.sum()} have opacity "
        f"and {called} are called so"
    )

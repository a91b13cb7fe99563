"""Scores on unseen patients, with the two checks that tell learning the disease from learning the source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from CovidScreenLib.classification.classify import classifier_of
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.slices.trained import CellClassifier, PictureClassifier
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.data.splits import VALIDATION_SHARE, folds_of, split, unseen
from CovidScreenLib.training.engine.run import Notify, Run, evaluation_run, warn
from CovidScreenLib.training.evaluation.scorecard import Predictions, Scorecard, pooled
from CovidScreenLib.training.slices.evaluate_on_scans import evaluate_on_scans, holds_scans
from CovidScreenLib.training.slices.settings import SliceSettings
from CovidScreenLib.training.slices.train import PREPARING_SHARE, prepare_pictures, squares_of, train_on

BLANKED_SHARE_OF_SIDE = 0.75
"""It hides most of the lungs, and leaves the labels and borders that tell one hospital from another."""
TELLING_AUC, TRUSTED_OUTSIDE_AUC = 0.7, 0.8
"""By convention, discrimination is called acceptable from the first and good from the second."""
CHUNK = 256
PAPERS = (
    "The papers report an accuracy of 1.000, 0.995 and 0.986 at 80/20, 70/30 and 60/40 (Algarni et al.) and a balanced "
    "accuracy of 0.967 at 60/20/20 (Gilanie et al.), on other data and with no stated split by patient."
)
Trial = tuple[PictureClassifier, Sequence[Entry]]
"""A model, and patients that it has not seen."""


def evaluate_slices(
    data: str | Path,
    model: str | Path | None = None,
    *,
    outside: str | Path | None = None,
    folds: int | None = None,
    out: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = warn,
    **settings: Any,
) -> Scorecard:
    """Score `model` on the patients of `data` that it has not seen, and on `outside`, images from another source.

    With no model, train one with `settings` at each of its paper's split ratios, or for each of `folds`. But if `data`
    holds CT scans and masks, as for a segmenter, no model means the shipped one, and `model` may be a run's folder.
    """
    chosen, of_scans = SliceSettings(**settings), holds_scans(Path(data))
    has_settings = folds or replace(chosen, modality=None) != SliceSettings()
    if of_scans and (has_settings or outside):
        raise Refusal(
            "options_conflict",
            "On scans, only a trained model is scored. 'covidscreen train slices' takes the settings.",
        )
    if model and has_settings:
        raise Refusal(
            "options_conflict", "A trained model has its own settings. Give either a model or settings to train with."
        )
    with evaluation_run(out, [data, model, outside], device, overwrite, progress, notify) as run:
        if of_scans:
            card = evaluate_on_scans(Path(data), model, run)
        else:
            card = _evaluate_on_pictures(Path(data), model, outside, chosen, folds, run)
        if out:
            card.save(run.folder)
    return card


def _evaluate_on_pictures(
    data: Path, model: str | Path | None, outside: str | Path | None, chosen: SliceSettings, folds: int | None, run: Run
) -> Scorecard:
    given, card = classifier_of(read_model(model, "slices"), run.device) if model else None, Scorecard()
    if isinstance(given, CellClassifier):
        raise Refusal(
            "other_kind_of_data",
            "{model} learnt from scans, and is scored on scans with masks, in ct/ and opacities/.",
            model=Private(model),
        )
    size, modality = (
        (given.size, given.modality_for(chosen.modality, data)) if given else (chosen.side, chosen.modality)
    )
    entries = prepare_pictures(data, size, modality, run.during(0, PREPARING_SHARE))
    foreign = prepare_pictures(Path(outside), size, modality, run.during(0, PREPARING_SHARE)) if outside else []
    trials: dict[str, list[Trial]] = {}
    if given:
        fair, card.remarks = unseen(entries, given.model.provenance)
        trials["Patients not trained on"] = [(given, fair)]
    else:
        for fold, (title, (training, validation, test)) in run.during(PREPARING_SHARE).folds(
            _plans(entries, chosen, folds)
        ):
            trained = read_model(train_on(training, validation, chosen, fold), "slices")
            trials.setdefault(title, []).append((PictureClassifier(trained, run.device), test))
    for title, own in trials.items():
        parts = [_predict(*trial) for trial in own]
        card.add_folds(title, pooled(parts), parts)
    first = next(iter(trials.values()))
    _add_subgroups(card, first)
    _add_checks(card, first, foreign)
    card.remarks.append(PAPERS)
    return card


def _plans(entries: list[Entry], chosen: SliceSettings, folds: int | None) -> list[tuple[str, list[list[Entry]]]]:
    """For each model, a title and the parts to train, validate and test on."""
    if folds:
        inner, parts = (1 - VALIDATION_SHARE, VALIDATION_SHARE), folds_of(entries, folds, chosen.seed)
        return [(f"{folds} folds", [*split(rest, inner, chosen.seed), test]) for rest, test in parts]
    ratios = chosen.defaults.paper_splits.items()
    plans = [(f"Split {name}", split(entries, shares, chosen.seed)) for name, shares in ratios]
    if not all(test for _, (*_, test) in plans):
        raise Refusal(
            "too_few_patients",
            "There are too few patients to hold some back for a test. Give each class at least three.",
        )
    return plans


def _predict(classifier: PictureClassifier, entries: Sequence[Entry], blanked: bool = False) -> Predictions:
    places = {name.casefold(): k for k, name in enumerate(classifier.classes)}
    if unknown := sorted({entry.label for entry in entries if entry.label.casefold() not in places}):
        raise Refusal(
            "unknown_class",
            "The model knows {classes}, but not the class {label}.",
            classes=classifier.classes,
            label=unknown[0],
        )
    margin = round(classifier.size * (1 - BLANKED_SHARE_OF_SIDE) / 2)
    centre = slice(margin, classifier.size - margin) if blanked else slice(0)
    scores = [
        classifier.probabilities(*squares_of(entries[start : start + CHUNK]), blank=centre)
        for start in range(0, len(entries), CHUNK)
    ]
    truth = np.array([places[entry.label.casefold()] for entry in entries])
    return Predictions(classifier.classes, truth, np.concatenate(scores), np.array([e.patient for e in entries]))


def _add_subgroups(card: Scorecard, trials: list[Trial]) -> None:
    whole, entries = next(iter(card.predictions.values())), [entry for _, test in trials for entry in test]
    for kind, values in (
        ("Modality", np.array([entry.facts["modality"] or "unknown" for entry in entries])),
        ("Source", np.array([entry.source or "unknown" for entry in entries])),
    ):
        for value in np.unique(values) if len(set(values)) > 1 else ():
            card.add(f"{kind}: {value}", whole.where(values == value))
            for k in set(whole.truth[values == value]) - set(whole.truth[values != value]):
                if set(whole.truth[values == value]) == {k}:
                    card.remarks.append(
                        f"Warning: {kind.lower()} {value} alone gives away the class {whole.classes[k]}."
                    )


def _add_checks(card: Scorecard, trials: list[Trial], foreign: list[Entry]) -> None:
    blind = card.add("Centre blanked out", pooled([_predict(*trial, blanked=True) for trial in trials]))
    if telling := [name for name, figures in blind["per_class"].items() if (figures["auc"] or 0) >= TELLING_AUC]:
        card.remarks.append(f"Warning: the model tells {', '.join(telling)} from the images' borders alone.")
    if not foreign:
        card.remarks.append("No outside set was given (--outside), so nothing shows that the model holds elsewhere.")
        return
    classifier = trials[0][0]
    area = card.add("Outside set", _predict(classifier, unseen(foreign, classifier.model.provenance)[0]))["auc"]
    if area is not None and area < TRUSTED_OUTSIDE_AUC:
        card.remarks.append(
            f"Warning: the AUC on the outside set is {area:.2f}. Do not use this model on other sources."
        )

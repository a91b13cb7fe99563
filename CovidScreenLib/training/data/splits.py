"""Splits by patient that keep each class's share.

Training splits on hosts that have no scikit-learn. Its `StratifiedGroupKFold` also makes only equal parts, and may
leave a rare class out of the part to train on.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.engine.run import Notify

VALIDATION_SHARE = 0.15
"""Of the patients who are not tested on. They choose the epoch and the calibration."""


def shares_with_test(test: float) -> list[float]:
    """Of training, validation and test."""
    return [(1 - test) * (1 - VALIDATION_SHARE), (1 - test) * VALIDATION_SHARE, test]


def split(entries: Sequence[Entry], shares: Sequence[float], seed: int) -> list[list[Entry]]:
    """Deal whole patients to parts of about these shares: rare classes first, each patient to where most is lacking.

    Of a class with too few patients to go round, the earlier parts get theirs first.
    """
    _, labels = np.unique([entry.label for entry in entries], return_inverse=True)
    _, patients = np.unique([entry.patient for entry in entries], return_inverse=True)
    counts = np.zeros((patients.max() + 1, labels.max() + 1))
    np.add.at(counts, (patients, labels), 1)
    totals = counts.sum(0)
    rarest = np.where(counts > 0, (counts > 0).sum(0), np.inf).argmin(1)
    wanted = np.outer(np.divide(shares, sum(shares)), totals)
    held = np.zeros_like(wanted)
    part_of = np.zeros(len(counts), int)
    order = np.random.default_rng(seed).permutation(len(counts))
    for patient in order[np.argsort(totals[rarest[order]], kind="stable")]:
        label = rarest[patient]
        empty = np.flatnonzero(held[:, label] == 0)
        fullness = (held[:, label] + counts[patient, label] / 2) / wanted[:, label]
        part_of[patient] = empty[0] if len(empty) else fullness.argmin()
        held[part_of[patient]] += counts[patient]
    return [[e for e, p in zip(entries, part_of[patients], strict=True) if p == part] for part in range(len(shares))]


def folds_of(entries: Sequence[Entry], count: int, seed: int) -> list[tuple[list[Entry], list[Entry]]]:
    """The rest and the test part of each fold."""
    parts = split(entries, [1] * count, seed)
    if not all(parts):
        raise Refusal("too_few_patients", "No class has enough patients for {folds} folds.", folds=count)
    return [([entry for part in parts if part is not test for entry in part], test) for test in parts]


def check_parts(classes: Sequence[str], training: Sequence[Entry], validation: Sequence[Entry], notify: Notify) -> None:
    if missing := sorted(set(classes) - {entry.label for entry in training}):
        raise Refusal(
            "too_few_patients",
            "No patient of the class {label} is left to train on. Add more of them.",
            label=missing[0],
        )
    present = {entry.label for entry in validation}
    if len(present) < 2:
        patients = len({entry.patient for entry in (*training, *validation)})
        raise Refusal(
            "too_few_patients",
            "{patients} patients are too few to hold some back for validation. Give each class at least three.",
            patients=patients,
        )
    if missing := sorted(set(classes) - present):
        notify(f"There are too few patients of {', '.join(missing)} to validate on.")


def record_of(training: Sequence[Entry], validation: Sequence[Entry]) -> dict[str, list[str]]:
    """For a model's provenance: its images by their fingerprints, which name nobody."""
    parts = {"trained_on": training, "validated_on": validation}
    return {name: sorted(entry.facts["fingerprint"] for entry in part) for name, part in parts.items()}


def unseen(entries: Sequence[Entry], provenance: dict[str, Any]) -> tuple[list[Entry], list[str]]:
    """The patients of whom a model has seen no image or, failing those, its validation patients; and remarks."""

    def without(some: Sequence[Entry], key: str) -> list[Entry]:
        fingerprints = set(provenance.get(key, ()))
        known = {entry.patient for entry in entries if entry.facts["fingerprint"] in fingerprints}
        return [entry for entry in some if entry.patient not in known]

    untrained = without(entries, "trained_on")
    if not untrained:
        raise Refusal(
            "all_patients_seen", "The model was trained on every one of these patients, so no score would be fair."
        )
    if fresh := without(untrained, "validated_on"):
        left_out = len(entries) - len(fresh)
        return fresh, [f"{left_out} images are left out, as the model has seen their patients."] if left_out else []
    return untrained, [
        "Warning: the model has seen all of these patients. Only its validation patients are scored, and they flatter "
        "it: they chose its epoch or its calibration. Cross-validate with --folds, or evaluate on other patients."
    ]

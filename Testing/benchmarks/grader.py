"""The 3D-CNN beside the measured grade, on chests that its own simulator did not make.

python -m Testing.benchmarks.grader ../shared/data MOSMED SEGMENTER CACHE GRADER [GRADER...]

SEGMENTER and each GRADER are the folders of cross-validated runs. A clear chest, coarsened or made hard, goes to the
fold that never saw it. The MosMed studies go to every fold, and to the final models.
"""

import sys
from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np

from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.segmentation.segmenting import segment
from CovidScreenLib.training.data.cache import Entry, code_digest, digest, store
from CovidScreenLib.training.data.cases import Perturbation, find_cases, has_seen, subjects_of
from CovidScreenLib.training.evaluation.scores import auc
from CovidScreenLib.training.grader.preparing import prepared_study
from CovidScreenLib.training.grader.progressive import GraderSettings
from CovidScreenLib.training.grader.simulated_chests import worse_percent
from CovidScreenLib.training.grader.simulated_cohort import inputs_with
from CovidScreenLib.training.simulation.hard_cases import hard_cases

MOSMED, MODEL, GRADES = "MosMed", "model.safetensors", list(Grade)


def prepared(subject, segmenter):
    inputs = inputs_with(segmenter, subject.scan, "cpu")
    return prepared_study(GraderSettings().spec(), inputs, segment(inputs.scan, inputs.methods, "cpu"))


def entry_of(subject, kind, label, segmenter, folder):
    file = folder / f"{digest([code_digest(), segmenter.sha256, subject.case.name, kind, subject.variant])}.safetensors"
    return Entry(file, label, subject.case.name, kind, store(file, partial(prepared, subject, segmenter)))


def entries_of(path, data, mosmed, folder):
    segmenter = read_model(path, "segmenter")
    for case in find_cases(mosmed):
        yield entry_of(next(subjects_of(case)), MOSMED, Grade.MILD, segmenter, folder)
    for case in find_cases(data):
        if case.healthy and not has_seen(segmenter, case):
            for subject in hard_cases(next(subjects_of(case))):
                if subject.perturbation is Perturbation.THICKNESS:
                    break
                percent = 0 if subject.lungs is None else worse_percent(subject.lungs, subject.opacities > 0)
                yield entry_of(subject, subject.perturbation, grade_of(percent, percent > 0), segmenter, folder)


def report(run, folds, final):
    @cache
    def grader(place):
        return TrainedGrader(read_model(run / place / MODEL, "grader"))

    def chances(place, entries):
        return np.array([grader(place).probabilities(entry.array("input"), "cpu") for entry in entries])

    print(f"\n{run.name}")
    of_disease = 1 - chances("", final)[:, 0]
    measured = sum(entry.facts["grade"] not in (None, Grade.NOR) for entry in final)
    print(f"MosMed, final models: disease favoured in {np.sum(of_disease > 0.5)} of {len(final)}; measured {measured}")
    print(" ", *(f"{entry.patient[-4:]} {chance:.2f}" for entry, chance in zip(final, of_disease, strict=True)))
    entries = [entry for own in folds.values() for entry in own]
    rows = np.concatenate([chances(place, own) for place, own in folds.items()])
    kinds = np.array([str(entry.source) for entry in entries])
    pair = np.isin(kinds, [MOSMED, Perturbation.COARSENED.value])
    percents = np.array([entry.facts["worse_percent"] for entry in entries])
    for name, scores in (("3D-CNN", 1 - rows[:, 0]), ("involvement", percents)):
        print(f"MosMed against coarsened clear chests, {name}: AUC {auc(kinds[pair] == MOSMED, scores[pair]):.3f}")
    for kind in dict.fromkeys(kinds):
        counts = Counter()
        for entry, row in zip(entries, rows, strict=True):
            if entry.source == kind and entry.facts["grade"]:
                truth, grade, favoured = GRADES.index(entry.label), GRADES.index(entry.facts["grade"]), row.argmax()
                counts.update({"graded": 1, "3D-CNN right": int(favoured == truth)})
                counts.update({"off by two": int(abs(favoured - truth) > 1), "measured wrong": int(grade != truth)})
                counts.update(
                    {"flagged": int(truth != grade != favoured), "false alarms": int(truth == grade != favoured)}
                )
        print(f"{kind}, {np.sum(kinds == kind)} scans:", ", ".join(f"{name} {n}" for name, n in counts.items()))


def chests(data, mosmed, segmenters, folder):
    """By the folder of the grader's fold, and for the final models."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = enumerate(sorted(segmenters.glob(f"*/{MODEL}")), 1)
    folds = {f"fold{number}": list(entries_of(path, data, mosmed, folder)) for number, path in paths}
    return folds, list(entries_of(segmenters / MODEL, data, mosmed, folder))


if __name__ == "__main__":
    arguments = list(map(Path, sys.argv[1:]))
    found = chests(*arguments[:4])
    for run in arguments[4:]:
        report(run, *found)

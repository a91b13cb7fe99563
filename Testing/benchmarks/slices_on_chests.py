"""What scans without masks are called: python -m Testing.benchmarks.slices_on_chests DATA RUN

RUN is the folder of `covidscreen train slices DATA --folds N`. Each scan goes to a model that never saw its patient.
"""

import sys
from collections import defaultdict
from itertools import chain
from pathlib import Path

from CovidScreenLib import Refusal, classify
from CovidScreenLib.training.data.cases import Known, Perturbation, find_cases, has_seen, subjects_of
from CovidScreenLib.training.engine.run import models_in
from CovidScreenLib.training.simulation.hard_cases import coarsened, hard_cases

EVERY_NTH_PICTURE = 4
NON_AERATED_AND_HAZY_HOSTS = ("normal_001", "nodule_lidc0001")


def images_of(case):
    """Each with its group and name."""
    if case.healthy:
        subject = next(subjects_of(case))
        for hard in chain([coarsened(subject)], hard_cases(subject)):
            if hard.perturbation is not Perturbation.COARSENED and case.name not in NON_AERATED_AND_HAZY_HOSTS:
                return
            if hard.perturbation is Perturbation.EFFUSION:
                return
            yield f"clear, but {hard.perturbation}", f"{case.name} {hard.variant}", hard.scan.grid.image(hard.scan.hu)
    elif case.known is Known.MASS:
        yield "tumour or mass", case.name, case.ct
    elif "covid" in case.name or "pneumonia" in case.name:
        yield "pneumonia", case.name, case.ct


def main(data, run):
    models, labels = models_in(Path(run), "slices"), defaultdict(list)
    trials = [("pneumonia", "covid_P001", data / "dicom/covid_P001", models[0])]
    for label in ("covid", "other"):
        pictures = sorted((data / "ct_slices" / label).iterdir())[::EVERY_NTH_PICTURE]
        trials += [(f"pictures, {label}", None, picture, models[0]) for picture in pictures]
    for case in find_cases(data):
        if fair := [model for model in models if not has_seen(model, case)]:
            trials += [(*trial, fair[0]) for trial in images_of(case)]
    for group, name, image, model in trials:
        try:
            result = classify(image, model, modality="ct")
        except Refusal:
            labels[group].append("refused")
            continue
        labels[group].append(result.label)
        if name:
            print(f"{group:30}{name:44}{result.suspicion:.2f}", flush=True)
    for group, own in labels.items():
        print(f"{group}: " + ", ".join(f"{own.count(label)} {label}" for label in sorted(set(own))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

"""What fine-tuning gains on a collection that the base never saw, and what it loses elsewhere.

python -m Testing.benchmarks.fine_tuning ../shared/data WORK [MOSMED]

The base learns from everything but the ten coronacases patients, and leaves out a fifth of the rest. It is fine-tuned
on those ten patients' whole chests. One fold is then repeated with another seed, which shows how far chance moves the
verdict's figures. Repeat the command to resume.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import sem

from CovidScreenLib.networks.segmenter.spec import Network
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.data.cases import find_cases, has_seen, subjects_of
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.segmenter.fine_tuning import EPOCHS, FIGURES, fine_tune_segmenter
from CovidScreenLib.training.segmenter.fitting import stored_tensors, tune_opacity_network
from CovidScreenLib.training.segmenter.scoring import Method, score
from CovidScreenLib.training.segmenter.train import train_segmenter

NEW_PATIENTS, NEW_COLLECTION = "coronacases", "coarse_volumes"
BASE_EPOCHS = 20


def link_the_rest(data, folder):
    for file in data.glob("*/**/*.*"):
        own = file.relative_to(data)
        is_training_data = (data / own.parts[0] / "ct").is_dir() or (data / own.parts[0] / "cases.csv").is_file()
        if is_training_data and own.parts[0] != NEW_COLLECTION and NEW_PATIENTS not in file.name:
            (folder / own).parent.mkdir(parents=True, exist_ok=True)
            if not (folder / own).exists():
                (folder / own).symlink_to(file.resolve())


def base_in(data, work):
    link_the_rest(data, work / "data")
    path = work / "base/model.safetensors"
    if not path.exists():
        train_segmenter(work / "data", path.parent, epochs=BASE_EPOCHS)
    return read_model(path, "segmenter")


def unseen_by(model, folders):
    for case in (case for folder in folders for case in find_cases(folder) if case.is_labelled):
        yield from (subject for subject in subjects_of(case) if not has_seen(model, subject))


def compare(subjects, first, second):
    report([[score(subject, Method.LEARNED, model) for model in (first, second)] for subject in subjects])


def report(pairs):
    """The mean of each figure by collection, and the standard error of its change."""
    collections = {}
    for pair in pairs:
        collections.setdefault("clear chests" if pair[0].healthy else pair[0].collection, []).append(pair)
    for collection, own in collections.items():
        for figure in FIGURES:
            if known := [[figure.of(one) or 0 for one in pair] for pair in own if figure.of(pair[0]) is not None]:
                first, second = np.transpose(known)
                error = f" (standard error {sem(second - first):.4f})" if len(known) > 1 else ""
                print(f"{collection}, {len(known)}: {figure.name} {first.mean():.3f} to {second.mean():.3f}{error}")
        if not own[0][0].single_slice:
            first, second = (sum(one.grade == "NOR" for one in side) for side in zip(*own, strict=True))
            print(f"{collection}, {len(own)}: NOR {first} to {second}")
        if own[0][0].healthy:
            first, second = (max(max(one.involvement) for one in side) for side in zip(*own, strict=True))
            print(f"{collection}, {len(own)}: the most marked of a lung {first:.2f}% to {second:.2f}%")


def with_another_seed(base, fold, data, run):
    cases = TrainingSet.of(data / NEW_COLLECTION, Run(run, join_process_group(), notify=print))
    left_out = cases.labelled_patients - cases.seen_by(fold)
    folder, group = run.with_name("another seed"), join_process_group()
    network = tune_opacity_network(base, cases.stacks, left_out, EPOCHS, 1, Run(folder, group))
    return replace(fold, tensors=fold.tensors | stored_tensors(Network.OPACITY, network), sha256="")


def main(data, work, *others):
    base = base_in(data, work)
    start, start_cpu = time.perf_counter(), time.process_time()
    tuned = fine_tune_segmenter(data / NEW_COLLECTION, work / "tuned", start_from=base.path)
    print(f"Fine-tuning took {time.perf_counter() - start:.0f} s, and {time.process_time() - start_cpu:.0f} s of CPU.")
    print("Elsewhere, from the base to the fine-tuned model:")
    model = read_model(tuned.model, "segmenter")
    compare((subject for subject in unseen_by(base, [work / "data", *others]) if not subject.case.healthy), base, model)
    # Only one was left out. The others show as well whether fine-tuning on diseased chests alone unlearns them.
    compare((next(subjects_of(case)) for case in find_cases(work / "data") if case.healthy), base, model)
    print("By chance, from the first fold to the same with another seed:")
    fold = read_model(work / "tuned/fold0/model.safetensors", "segmenter")
    again = with_another_seed(base, fold, data, work / "tuned")
    folders = [data / name for name in (NEW_COLLECTION, "annotated_slices", "annotated_volumes")]
    compare(unseen_by(fold, [*folders, *others]), fold, again)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

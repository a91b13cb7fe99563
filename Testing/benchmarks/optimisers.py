"""Muon against AdamW: the opacity network from the same first weights, on the same batches, scored on unseen patients.

python -m Testing.benchmarks.optimisers ../shared/data WORK [MOSMED] [--rate R]...

Muon's arm is the base of the fine-tuning benchmark, so the two can share WORK. Repeat the command to resume.
"""

import csv
from dataclasses import asdict, replace
from pathlib import Path

import click

from CovidScreenLib.networks.segmenter.spec import SPECS, Network
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.loop import fit
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.recipe import Optimiser, Recipe
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.segmenter import fitting
from CovidScreenLib.training.segmenter.train import PARTS_OF_ONE_SPLIT
from Testing.benchmarks.fine_tuning import BASE_EPOCHS, NEW_COLLECTION, base_in, compare, unseen_by

KIND = Network.OPACITY


def with_adamw(base, work, rate, folder):
    cases = TrainingSet.of(work / "data", Run(base.path.parent, join_process_group(), notify=print))
    left_out = cases.parts(PARTS_OF_ONE_SPLIT, each_is_scored=False)[0]
    network = fitting.new_network(KIND, seed=0)
    task = fitting.task_of(KIND, SPECS[KIND], cases.stacks, left_out, asdict(SPECS[KIND]))
    recipe = replace(Recipe.with_muon(BASE_EPOCHS, rate, seed=0), optimiser=Optimiser.ADAMW)
    fit(network, task, recipe, folder, join_process_group())
    return replace(base, tensors=base.tensors | fitting.stored_tensors(KIND, network), sha256="")


def print_losses(name, folder):
    with (folder / "history.csv").open() as file:
        print(f"{name}, loss by epoch:", *(f"{float(row['loss']):.2f}" for row in csv.DictReader(file)))


@click.command()
@click.argument("data", type=Path)
@click.argument("work", type=Path)
@click.argument("others", type=Path, nargs=-1)
@click.option("--rate", "rates", type=float, multiple=True, default=[4e-3], help="AdamW's.")
def main(data, work, others, rates):
    base = base_in(data, work)
    print_losses("Muon", base.path.parent)
    for rate in rates:
        folder = work / f"adamw {rate}"
        model = with_adamw(base, work, rate, folder)
        print_losses(f"AdamW at {rate}", folder)
        print("From Muon to AdamW:")
        compare(unseen_by(base, [work / "data", data / NEW_COLLECTION, *others]), base, model)


if __name__ == "__main__":
    main()

"""Train a lobe model: a network for each fold, so that every person also serves to measure its error."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Labels, Side
from CovidScreenLib.networks.lobes.graph import KIND, WIDTHS, with_coordinates
from CovidScreenLib.networks.lobes.modules import LobeNetwork
from CovidScreenLib.networks.weights import ModelFile, halved, tensors_of
from CovidScreenLib.segmentation.lobes.estimate import LungSample, estimate_fissures
from CovidScreenLib.segmentation.lobes.finding import LobeCalibration, imbalance
from CovidScreenLib.segmentation.lobes.fissures import Fissure, Surface, to_plane
from CovidScreenLib.training.engine.loop import TrainingTask, generators
from CovidScreenLib.training.engine.recipe import Recipe
from CovidScreenLib.training.engine.run import Run, training_run
from CovidScreenLib.training.lobes.examples import LobeFields, atlas_of, draw_example, fields_of
from CovidScreenLib.training.lobes.shapes import LobeMap, label_files, read_lobe_map

PREPARING_SHARE = 0.05
CHESTS_A_BATCH, BATCHES_AN_EPOCH, RATE = 3, 25, 8e-3
COVERAGE = 0.9
"""The share of left-out people whose error a lobe's range holds."""
LEAST_IMBALANCE_DEVIATION = 3.0
"""A little under that of 40 people. A few may be alike by chance, and then everyone else would have lost a lobe."""


def train_lobes(
    data: str | Path,
    out: str | Path,
    *,
    epochs: int = 30,
    folds: int = 4,
    licence: str | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """`data` holds one label map a person. Returns the model file."""
    files = label_files(Path(data))
    with training_run(out, [data], device, overwrite, progress) as run:
        shapes = {}
        for number, file in enumerate(files):
            progress(PREPARING_SHARE * number / len(files), "Reading the lobes")
            shape = read_lobe_map(file)
            shapes[shape.fingerprint] = shape
        if len(shapes) < folds:
            raise Refusal(
                "too_few_patients",
                "{folds} folds need the lobes of at least {folds} people, and {data} has {people}.",
                folds=folds,
                data=data,
                people=len(shapes),
            )
        sources = {key: fields_of(shape) for key, shape in shapes.items()}
        dealt = np.random.default_rng(seed).permutation(sorted(shapes)).tolist()
        left_out = [sorted(dealt[fold::folds]) for fold in range(folds)]

        tensors: dict[str, np.ndarray] = {}
        for number, (fold, unseen) in enumerate(run.during(PREPARING_SHARE).folds(left_out)):
            own = {key: sources[key] for key in sorted(sources) if key not in unseen}
            network = fit_network(own, epochs, seed + number, fold)
            tensors |= {f"{number}.{name}": array for name, array in tensors_of(network).items()}
            tensors[f"atlas.{number}"] = atlas_of(own.values())

        summary = f"Trained on the lobes of {len(shapes)} people, without their images."
        provenance = {"summary": summary, "licence": licence, "epochs": epochs, "seed": seed, "left_out": left_out}
        model = run.model(KIND, tensors, {"widths": WIDTHS, "folds": folds}, provenance)
        errors = calibrate(model, [[shapes[own] for own in unseen] for unseen in left_out])
        return run.save(
            replace(model, tensors=halved(tensors), settings=model.settings | {"calibration": asdict(errors)})
        )


def fit_network(sources: dict[str, LobeFields], epochs: int, seed: int, run: Run) -> nn.Module:
    """`sources` are by their fingerprints."""
    torch.manual_seed(seed)
    network = LobeNetwork(WIDTHS).to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def loss(network: nn.Module, random: np.random.Generator) -> torch.Tensor:
        with torch.autocast("cpu", enabled=False):
            lungs, above = _batch(list(sources.values()), random)
        channels, targets = (torch.from_numpy(array).to(run.group.device) for array in (with_coordinates(lungs), above))
        return _loss(network(channels).float(), targets, channels[:, :2])

    task = TrainingTask(
        generators(BATCHES_AN_EPOCH), BATCHES_AN_EPOCH, loss, {"shapes": sorted(sources), "widths": WIDTHS}
    )
    run.fit(network, task, Recipe.with_muon(epochs, RATE, seed))
    return network


def _batch(sources: Sequence[LobeFields], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    examples = [draw_example(sources[index], random) for index in random.integers(len(sources), size=CHESTS_A_BATCH)]
    lungs, above = zip(*examples, strict=True)
    return np.array(lungs), np.array(above)


def _loss(logits: torch.Tensor, above: torch.Tensor, lungs: torch.Tensor) -> torch.Tensor:
    """Each fissure is judged in the lobes that it parts."""
    right, left = functional.avg_pool3d(lungs, 2).unbind(1)
    weights = torch.stack([right, right * above[:, 0], left], 1)
    return functional.binary_cross_entropy_with_logits(logits, above, weights, reduction="sum") / weights.sum()


def calibrate(model: ModelFile, left_out: Sequence[Sequence[LobeMap]]) -> LobeCalibration:
    """`left_out` holds the people that each fold's network never saw."""
    errors: dict[Fissure, list[NDArray]] = {fissure: [] for fissure in Fissure}
    imbalances = []
    for fold, shapes in enumerate(left_out):
        for shape in shapes:
            sample = LungSample.of(shape.lungs, shape.spacing)
            imbalances.append(imbalance({side: sample.volume_ml(side) for side in Side}))
            for fissure, surface in estimate_fissures(sample, model, [fold]).items():
                if len(own := _errors_mm(fissure, surface, sample.like(shape.lobes), sample.steps)):
                    errors[fissure].append(own)
    return LobeCalibration(
        shift_mm={fissure: _covering([own.mean() for own in errors[fissure]]) for fissure in Fissure},
        local_mm={fissure: _covering(np.concatenate(errors[fissure])) for fissure in Fissure},
        usual_imbalance=round(float(np.mean(imbalances)), 2),
        imbalance_deviation=max(round(float(np.std(imbalances, ddof=1)), 2), LEAST_IMBALANCE_DEVIATION),
    )


def _errors_mm(fissure: Fissure, surface: Surface, lobes: Labels, steps: NDArray) -> NDArray:
    """How far above `surface` each point lies at which the two lobes meet."""
    above, below = np.isin(lobes, fissure.lobes_above), lobes == fissure.lobe_below
    z, y, x = (np.array(np.nonzero(below[:-1] & above[1:])).T + np.array([0.5, 0, 0])).T * steps[:, None]
    along, height = to_plane(fissure.slope, z, y)
    return height - surface.at(along, x)


def _covering(errors: Sequence[float] | NDArray) -> float:
    return round(float(np.quantile(np.abs(errors), COVERAGE, method="higher")), 1)

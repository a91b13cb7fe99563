"""How the shipped slice classifier is made: a network that scores cells learns from a segmenter's data folder.

It sees the segmenter's patches, with their simulated disease. Left-out patients calibrate and score it.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.calibration import PlattScaling
from CovidScreenLib.networks.segmenter.spec import Input
from CovidScreenLib.networks.slices.modules import build_slice_network
from CovidScreenLib.networks.slices.spec import (
    CELL,
    CLASSES,
    FORM,
    INPUTS,
    LEAST_LUNG_IN_A_CELL,
    Architecture,
    outline_of,
)
from CovidScreenLib.networks.slices.trained import CellClassifier
from CovidScreenLib.networks.weights import ModelFile, tensors_of
from CovidScreenLib.training.data.stacks import Layer, Stack, identity_of
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.loop import TrainingTask, generators
from CovidScreenLib.training.engine.recipe import Recipe
from CovidScreenLib.training.engine.run import Run, save_model
from CovidScreenLib.training.evaluation.calibration import fit_platt
from CovidScreenLib.training.simulation.batches import batch_of_patches
from CovidScreenLib.training.simulation.patches.sampling import PatchSampler
from CovidScreenLib.training.slices.evaluate_on_scans import score_unseen, scorecard_of
from CovidScreenLib.training.slices.settings import SliceSettings

NETWORK: dict[str, Any] = {"network": Architecture.ALGARNI, "form": FORM}
EPOCHS, RATE = 12, 1e-2
PARTS_OF_ONE_SPLIT = 5
PREPARED, FITTED = 0.1, 0.9
SUMMARY = (
    "Tells CT slices with opacity in the lungs from those without. It cannot tell COVID-19 from other pneumonia, or "
    "from a tumour or scar. Normal does not rule out infection, an effusion or a pneumothorax."
)
UNCALIBRATED = "The model is not calibrated: its left-out slices lacked a class, or it failed on them."
PATCHES_A_BATCH, BATCHES_AN_EPOCH = 16, 100
OPAQUE_CELL_PIXELS = 12
"""A spot of 6 mm. A cell with less opacity counts as opaque in proportion."""
LEAST_KNOWN = 0.25
"""The weight from which a cell has a say in its patch's class."""
PATCH_EMPHASIS = 0.3
LESION_LOG_CELLS = 1.5
"""A lesion fills some four cells, whose odds add up."""
LEFT_OUT_LOG_ODDS = -30
OUTLINE_ERROR, OUTLINE_ERROR_KNOTS = 1.2, 8
"""Moves the lungs' edge by about half a pixel, smoothly, so that its exact course gives no label away."""


def train_on_scans(data: Path, chosen: SliceSettings, folds: int | None, licence: str | None, run: Run) -> Path:
    """One model with a fifth of the patients left out; or one for each of `folds`, and then one on everyone."""
    if chosen.size or chosen.paper_recipe or chosen.nyul or chosen.normal_class or chosen.modality == "xray":
        raise Refusal(
            "options_conflict", "{data} holds CT scans, whose only settings are the epochs and the seed.", data=data
        )
    if chosen.network != Architecture.ALGARNI:
        raise Refusal(
            "options_conflict",
            "{data} holds CT scans, from which only Algarni's network learns. The others take pictures.",
            data=data,
        )
    cases = TrainingSet.of(data, run.during(0, PREPARED))
    if not any(case.opacities for case in cases.prepared):
        raise Refusal(
            "no_labelled_scans",
            "No usable scan in {data} has a mask in opacities/, from which the slices take their classes.",
            data=data,
        )
    parts = cases.parts(folds or PARTS_OF_ONE_SPLIT, each_is_scored=bool(folds))
    epochs, models, fitting = chosen.epochs or EPOCHS, [], run.during(PREPARED, FITTED)
    settings = NETWORK | {"classes": CLASSES, "calibration": asdict(PlattScaling())}
    recipe = {"summary": SUMMARY, "epochs": epochs, "seed": chosen.seed, "licence": licence}
    for fold, left_out in fitting.folds(parts, final=set(), first=0) if folds else [(fitting, parts[0])]:
        network = fit_cell_network(cases.stacks, left_out, epochs, chosen.seed, fold)
        models.append(fold.model("slices", tensors_of(network), settings, cases.provenance(left_out) | recipe))
    if run.group.is_main:
        _finish(cases, models, run.during(FITTED))
    run.group.barrier()
    return models[-1].path


def _finish(cases: TrainingSet, models: Sequence[ModelFile], run: Run) -> None:
    """All the models take the one calibration, and each is scored on the patients that it left out."""
    scans, _ = score_unseen(list(cases.prepared), models, run)
    evidence = np.array([value for own in scans for value in own.evidence])
    line = fit_platt(np.array([value for own in scans for value in own.opaque], bool), evidence)
    settings = models[0].settings | {"calibration": asdict(line or PlattScaling())}
    caution = {} if line else {"summary": f"{SUMMARY} {UNCALIBRATED}"}
    if caution:
        run.notify(UNCALIBRATED)
    for model in models:
        save_model(replace(model, settings=settings, provenance=model.provenance | caution))
    if scans:
        calibrated = CellClassifier(replace(models[0], settings=settings))
        scorecard_of([replace(own, classifier=calibrated) for own in scans]).save(run.folder)


def fit_cell_network(stacks: Sequence[Stack], left_out: Collection[str], epochs: int, seed: int, run: Run) -> nn.Module:
    make = partial(batch_of_cells, PatchSampler(stacks, left_out))
    torch.manual_seed(seed)
    network = build_slice_network(NETWORK).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    identity = identity_of(stacks, left_out) | NETWORK
    task = TrainingTask(generators(BATCHES_AN_EPOCH), BATCHES_AN_EPOCH, loss_on_cells, identity, make=make)
    run.fit(network, task, Recipe.with_muon(epochs, RATE, seed))
    return network


def batch_of_cells(sampler: PatchSampler, random: np.random.Generator) -> list[torch.Tensor]:
    inputs, targets = batch_of_patches(sampler, PATCHES_A_BATCH, INPUTS, random)
    outline = torch.from_numpy(outline_of(targets[:, Layer.LUNG].numpy()))
    knots = torch.randn(len(outline), 1, OUTLINE_ERROR_KNOTS, OUTLINE_ERROR_KNOTS)
    error = OUTLINE_ERROR * functional.interpolate(knots, outline.shape[1:], mode="bilinear")[:, 0]
    inputs[:, INPUTS.index(Input.ANATOMY)] = (outline + error * outline * (1 - outline)).clamp(0, 1)
    return [inputs, *cell_targets(targets)]


def cell_targets(targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From `[patch, Layer, y, x]`: how far each cell is opaque, and how well that is known."""
    lung = targets[:, Layer.LUNG]
    layers = torch.stack([lung, targets[:, Layer.OPACITY], lung * targets[:, Layer.OPACITY_WEIGHT]], 1)
    lung, opacity, known = functional.avg_pool2d(layers, CELL).unbind(1)
    opaque = (opacity * CELL**2 / OPAQUE_CELL_PIXELS).clamp(max=1)
    weight = torch.maximum(known / lung.clamp(min=LEAST_LUNG_IN_A_CELL), opaque)
    return opaque, weight * (lung > LEAST_LUNG_IN_A_CELL)


def loss_on_cells(network: nn.Module, batch: Sequence[torch.Tensor]) -> torch.Tensor:
    """Each cell's class, which says where to look, and the patch's, which presses on its worst false alarm."""
    inputs, opaque, weight = batch
    entropy, log_odds = functional.binary_cross_entropy_with_logits, network(inputs)[:, 0].float()
    of_cells = entropy(log_odds, opaque, weight, reduction="sum") / (weight.sum() + 1)
    known = weight >= LEAST_KNOWN
    of_any = log_odds.masked_fill(~known, LEFT_OUT_LOG_ODDS).logsumexp((1, 2)) - LESION_LOG_CELLS
    return of_cells + PATCH_EMPHASIS * entropy(of_any, opaque.amax((1, 2)), known.flatten(1).any(1).float())

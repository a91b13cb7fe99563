"""One of the segmenter's networks, trained on prepared stacks. Needs only torch, numpy and safetensors."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.networks.segmenter.modules import AnatomyNetwork, OpacityNetwork
from CovidScreenLib.networks.segmenter.spec import SPECS, Network, NetworkSpec, spec_of
from CovidScreenLib.networks.weights import ModelFile, halved, tensors_of
from CovidScreenLib.training.data.stacks import Layer, Stack, identity_of
from CovidScreenLib.training.engine.loop import TrainingTask, generators
from CovidScreenLib.training.engine.recipe import Recipe
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.simulation.batches import batch_of_chests, batch_of_patches, batch_of_views
from CovidScreenLib.training.simulation.chests.sampling import ChestSampler
from CovidScreenLib.training.simulation.patches.sampling import PatchSampler

PATCHES_A_BATCH, CHESTS_A_BATCH = 12, 2
BATCHES_AN_EPOCH = {Network.OPACITY: 100, Network.ANATOMY: 52, Network.ORIENTATION: 12}
RATE = 8e-3
TUNING_RATE, SHARE_TAKEN_BACK = 1e-3, 0.4
"""Weights between a base's and its fine-tuned ones keep most of what each knows (Wortsman et al. 2022)."""
OPAQUE_LUNG_EMPHASIS = 1
DENSE_ABOVE_HU = -150
DENSE_EMPHASIS = 3
"""Dense voxels count more whatever their label, so the anatomy network's probabilities stay true."""
FEW_VOTERS = 1500
"""Voxels of the orientation network, a third of two lungs. A view that shows less of them counts for less."""


def fit_network(
    kind: Network,
    stacks: Sequence[Stack],
    left_out: Collection[str],
    epochs: int,
    seed: int,
    run: Run,
    start: nn.Module | None = None,
) -> nn.Module:
    """From nothing, or from a copy of `start`."""
    network = new_network(kind, seed) if start is None else deepcopy(start)
    task = task_of(kind, SPECS[kind], stacks, left_out, asdict(SPECS[kind]))
    run.fit(network, task, Recipe.with_muon(epochs, RATE, seed))
    return network


def tune_opacity_network(
    base: ModelFile, stacks: Sequence[Stack], left_out: Collection[str], epochs: int, seed: int, run: Run
) -> nn.Module:
    """The base's opacity network, trained a little further and then taken part of the way back."""
    spec = spec_of(base, Network.OPACITY)
    network = base.part(Network.OPACITY).network(lambda _: OpacityNetwork(spec))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    start = [weight.detach().clone() for weight in network.parameters()]
    task = task_of(Network.OPACITY, spec, stacks, left_out, {"start": base.sha256})
    # The normalisation keeps the statistics of the base's many scanners.
    task = replace(task, loss=lambda tuned, batch: loss_on_patches(tuned.eval(), batch))
    run.fit(network, task, Recipe.with_muon(epochs, TUNING_RATE, seed, weight_decay=0))
    with torch.no_grad():
        for weight, first in zip(network.parameters(), start, strict=True):
            weight.lerp_(first.to(weight.device), SHARE_TAKEN_BACK)
    return network


def stored_tensors(kind: Network, network: nn.Module) -> dict[str, np.ndarray]:
    return {f"{kind}.{name}": array for name, array in halved(tensors_of(network)).items()}


def new_network(kind: Network, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    if kind is Network.OPACITY:
        return OpacityNetwork(SPECS[kind]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return AnatomyNetwork(SPECS[kind]).to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def task_of(
    kind: Network, spec: NetworkSpec, stacks: Sequence[Stack], left_out: Collection[str], settings: dict[str, Any]
) -> TrainingTask[np.random.Generator]:
    if kind is Network.OPACITY:
        make = partial(batch_of_patches, PatchSampler(stacks, left_out), PATCHES_A_BATCH, spec.inputs)
        loss = loss_on_patches
    elif kind is Network.ANATOMY:
        make, loss = partial(batch_of_chests, ChestSampler(stacks, left_out), CHESTS_A_BATCH), loss_on_chests
    else:
        make, loss = partial(batch_of_views, ChestSampler(stacks, left_out), CHESTS_A_BATCH), loss_on_views
    identity = identity_of(stacks, left_out) | settings
    return TrainingTask(generators(BATCHES_AN_EPOCH[kind]), BATCHES_AN_EPOCH[kind], loss, identity, make=make)


def loss_on_chests(network: nn.Module, batch: Sequence[torch.Tensor]) -> torch.Tensor:
    hu, space, effusion, pleural_air, weight = batch
    of_space, of_effusion, of_air = network(hu[:, None]).float().unbind(1)
    weight = weight * (1 + (DENSE_EMPHASIS - 1) * (hu > DENSE_ABOVE_HU))
    entropy = functional.binary_cross_entropy_with_logits
    within = entropy(of_effusion, effusion, weight * space) + entropy(of_air, pleural_air, weight * space)
    return 5 * (entropy(of_space, space, weight) + within)


def loss_on_views(network: nn.Module, batch: Sequence[torch.Tensor]) -> torch.Tensor:
    hu, space, answers, known = batch
    logits = network(hu[:, None]).float()
    lung = space.sum((1, 2, 3))[:, None]
    votes = (logits[:, 1:] * space[:, None]).sum((2, 3, 4)) / (lung + 1)
    entropy = functional.binary_cross_entropy_with_logits
    return entropy(logits[:, 0], space) + entropy(votes, answers, known * lung / (lung + FEW_VOTERS))


def loss_on_patches(network: nn.Module, batch: Sequence[torch.Tensor]) -> torch.Tensor:
    inputs, targets = batch
    logits = network(inputs).float().contiguous()
    loss = partial_label_loss(logits, targets)
    # A model of format 2, which can still be fine-tuned, has only the first three outputs.
    return loss + other_findings_loss(logits[:, 3:], targets) if logits.shape[1] > 3 else loss


def other_findings_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    of_nodule, of_effusion, of_air = logits.unbind(1)
    opacity = targets[:, Layer.OPACITY]
    nodule = (targets[:, Layer.NODULE] / opacity.clamp(min=0.05)).clamp(max=1)
    # Each patch's opacity counts about alike, or the small nodules would drown in the large pneumonias.
    alike = opacity / (opacity.sum((1, 2), keepdim=True) + 30)
    entropy = functional.binary_cross_entropy_with_logits
    loss = 0.4 * entropy(of_nodule, nodule, alike, reduction="sum") / len(logits)
    for own, layer, weight in (
        (of_effusion, Layer.EFFUSION, targets[:, Layer.EFFUSION_WEIGHT]),
        (of_air, Layer.PLEURAL_AIR, targets[:, Layer.LUNG_WEIGHT]),
    ):
        overlap = _dice_loss(own.flatten()[None], targets[:, layer].flatten()[None], weight.flatten()[None])
        loss = loss + 2 * _entropy(own, targets[:, layer], weight) + 0.12 * overlap
    return loss


def partial_label_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy and Dice, each only where its label is known. Opacity is judged inside the lungs alone."""
    logits, lung = logits.contiguous(), targets[:, Layer.LUNG]
    opacity = (targets[:, Layer.OPACITY] / lung.clamp(min=0.05)).clamp(max=1)
    lung_weight = targets[:, Layer.LUNG_WEIGHT] * (1 + OPAQUE_LUNG_EMPHASIS * targets[:, Layer.OPACITY])
    opacity_weight = targets[:, Layer.OPACITY_WEIGHT] * lung
    return (
        2.5 * _entropy(logits[:, 0], lung, lung_weight)
        + _dice_loss(logits[:, 0].flatten()[None], lung.flatten()[None], lung_weight.flatten()[None])
        + _entropy(logits[:, 1], opacity, opacity_weight)
        # Patch by patch, or large lesions would drown the small ones on which NOR depends.
        + _dice_loss(logits[:, 1].flatten(1), opacity.flatten(1), opacity_weight.flatten(1))
        + 0.15 * _entropy(logits[:, 2], targets[:, Layer.CONSOLIDATION], targets[:, Layer.TYPE_WEIGHT] * lung)
    )


def _entropy(logits: torch.Tensor, target: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum") / (weight.sum() + 100)


def _dice_loss(logits: torch.Tensor, target: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The mean over the first axis. The pixels added to both sides keep a speck from counting as a whole failure."""
    probability = logits.sigmoid()
    overlap = (2 * (weight * probability * target).sum(1) + 100) / ((weight * (probability + target)).sum(1) + 100)
    return 1 - overlap.mean()

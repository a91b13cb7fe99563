"""One of the segmenter's networks, trained on prepared stacks. Needs only torch, numpy and safetensors."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from CovidScreenLib.core.progress import Progress
from CovidScreenLib.networks.segmenter import AnatomyNetwork, OpacityNetwork
from CovidScreenLib.networks.segmenter_spec import SPECS, Network, NetworkSpec, spec_of
from CovidScreenLib.networks.weights import ModelFile, tensors_of
from CovidScreenLib.training.engine.loop import Task, fit, generators
from CovidScreenLib.training.engine.process_group import ProcessGroup
from CovidScreenLib.training.engine.recipe import Recipe
from CovidScreenLib.training.segmenter.anatomy.sampling import ChestSampler
from CovidScreenLib.training.segmenter.batches import batch_of_chests, batch_of_patches, batch_of_views
from CovidScreenLib.training.segmenter.losses import loss_on_chests, loss_on_patches, loss_on_views
from CovidScreenLib.training.segmenter.opacity.sampling import PatchSampler
from CovidScreenLib.training.segmenter.stacks import Stack

PATCHES_A_BATCH, CHESTS_A_BATCH = 12, 2
BATCHES_AN_EPOCH = {Network.OPACITY: 100, Network.ANATOMY: 52, Network.ORIENTATION: 12}
RATE = 8e-3
TUNING_RATE, SHARE_TAKEN_BACK = 1e-3, 0.4
"""Weights between a base's and its fine-tuned ones keep most of what each knows (Wortsman et al. 2022)."""


def fit_network(
    kind: Network,
    stacks: Sequence[Stack],
    left_out: Collection[str],
    epochs: int,
    seed: int,
    folder: Path,
    group: ProcessGroup,
    progress: Progress,
) -> nn.Module:
    network, task = new_network(kind, seed), task_of(kind, SPECS[kind], stacks, left_out, asdict(SPECS[kind]))
    fit(network, task, Recipe.with_muon(epochs, RATE, seed), folder, group, progress)
    return network


def tune_opacity_network(
    base: ModelFile,
    stacks: Sequence[Stack],
    left_out: Collection[str],
    epochs: int,
    seed: int,
    folder: Path,
    group: ProcessGroup,
    progress: Progress,
) -> nn.Module:
    """The base's opacity network, trained a little further and then taken part of the way back."""
    spec = spec_of(base, Network.OPACITY)
    network = base.part(Network.OPACITY).network(lambda _: OpacityNetwork(spec))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    start = [weight.detach().clone() for weight in network.parameters()]
    task = task_of(Network.OPACITY, spec, stacks, left_out, {"start": base.sha256})
    # The normalisation keeps the statistics of the base's many scanners.
    task = replace(task, loss=lambda tuned, batch: loss_on_patches(tuned.eval(), batch))
    fit(network, task, Recipe.with_muon(epochs, TUNING_RATE, seed, weight_decay=0), folder, group, progress)
    with torch.no_grad():
        for weight, first in zip(network.parameters(), start, strict=True):
            weight.lerp_(first.to(weight.device), SHARE_TAKEN_BACK)
    return network


def stored_tensors(kind: Network, network: nn.Module) -> dict[str, np.ndarray]:
    """Kernels lose nothing at half precision, and all three networks then fit in a model's 5 MB."""
    tensors = tensors_of(network).items()
    return {f"{kind}.{name}": array.astype(np.float16) if array.ndim > 1 else array for name, array in tensors}


def new_network(kind: Network, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    if kind is Network.OPACITY:
        return OpacityNetwork(SPECS[kind]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return AnatomyNetwork(SPECS[kind]).to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def task_of(
    kind: Network, spec: NetworkSpec, stacks: Sequence[Stack], left_out: Collection[str], settings: dict[str, Any]
) -> Task[np.random.Generator]:
    if kind is Network.OPACITY:
        make = partial(batch_of_patches, PatchSampler(stacks, left_out), PATCHES_A_BATCH, spec.inputs)
        loss = loss_on_patches
    elif kind is Network.ANATOMY:
        make, loss = partial(batch_of_chests, ChestSampler(stacks, left_out), CHESTS_A_BATCH), loss_on_chests
    else:
        make, loss = partial(batch_of_views, ChestSampler(stacks, left_out), CHESTS_A_BATCH), loss_on_views
    identity = {"stacks": [stack.fingerprint for stack in stacks], "left out": sorted(left_out)} | settings
    return Task(generators(BATCHES_AN_EPOCH[kind]), BATCHES_AN_EPOCH[kind], loss, identity, make=make)

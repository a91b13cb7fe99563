"""One segmenter, trained on prepared stacks. Needs only torch, numpy and safetensors."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.networks.segmenter import WIDTHS, Segmenter
from CovidScreenLib.progress import Progress
from CovidScreenLib.training.loop import Task, fit
from CovidScreenLib.training.recipe import Optimiser, Precision, Recipe
from CovidScreenLib.training.segmenter.sampling import Sampler
from CovidScreenLib.training.segmenter.scanner_variation import random_patch, vary_intensities
from CovidScreenLib.training.segmenter.stacks import Layer, Stack
from CovidScreenLib.training.team import Team

PATCHES_A_BATCH = 12
BATCHES_AN_EPOCH = 100
OPAQUE_LUNG_EMPHASIS = 2


def fit_segmenter(
    stacks: Sequence[Stack],
    left_out: Collection[str],
    epochs: int,
    seed: int,
    folder: Path,
    team: Team,
    progress: Progress,
) -> Segmenter:
    sampler = Sampler(stacks, left_out)

    def batch_seeds(epoch: int, random: np.random.Generator) -> Iterable[int]:
        return random.integers(2**63, size=BATCHES_AN_EPOCH).tolist()

    def loss(network: nn.Module, batch_seed: int) -> torch.Tensor:
        random = np.random.default_rng(batch_seed)
        with torch.autocast("cpu", enabled=False):
            patches = torch.stack([random_patch(*sampler.draw(random), random) for _ in range(PATCHES_A_BATCH)])
        patches = patches.to(team.device)
        return partial_label_loss(network(vary_intensities(patches[:, :1])).float(), patches[:, 1:])

    torch.manual_seed(seed)
    network = Segmenter().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    identity = {"stacks": [stack.file.name for stack in stacks], "left out": sorted(left_out), "widths": list(WIDTHS)}
    recipe = Recipe(
        epochs,
        rate=8e-3,
        optimiser=Optimiser.MUON,
        weight_decay=0.05,
        warm_up_share=0.04,
        cosine=True,
        largest_gradient_norm=2,
        precision=Precision.MIXED,
        seed=seed,
    )
    fit(network, Task(batch_seeds, BATCHES_AN_EPOCH, loss, identity), recipe, folder, team, progress)
    return network


def partial_label_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy and Dice, each only where its label is known. Opacity is judged inside the lungs alone."""
    logits, lung = logits.contiguous(), targets[:, Layer.LUNG]
    opacity = (targets[:, Layer.OPACITY] / lung.clamp(min=0.05)).clamp(max=1)
    terms = (
        (2.5, 1.0, lung, targets[:, Layer.LUNG_WEIGHT] * (1 + OPAQUE_LUNG_EMPHASIS * targets[:, Layer.OPACITY])),
        (1.0, 0.7, opacity, targets[:, Layer.OPACITY_WEIGHT] * lung),
        (0.15, 0.0, targets[:, Layer.CONSOLIDATION], targets[:, Layer.TYPE_WEIGHT] * lung),
    )
    total = logits.new_zeros(())
    for output, (entropy_share, dice_share, target, weight) in enumerate(terms):
        entropy = functional.binary_cross_entropy_with_logits(logits[:, output], target, weight, reduction="sum")
        total = total + entropy_share * entropy / (weight.sum() + 100)
        if dice_share:
            chance = logits[:, output].sigmoid()
            overlap = (2 * (weight * chance * target).sum() + 100) / ((weight * (chance + target)).sum() + 100)
            total = total + dice_share * (1 - overlap)
    return total

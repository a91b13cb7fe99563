"""The loss of each of the segmenter's networks on one of its batches."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.training.segmenter.stacks import Layer

OPAQUE_LUNG_EMPHASIS = 1
DENSE_ABOVE_HU = -150
DENSE_EMPHASIS = 3
"""Dense voxels count more whatever their label, so the anatomy network's chances stay true."""
FEW_VOTERS = 1500
"""Voxels of the orientation network, a third of two lungs. A view that shows less of them counts for less."""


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
    chance = logits.sigmoid()
    overlap = (2 * (weight * chance * target).sum(1) + 100) / ((weight * (chance + target)).sum(1) + 100)
    return 1 - overlap.mean()

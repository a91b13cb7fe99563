"""Where a trained network looked. A heat map needs gradients, and so torch.

The method is HiResCAM: each feature times its gradient, summed over the channels. Grad-CAM first averages the gradient
over the map. The 3D-CNN pools its features globally, so its gradient is the same everywhere and its map is exactly
Grad-CAM's. The slice networks' dense layers see each place apart, and there Grad-CAM would light up unused places.
"""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Labels, Side
from CovidScreenLib.networks.grader.modules import Grader, resize
from CovidScreenLib.networks.grader.spec import Layout
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.runtimes import run_on
from CovidScreenLib.networks.slices.modules import SliceNetwork
from CovidScreenLib.networks.torch_runtime import module_of
from CovidScreenLib.networks.weights import ModelFile


def hires_cam(features: torch.Tensor, score: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """Where `features` [batch, channel, ...] raise each item's `score`: [batch, 1, ...], not negative, not scaled."""
    with torch.enable_grad():
        features = features.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(score(features).sum(), features)
    return (gradient * features.detach()).sum(1, keepdim=True).relu()


def log_odds(logits: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """The evidence for the classes marked in `chosen` against the rest. Unlike a probability, it does not saturate."""
    return logits.masked_fill(~chosen, -torch.inf).logsumexp(-1) - logits.masked_fill(chosen, -torch.inf).logsumexp(-1)


def grader_attention(
    grader: TrainedGrader, prepared: NDArray, lungs: Labels, device: str = "auto", reversed_axes: tuple[int, ...] = ()
) -> NDArray[np.float32]:
    """Grad-CAM on the scan's grid. Its peak is at most the probability of disease, so a healthy lung stays dark."""
    view = grader.spec.view(prepared, 0)
    parts = run_on(device, lambda chosen: _evidence_for_disease(grader, view, chosen), [], grader.gpu_pays)
    parts = parts.flip([1 + axis for axis in reversed_axes])
    volume = np.zeros(lungs.shape, np.float32)
    for side, box, part in zip(Side, grader.spec.boxes(lungs), parts, strict=False):
        heat = resize((part.flip(-1) if side is Side.LEFT else part)[None, None], volume[box].shape)[0, 0].numpy()
        if grader.spec.layout is not Layout.CHEST:
            heat *= lungs[box] == side
        elif grader.spec.lung_mask:
            heat *= lungs[box] > 0
        np.maximum(volume[box], heat, out=volume[box])
    return volume


@torch.no_grad()
def _evidence_for_disease(grader: TrainedGrader, view: NDArray, device: str) -> torch.Tensor:
    """Against NOR: [part, z, y, x] on the last feature map's grid."""
    network = cast(Grader, module_of(grader.model, device))
    base, volumes = network.base, network.at_base_size(torch.tensor(view, device=device)[None])
    features, diseased = base.features(volumes), torch.arange(len(grader.classes), device=device) > 0
    if grader.spec.layout is not Layout.CHEST:
        # Only the worse lung has a gradient, so each lung is paired with itself.
        twice = volumes.repeat_interleave(2, 0)
        heat = hires_cam(features, lambda maps: log_odds(base.head(maps.repeat_interleave(2, 0), twice), diseased))
        sick = base.head(features.repeat_interleave(2, 0), twice).softmax(1)[:, 1:].sum(1)
        peaks = heat.amax((1, 2, 3, 4)).clamp(min=1e-12)
        return (heat * (sick / peaks).view(-1, 1, 1, 1, 1))[:, 0].cpu()
    heat = hires_cam(features, lambda maps: log_odds(base.head(maps, volumes), diseased))
    return (heat / heat.max().clamp(min=1e-12) * base.head(features, volumes).softmax(1)[0, 1:].sum())[:, 0].cpu()


@torch.no_grad()
def slice_attention(model: ModelFile, image: NDArray, is_chosen: list[bool], device: str) -> NDArray:
    """For one image `[1, 1, y, x]`, the evidence for the chosen classes."""
    network, chosen = cast(SliceNetwork, module_of(model, device)), torch.tensor(is_chosen, device=device)
    features = network.features(torch.tensor(image, device=device))
    return hires_cam(features, lambda maps: log_odds(network.head(maps), chosen))[0, 0].cpu().numpy()

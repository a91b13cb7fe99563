"""A trained 3D-CNN's probabilities for a scan, and where it looked."""

import numpy as np
import torch
from numpy.typing import NDArray

from CovidScreenLib.errors import Refusal
from CovidScreenLib.networks.grad_cam import grad_cam, log_odds
from CovidScreenLib.networks.grader_input import InputSpec, Layout, resize
from CovidScreenLib.networks.grader_network import build_grader
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.vocabulary import Grade, Hounsfield, Labels, Side, Spacing

ANY_DISEASE = "NCP"
CLASSES = {2: [Grade.NOR.value, ANY_DISEASE], 4: [grade.value for grade in Grade]}


class TrainedGrader:
    def __init__(self, model: ModelFile, device: torch.device) -> None:
        self.network, self.device = model.network(build_grader).to(device), device
        self.spec, self.classes = InputSpec.of(model.settings), model.settings["classes"]
        self.temperature: float = model.settings.get("temperature", 0.0)
        if self.classes not in CLASSES.values() or not isinstance(self.temperature, float) or self.temperature <= 0:
            raise Refusal(f"{model.path} is damaged: its classes or its calibration are not a grader's.")

    @torch.no_grad()
    def probabilities(self, prepared: np.ndarray) -> np.ndarray:
        """Averaged over the views, then calibrated."""
        scan = torch.tensor(prepared, device=self.device)[None]
        logits = torch.cat([self.network(self.spec.view(scan, [view])) for view in range(self.spec.views)])
        return (logits.cpu().double().log_softmax(1).logsumexp(0) / self.temperature).softmax(0).numpy()

    @torch.no_grad()
    def attention(self, prepared: np.ndarray) -> torch.Tensor:
        """The evidence for disease against NOR: [part, z, y, x] on the last feature map's grid."""
        base = self.network.base
        volumes = self.network.at_base_size(self.spec.view(torch.tensor(prepared, device=self.device)[None], [0]))
        features, diseased = base.features(volumes), torch.arange(len(self.classes), device=self.device) > 0
        if self.spec.layout is Layout.LUNGS:
            # Only the worse lung has a gradient, so each lung is paired with itself.
            twice = volumes.repeat_interleave(2, 0)
            heat = grad_cam(features, lambda maps: log_odds(base.head(maps.repeat_interleave(2, 0), twice), diseased))
            sick = base.head(features.repeat_interleave(2, 0), twice).softmax(1)[:, 1:].sum(1)
            peaks = heat.amax((1, 2, 3, 4)).clamp(min=1e-12)
            return (heat * (sick / peaks).view(-1, 1, 1, 1, 1))[:, 0].cpu()
        heat = grad_cam(features, lambda maps: log_odds(base.head(maps, volumes), diseased))
        return (heat / heat.max().clamp(min=1e-12) * base.head(features, volumes).softmax(1)[0, 1:].sum())[:, 0].cpu()


def grade_probabilities(
    model: ModelFile, hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing, device: torch.device
) -> dict[str, float]:
    """`spacing` does not matter to today's networks, which stretch every scan to one size."""
    grader = TrainedGrader(model, device)
    probabilities = grader.probabilities(grader.spec.prepare(hu, lungs, opacities))
    return dict(zip(grader.classes, probabilities.tolist(), strict=True))


def grader_attention(
    model: ModelFile, hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing, device: torch.device
) -> NDArray[np.float32]:
    """Grad-CAM on the scan's grid. Its peak is at most the probability of disease, so a healthy lung stays dark."""
    grader = TrainedGrader(model, device)
    parts = grader.attention(grader.spec.prepare(hu, lungs, opacities))
    volume = np.zeros(hu.shape, np.float32)
    for side, box, part in zip(Side, grader.spec.boxes(lungs), parts, strict=False):
        heat = resize((part.flip(-1) if side is Side.LEFT else part)[None, None], volume[box].shape)[0, 0].numpy()
        if grader.spec.lung_mask:
            heat *= lungs[box] == side if grader.spec.layout is Layout.LUNGS else lungs[box] > 0
        np.maximum(volume[box], heat, out=volume[box])
    return volume

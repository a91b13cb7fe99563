"""The image classifiers of Algarni et al. and Gilanie et al."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from CovidScreenLib.networks.slices.spec import (
    ALGARNI_WIDTHS,
    CHANNELS,
    GILANIE_GRID,
    Architecture,
    cell_channels,
    checked_size,
    scores_cells,
)


class SliceNetwork(nn.Module):
    def __init__(self, features: list[nn.Module], head: list[nn.Module]) -> None:
        super().__init__()
        self.features = nn.Sequential(*features)
        self.head = nn.Sequential(*head)

    def channels(self, images: torch.Tensor) -> torch.Tensor:
        return images.contiguous(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(self.channels(images)))

    @torch.no_grad()
    def centre_on(self, images: torch.Tensor) -> None:
        """Rescale each new hidden layer so that its output for `images` has mean 0 and deviation 1.

        Without batch norm, a deep network's first outputs hardly depend on the image, and a small set never moves it.
        """
        *hidden, last = (*self.eval().features, *self.head)
        images = self.channels(images)
        for layer in hidden:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                outputs = layer(images).transpose(0, 1).flatten(1)
                deviation = outputs.var(1, correction=0).mean().sqrt().clamp(min=1e-6)
                layer.weight.div_(deviation)
                layer.bias.sub_(outputs.mean(1)).div_(deviation)
            images = layer(images)
        for parameter in last.parameters():
            parameter.mul_(0.1)


class CellNetwork(SliceNetwork):
    """From `[slice, input, y, x]`, the log odds of opacity in each cell. Its dense layers are shared by all cells."""

    def channels(self, images: torch.Tensor) -> torch.Tensor:
        return torch.stack(cell_channels(*images.unbind(1)), -1).permute(0, 3, 1, 2)


def build_slice_network(settings: dict[str, Any]) -> SliceNetwork:
    architecture = Architecture(settings["network"])
    if scores_cells(settings):
        return {Architecture.ALGARNI: _algarni_by_cell}[architecture]()
    build = {Architecture.ALGARNI: _algarni, Architecture.GILANIE: _gilanie}[architecture]
    return build(checked_size(settings), len(settings["classes"]))


def _algarni(size: int, classes: int) -> SliceNetwork:
    layers = _algarni_blocks((1, 8, 16, 32, 64))
    return SliceNetwork(layers, [nn.Flatten(), nn.Linear(64 * (size // 16) ** 2, classes)])


def _algarni_by_cell() -> SliceNetwork:
    *layers, _last_pooling = _algarni_blocks((CHANNELS, *ALGARNI_WIDTHS))
    return CellNetwork(layers, [nn.Conv2d(ALGARNI_WIDTHS[-1], 1, 1)])


def _algarni_blocks(widths: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(True), nn.MaxPool2d(2)]
    return layers


def _gilanie(size: int, classes: int) -> SliceNetwork:
    layers: list[nn.Module] = []
    for first, width in ((1, 64), (64, 128)):
        for before in (first, width, width, width):
            layers += [nn.Conv2d(before, width, 5, padding=2), nn.ReLU()]
        layers.append(nn.MaxPool2d(3, 2, padding=1))
    head: list[nn.Module] = [nn.AdaptiveAvgPool2d(GILANIE_GRID), nn.Flatten()]
    for before in (128 * 4 * 8, 512, 512):
        head += [nn.Linear(before, 512), nn.ReLU(), nn.Dropout(0.3)]
    network = SliceNetwork(layers, [*head, nn.Linear(512, classes)])
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.constant_(layer.bias, 0.1)
    return network

"""The 3D U-Net that estimates the fissures from the lungs' shape."""

from collections.abc import Sequence

import torch
from torch import nn

from CovidScreenLib.networks.lobes.graph import CHANNELS, OUTPUTS
from CovidScreenLib.networks.segmenter.modules import UNet


class LobeNetwork(UNet):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(3, CHANNELS, widths, stem_size=2, down_size=2)
        self.head = nn.Conv3d(widths[0], OUTPUTS, 1)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(channels.contiguous(memory_format=torch.channels_last_3d)))

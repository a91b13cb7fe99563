"""The segmenter's two U-Nets: anatomy in three dimensions, and opacities in a slice with its neighbours."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.networks.segmenter.spec import NetworkSpec, anatomy_channels, opacity_channels


class Block(nn.Sequential):
    def __init__(self, dimensions: int, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        convolution, normalisation = (nn.Conv2d, nn.BatchNorm2d) if dimensions == 2 else (nn.Conv3d, nn.BatchNorm3d)
        super().__init__(
            convolution(inputs, outputs, size, stride, (size - 1) // 2, bias=False),
            normalisation(outputs),
            nn.ReLU(inplace=True),
        )


class UNet(nn.Module):
    """Narrow layers at full resolution are slow on a CPU, so the work is done at half resolution and below.

    The last layer gives each voxel of a cell its own outputs. Every size must be a multiple of `NetworkSpec.multiple`.
    """

    def __init__(self, dimensions: int, channels: int, widths: Sequence[int], stem_size: int, down_size: int) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Block:
            return Block(dimensions, inputs, outputs, size, stride)

        self.stem = nn.Sequential(block(channels, widths[0], stem_size, 2), block(widths[0], widths[0]))
        self.down = nn.ModuleList(nn.Sequential(block(a, b, down_size, 2), block(b, b)) for a, b in pairwise(widths))
        self.context = block(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(block(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(block(width, width) for width in widths[:-1])

    def features(self, channels: torch.Tensor) -> torch.Tensor:
        skips = [self.stem(channels.to(next(self.parameters()).dtype))]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        features = skips.pop()
        features = features + self.context(features)
        for level in reversed(range(len(skips))):
            enlarged = functional.interpolate(self.narrow[level](features), scale_factor=2)
            features = self.up[level](skips[level] + enlarged)
        return features


class AnatomyNetwork(UNet):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(3, 4, spec.widths, stem_size=2, down_size=2)
        self.head = nn.Conv3d(spec.widths[0], 8 * len(spec.outputs), 1)

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        """Logits `[chest, output, z, y, x]` for HU `[chest, 1, z, y, x]`."""
        features = self.features(torch.cat(anatomy_channels(hu), 1).contiguous(memory_format=torch.channels_last_3d))
        cells = self.head(features)
        count, _, depth, rows, columns = cells.shape
        voxels = cells.reshape(count, -1, 2, 2, 2, depth, rows, columns).permute(0, 1, 5, 2, 6, 3, 7, 4)
        return voxels.reshape(count, -1, 2 * depth, 2 * rows, 2 * columns)


class OpacityNetwork(UNet):
    def __init__(self, spec: NetworkSpec) -> None:
        channels = len(opacity_channels(dict.fromkeys(spec.inputs, torch.zeros(1))))
        super().__init__(2, channels, spec.widths, stem_size=4, down_size=3)
        self.inputs, width = spec.inputs, spec.widths[0]
        self.head = nn.Sequential(
            Block(2, width, width), nn.Conv2d(width, 4 * len(spec.outputs), 1), nn.PixelShuffle(2)
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Logits `[slice, output, y, x]` for `[slice, input, y, x]`."""
        channels = opacity_channels(dict(zip(self.inputs, inputs.split(1, 1), strict=True)))
        return self.head(self.features(torch.cat(channels, 1).contiguous(memory_format=torch.channels_last)))

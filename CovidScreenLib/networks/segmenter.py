"""A 2D U-Net that gives, for each pixel, the chance of lung, of opacity if lung, and of consolidation if opacity."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from CovidScreenLib.networks.devices import cpu_is_fast_at_bfloat16
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.progress import Progress, silent

WIDTHS = (32, 48, 96, 128)
OUTPUTS = 3
SLICES_AT_ONCE = 4


class Block(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Segmenter(nn.Module):
    """Narrow layers at full resolution are slow on a CPU, so the work is done at half resolution and below.

    The last layer gives the four pixels of each 2 x 2 cell their own outputs.
    """

    def __init__(self, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.multiple = 2 ** len(widths)
        self.stem = nn.Sequential(Block(2, widths[0], 4, 2), Block(widths[0], widths[0]))
        self.down = nn.ModuleList(nn.Sequential(Block(a, b, 3, 2), Block(b, b)) for a, b in pairwise(widths))
        self.context = Block(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(Block(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(Block(width, width) for width in widths[:-1])
        self.head = nn.Sequential(Block(widths[0], widths[0]), nn.Conv2d(widths[0], 4 * OUTPUTS, 1), nn.PixelShuffle(2))

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        """Logits `[slice, output, y, x]` for HU `[slice, 1, y, x]`."""
        rows, columns = hu.shape[-2:]
        if rows % self.multiple or columns % self.multiple:
            hu = functional.pad(hu, (0, -columns % self.multiple, 0, -rows % self.multiple), "replicate")
        lung_window, tissue_window = (hu.clamp(-1024, -200) + 700) / 250, hu.clamp(-300, 250) / 200
        windows = torch.cat([lung_window, tissue_window], 1).contiguous(memory_format=torch.channels_last)
        skips = [self.stem(windows.to(next(self.parameters()).dtype))]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        features = skips.pop()
        features = features + self.context(features)
        for level in reversed(range(len(skips))):
            features = self.up[level](
                skips[level] + functional.interpolate(self.narrow[level](features), scale_factor=2)
            )
        return self.head(features)[..., :rows, :columns]


def segment_slices(
    model: ModelFile, hu: NDArray, out: NDArray, device: torch.device, progress: Progress = silent
) -> None:
    """Fill `out`, `[output, z, y, x]`, with the probabilities for a working volume."""
    network, shares = _for_inference(model, device), torch.from_numpy(out).transpose(0, 1)
    with torch.inference_mode():
        for start in range(0, len(hu), SLICES_AT_ONCE):
            progress(start / len(hu), "Running the segmenter")
            batch = torch.from_numpy(hu[start : start + SLICES_AT_ONCE, None].copy()).to(device)
            shares[start : start + SLICES_AT_ONCE] = network(batch).contiguous().float().sigmoid_()


@lru_cache(maxsize=4)
def _for_inference(model: ModelFile, device: torch.device) -> Segmenter:
    network = model.network(lambda settings: Segmenter(settings["widths"]))
    for block in [module for module in network.modules() if isinstance(module, Block)]:
        convolution, normalisation, _ = block
        block[0], block[1] = fuse_conv_bn_eval(convolution, normalisation), nn.Identity()  # type: ignore[type-var, arg-type]
    precision = torch.bfloat16 if device.type == "cpu" and cpu_is_fast_at_bfloat16() else torch.float32
    return network.to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]

"""The 3D-CNN's input, and the formulas that its torch modules and its ONNX graph share.

An input is [channel, part, z, y, x], where a part is the chest or one lung.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core import resampling as smooth_fields
from CovidScreenLib.core.resampling import weights_at
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Side
from CovidScreenLib.networks import onnx_graph

if TYPE_CHECKING:
    import torch

WINDOW_HU = (-1000, 400)
"""From air to dense tissue, as in the Keras example that Hasan et al.'s network resembles."""
SAMPLES_PER_VOXEL = 3
"""Along each axis, at least. A larger scan is thinned before it is averaged, which saves most of the time."""
LARGEST_INPUT_VOXELS = 512 * 512 * 64
"""Above the paper's largest stage, so that a damaged model cannot ask for all the memory."""
LUNG_MARGIN, CONTEXT_MARGIN = 0.06, 0.1
"""Of the lungs' extent. The second takes in the chest wall, and a lobe that the mask left out."""
LEVELS = 255
GOLDEN_RATIO = 0.618034
"""Its multiples spread any number of views evenly over a voxel."""
Size = Sequence[int]
"""Voxels along z, y and x."""
Box = tuple[slice, ...]


class Layout(StrEnum):
    CHEST = "chest"
    """The whole field of view, as in the paper. Channels: the image, and perhaps the opacities."""
    LUNGS = "lungs"
    """The lungs in two boxes of one size, the left mirrored. The lung's mask is a further, last channel."""
    CONTEXT = "lungs in context"
    """The same boxes with the chest around them, in each `Channel`. Models of format 1 have the other two layouts."""


class Channel(IntEnum):
    """Each is worked out voxel by voxel before the scan is shrunk, so that a small opacity survives the averaging."""

    IMAGE = 0
    INFLATION = 1
    """The same everywhere. The boxes hide the lungs' size, which tells haze from low inspiration."""
    DENSITY = 2
    """Of the lung without its vessels."""
    HAZE = 3
    """How far that lies above the patient's own lung."""
    OPACITY = 4
    """The segmenter's probability."""
    CONFIDENCE = 5
    """In the opacities that it marked."""
    SOLID = 6
    """The probability of opacity where the lung is non-aerated."""
    MISSED = 7
    """The anatomy's probability of lung where the mask has none."""
    LUNG = 8


OF_THE_SEGMENTER = (Channel.OPACITY, Channel.CONFIDENCE, Channel.SOLID, Channel.MISSED)


@dataclass(frozen=True)
class InputSpec:
    layout: Layout
    pyramid: Sequence[Size]
    """From the size at which a scan is prepared down to the network's, halving the plane at each step."""
    views: int
    lung_mask: bool
    opacity_mask: bool

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "InputSpec":
        """From a model's settings, whose key for the pyramid is `ladder`."""
        own = settings["input"]
        if not all(0 < z * y * x <= LARGEST_INPUT_VOXELS for z, y, x in (*own["ladder"], *settings["stages"])):
            raise ValueError("input size")
        return cls(Layout(own["layout"]), own["ladder"], own["views"], own["lung_mask"], own["opacity_mask"])

    def stored(self) -> dict[str, Any]:
        return {"ladder" if key == "pyramid" else key: value for key, value in asdict(self).items()}

    @property
    def channels(self) -> list[int]:
        """Which of the prepared channels the network takes."""
        if self.layout is Layout.CONTEXT:
            return [int(channel) for channel in Channel if self.opacity_mask or channel not in OF_THE_SEGMENTER]
        return [0, *([1] if self.opacity_mask else []), *([2] if self.layout is Layout.LUNGS else [])]

    def boxes(self, lungs: Labels) -> list[Box]:
        if self.layout is Layout.CHEST:
            return [tuple(slice(0, length) for length in lungs.shape)]
        # The sides are bits, so one quick pass finds both.
        plane = np.bitwise_or.reduce(lungs, 0)
        margin = CONTEXT_MARGIN if self.layout is Layout.CONTEXT else LUNG_MARGIN
        levels, rows = _span(lungs.max((1, 2)), margin), _span(plane.any(1), margin)
        right, left = (_span((plane & side).any(0), margin) for side in Side)
        width = max(right.stop - right.start, left.stop - left.start)
        across = (
            slice(max(right.stop - width, 0), right.stop),
            slice(left.start, min(left.start + width, len(plane[0]))),
        )
        return [(levels, rows, columns) for columns in across]

    def prepare(self, hu: Hounsfield, lungs: Labels, opacities: Labels) -> np.ndarray:
        """Image, opacities and lung, up to the last channel that is used, as bytes at the pyramid's first size."""
        size, parts = self.pyramid[0], []
        low, high = WINDOW_HU
        for side, box in zip(Side, self.boxes(lungs), strict=False):
            steps = [
                max((span.stop - span.start) // (SAMPLES_PER_VOXEL * n), 1) for span, n in zip(box, size, strict=True)
            ]
            sparse = tuple(
                slice(span.start + step // 2, span.stop, step) for span, step in zip(box, steps, strict=True)
            )
            lung = lungs[sparse] == side if self.layout is Layout.LUNGS else lungs[sparse] > 0
            image = (np.clip(hu[sparse], low, high).astype(np.float32) - low) / (high - low)
            channels = [image * lung if self.lung_mask else image, (opacities[sparse] > 0) & lung, lung]
            part = np.stack([smooth_fields.resize(channel, size) for channel in channels[: max(self.channels) + 1]])
            parts.append(part[..., ::-1] if side is Side.LEFT else part)
        return (np.stack(parts, 1) * LEVELS).round().astype(np.uint8)

    def offsets(self, view: int) -> tuple[float, float]:
        """Views differ by a shift of the grid along x and y, within one of the network's voxels."""
        return (view / self.views + 0.5) % 1 - 0.5, (view * GOLDEN_RATIO + 0.5) % 1 - 0.5

    def view(self, prepared: np.ndarray, view: int) -> NDArray[np.float32]:
        """A prepared scan at the network's size. Training does the same to batches, in `modules.views_of`."""
        volumes = np.divide(prepared[self.channels], LEVELS, dtype=np.float32)
        for size in self.pyramid[1:-1]:
            volumes = _resize(volumes, size)
        if view:
            for axis, offset in zip((-1, -2), self.offsets(view), strict=True):
                volumes = _shift(volumes, axis, offset * volumes.shape[axis] / self.pyramid[-1][axis])
        return _resize(volumes, self.pyramid[-1])


def _span(filled: np.ndarray, margin_share: float) -> slice:
    places = np.flatnonzero(filled)
    if not len(places):
        return slice(0, len(filled))
    margin = round(margin_share * (places[-1] - places[0]))
    return slice(max(int(places[0]) - margin, 0), min(int(places[-1]) + 1 + margin, len(filled)))


def _resize(volumes: NDArray, size: Size) -> NDArray[np.float32]:
    """The last three axes, linearly and with no averaging, as in torch."""
    for axis, after in zip((-3, -2, -1), size, strict=True):
        before = volumes.shape[axis]
        if before != after:
            positions = (np.arange(after) + 0.5) * before / after - 0.5
            volumes = _sample(volumes, axis, positions.clip(0, before - 1))
    return np.ascontiguousarray(volumes)


def _shift(volumes: NDArray, axis: int, voxels: float) -> NDArray[np.float32]:
    return _sample(volumes, axis, np.arange(volumes.shape[axis]) + voxels)


def _sample(volumes: NDArray, axis: int, positions: NDArray) -> NDArray[np.float32]:
    """Linear, with zeros beyond the ends."""
    weights = weights_at(positions, volumes.shape[axis], zero_beyond=True)
    return np.moveaxis(np.tensordot(weights, volumes, (1, axis)), 0, axis)


PAPER_FILTERS = (64, 64, 128, 256)
"""The paper gives none. These are those of the Keras example that its network resembles."""
FORMAT_1_FILTERS = (8, 16, 16)
SMALLEST_SHARE = 0.002
"""Of a lung. It keeps the slope of a root or a logarithm finite in a clear one."""
SEVERITY_OF_WHOLE_LUNG = 35.0
"""In log odds. Three points of involvement beyond the boundary at 25% then give odds of about 3 to 1."""
CORRECTION = 0.1
"""Damps what is learnt beside the mask: with few patients, large corrections do not carry over to new ones."""
COMPACT_FILTERS = 16
GRADE_BOUNDARIES = (0.25, 0.5)
"""Of the worse lung, as MosMed's grades are defined."""
MARKS = int(Channel.HAZE)
"""The channels from this one up to the lung's are marks of disease."""
EMPTY, ROOT_FLOOR, LEAST_EVIDENCE, LARGEST_LOG_WEIGHT = 1e-3, 1e-4, 1e-5, 8.0
"""These keep quotients, roots, logarithms and powers finite."""
PRIOR_RANGE = (0.001, 0.99)
"""Beyond these, no correction could overrule the segmenter."""
WEIGHT_OF_SURENESS, USUAL_SURENESS, WEIGHT_OF_SOLID = 6.0, 0.8, -1.5
"""In logarithms. Before training, an opacity with a confidence of 0.9 outweighs ten times as much with 0.5, and
ground glass outweighs four times as much solid tissue, which is more often a mass or atelectasis."""
Share = TypeVar("Share", "torch.Tensor", onnx_graph.Tensor)


def severity_of(share: Share) -> Share:
    """The root, because a measurement's error grows with the root of the share."""
    return (share + SMALLEST_SHARE).sqrt() * SEVERITY_OF_WHOLE_LUNG


def lung_space(channels: Sequence[Share]) -> Share:
    """Where disease may lie: in the lung mask, and in what the anatomy says that it missed."""
    return channels[-1] + channels[Channel.MISSED] if len(channels) == len(Channel) else channels[-1]


def prior_of(channels: Sequence[Share]) -> Share:
    """What an untrained network takes for disease: the segmenter's probability, or without it half the haze."""
    return channels[Channel.OPACITY] if len(channels) == len(Channel) else channels[Channel.HAZE] * 0.5


def log_weight_of_marks(channels: Sequence[Share], trust: Sequence[Any]) -> Share:
    """What the segmenter's own sureness is worth as evidence. `trust` is learnt for each term, and begins at 1.

    Without this start, the network weighs a small, sure opacity no higher than as much dependent haze.
    """
    opacity = channels[Channel.OPACITY] + 2 * EMPTY
    sureness, solid_share = ((channels[own] / opacity).clamp(0, 1) for own in (Channel.CONFIDENCE, Channel.SOLID))
    return (sureness - USUAL_SURENESS) * (trust[0] * WEIGHT_OF_SURENESS) + solid_share * (trust[1] * WEIGHT_OF_SOLID)


def odds_of_disease(log_share: Share) -> Share:
    """Their logarithm, before training: even at a quarter of a percent, which healthy lungs seldom pass."""
    return (log_share + 6) * 1.5

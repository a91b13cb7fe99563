"""Draws whole chests: reshaped, made ill and scanned differently, and turned as wrong headers would show them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import AIR_HU
from CovidScreenLib.networks.segmenter.spec import ANATOMY_VOXEL_MM, ORIENTATION_VOXEL_MM
from CovidScreenLib.training.data.stacks import CHEST_VOXEL_MM, Field, Stack
from CovidScreenLib.training.simulation.chests.disease import CoarseChest, make_ill
from CovidScreenLib.training.simulation.chests.look_alikes import (
    add_head,
    add_neighbours,
    cut_off,
    keep_one_end,
    vary_abdomen,
    vary_build,
    vary_scanner,
)

CROP = (64, 48, 64)
"""Most of a chest, and a multiple of the network's stride."""
WARP_POINTS = (17, 13, 17)
ZOOM = 0.08
"""The deviation of the logarithm of the scale: once for the whole, and once for each axis."""
TURN_RADIANS = (0.15, 0.09, 0.1)
"""About z, y and x. The gantry and the patient's lie add up to some 15 degrees."""
OFF_CENTRE_PROBABILITY = 0.12
"""Of a crop that shows the arm, the breast or the table more than the lungs."""
ABDOMEN_PROBABILITY, NECK_PROBABILITY, HEAD_PROBABILITY = 0.09, 0.02, 0.04
END_SHIFT_MM = 110
"""From the lungs' centre to that of a crop of the abdomen or the neck."""
HEAD_SHIFT_MM = (130, 290)
RAISED_DIAPHRAGM_PROBABILITY, LOW_INSPIRATION_PROBABILITY = 0.35, 0.15
LARGE_HEART_PROBABILITY, DEFORMED_WALL_PROBABILITY, HUMPED_DOME_PROBABILITY = 0.2, 0.2, 0.2
SHIFTED_MEDIASTINUM_PROBABILITY = 0.3
ELASTIC_MM = 3.5
HOSTS_IN_MEMORY = 64
"""At some 10 MB each."""
PAIRS_A_CHEST = 3
"""Simulating a chest costs far more than turning it. A chest is so nearly symmetric that the network learns its
handedness only when each view comes with its mirror image."""
PROBABILITIES = (0.35, 0.35, 0.2)
"""Of being upside down, back to front and turned."""


@dataclass(frozen=True, eq=False)
class _SourceChest:
    fields: torch.Tensor
    """Offset so that zero is what lies beyond the scan."""
    low_mm: NDArray
    high_mm: NDArray
    """The lungs' box."""

    @classmethod
    @lru_cache(maxsize=HOSTS_IN_MEMORY)
    def of(cls, stack: Stack) -> "_SourceChest":
        fields = stack.chest()
        lung = np.argwhere(fields[Field.LUNG] > 0.5)
        low, high = np.percentile(lung, (0.5, 99.5), 0) if len(lung) else (np.zeros(3), np.array(fields.shape[1:]))
        fields[Field.HU] -= AIR_HU
        fields[Field.WEIGHT] = 1 - fields[Field.WEIGHT]
        return cls(
            torch.from_numpy(fields)[None].contiguous(memory_format=torch.channels_last_3d),
            (low + 0.5) * CHEST_VOXEL_MM,
            (high + 0.5) * CHEST_VOXEL_MM,
        )

    @property
    def extent_mm(self) -> NDArray:
        return np.multiply(self.fields.shape[2:], CHEST_VOXEL_MM)


class ChestSampler:
    def __init__(self, stacks: Sequence[Stack], left_out: Collection[str]) -> None:
        self.stacks = [stack for stack in stacks if stack.chest_sampling_weight and stack.patients[0] not in left_out]
        weights = np.array([stack.chest_sampling_weight for stack in self.stacks])
        below = weights * [_below_the_lungs_mm(stack) for stack in self.stacks]
        self.probabilities, self.probabilities_as_abdomen = weights / weights.sum(), below / below.sum()

    def draw(self, random: np.random.Generator, mirrored: bool) -> CoarseChest:
        if random.random() < HEAD_PROBABILITY:
            return self._draw_head(random, mirrored)
        end = int(
            random.choice(
                (-1, 1, 0), p=(ABDOMEN_PROBABILITY, NECK_PROBABILITY, 1 - ABDOMEN_PROBABILITY - NECK_PROBABILITY)
            )
        )
        probabilities = self.probabilities_as_abdomen if end < 0 else self.probabilities
        host = _SourceChest.of(self.stacks[random.choice(len(self.stacks), p=probabilities)])
        low_inspiration = random.random() < LOW_INSPIRATION_PROBABILITY
        chest = _reshaped(host, mirrored, end * END_SHIFT_MM, low_inspiration, random)
        if not end:
            add_neighbours(chest, random)
        vary_abdomen(chest, random)
        vary_build(chest, random)
        if not end:
            make_ill(chest, low_inspiration, random)
        vary_scanner(chest, random)
        if end:
            keep_one_end(chest, end, random)
        else:
            cut_off(chest, random)
        return chest

    def _draw_head(self, random: np.random.Generator, mirrored: bool) -> CoarseChest:
        host = _SourceChest.of(self.stacks[random.choice(len(self.stacks), p=self.probabilities)])
        chest = _reshaped(host, mirrored, random.uniform(*HEAD_SHIFT_MM), False, random)
        add_head(chest, random)
        vary_scanner(chest, random)
        return chest


def _below_the_lungs_mm(stack: Stack) -> float:
    return (1 + int(np.argmax(np.greater(stack.lung_pixels, 0)))) * (stack.slice_mm or 0)


def _reshaped(
    host: _SourceChest, mirrored: bool, up_mm: float, low_inspiration: bool, random: np.random.Generator
) -> CoarseChest:
    places = _places(host, mirrored, random)
    places[0] += up_mm
    places += random.normal(0, ELASTIC_MM, places.shape) * random.random()
    if low_inspiration or random.random() < RAISED_DIAPHRAGM_PROBABILITY:
        _raise_diaphragm(places, host, random)
    _push_into_the_lungs(places, host, random)
    midline = (host.low_mm[2] + host.high_mm[2]) / 2
    if random.random() < SHIFTED_MEDIASTINUM_PROBABILITY:
        places[2] += random.normal(0, 14) * np.exp(-(((places[2] - midline) / 65) ** 2))
    scaled = torch.tensor(2 * places / host.extent_mm[:, None, None, None] - 1, dtype=torch.float32)
    grid = functional.interpolate(scaled.flip(0)[None], CROP, mode="trilinear", align_corners=True)
    fields = functional.grid_sample(host.fields, grid.permute(0, 2, 3, 4, 1), align_corners=False)[0].numpy()
    across_mm = ((grid[0, 0].numpy() + 1) / 2 * host.extent_mm[2] - midline).astype(np.float32)
    space = np.minimum(fields[Field.LUNG] + fields[Field.EFFUSION], 1)
    return CoarseChest(
        hu=fields[Field.HU] + AIR_HU,
        flooded=fields[Field.HU] + AIR_HU + fields[Field.FLOODING],
        content=fields[Field.CONTENT],
        space=space,
        effusion=fields[Field.EFFUSION] / np.maximum(space, 0.01),
        pleural_air=np.zeros(CROP, np.float32),
        weight=1 - fields[Field.WEIGHT],
        across_mm=across_mm,
    )


def _places(host: _SourceChest, mirrored: bool, random: np.random.Generator) -> NDArray:
    """Where in the host, in millimetres, each point of a coarse grid over the crop lies: `[axis, z, y, x]`."""
    halves = np.subtract(CROP, 1) * ANATOMY_VOXEL_MM / 2
    points = np.stack(np.meshgrid(*map(np.linspace, -halves, halves, WARP_POINTS), indexing="ij"))
    matrix = np.diag(np.exp(random.normal(0, ZOOM) + random.normal(0, ZOOM, 3)) * (1, 1, -1 if mirrored else 1))
    for (first, second), deviation in zip(((1, 2), (0, 2), (0, 1)), TURN_RADIANS, strict=True):
        angle, turn = random.normal(0, deviation), np.eye(3)
        turn[np.ix_((first, second), (first, second))] = [
            [np.cos(angle), -np.sin(angle)],
            [np.sin(angle), np.cos(angle)],
        ]
        matrix = turn @ matrix
    # Low and to the back, where the liver and the ribs that bound a non-aerated base are.
    centre = (host.low_mm + host.high_mm) / 2 + random.normal((-20, 8, 0), (35, 12, 16))
    if random.random() < OFF_CENTRE_PROBABILITY:
        centre += random.uniform(-1, 1, 3) * (80, 90, 170)
    return np.tensordot(matrix, points, 1) + centre[:, None, None, None]


def _push_into_the_lungs(places: NDArray, host: _SourceChest, random: np.random.Generator) -> None:
    """The host's own heart, chest wall and liver, bent into the lungs' room, so that they keep their real texture."""

    def around(position: Sequence[float], reach_mm: float) -> tuple[NDArray, NDArray]:
        """`position` is in shares of the lungs' box. Gives the offsets from it, and a bell over them."""
        offsets = places - (host.low_mm + (host.high_mm - host.low_mm) * position)[:, None, None, None]
        return offsets, np.exp(-(offsets**2).sum(0) / reach_mm**2)

    if random.random() < LARGE_HEART_PROBABILITY:
        offsets, bell = around((0.35, 0.35, random.normal(0.56, 0.05)), random.uniform(80, 120))
        places[1:] -= random.uniform(0.15, 0.5) * bell * offsets[1:]
    if random.random() < DEFORMED_WALL_PROBABILITY:
        angle = random.uniform(0, 2 * np.pi)
        outwards = np.array([0, np.sin(angle), np.cos(angle)])
        reach_mm = random.uniform(55, 110)
        _, bell = around(outwards / 2 + (random.uniform(0.3, 0.95), 0.5, 0.5), reach_mm)
        places += random.uniform(0.25, 0.7) * reach_mm * bell * outwards[:, None, None, None]
    if random.random() < HUMPED_DOME_PROBABILITY:
        _, bell = around((0.3, random.uniform(0.25, 0.65), random.choice((0.25, 0.25, 0.78))), random.uniform(45, 75))
        places[0] -= random.uniform(15, 45) * bell


def _raise_diaphragm(places: NDArray, host: _SourceChest, random: np.random.Generator) -> None:
    """The abdomen is drawn up into one side or both, and the lung above it is squeezed."""
    z, _, x = places
    (base, _, right), (apex, _, left) = host.low_mm, host.high_mm
    lift = random.uniform(0.08, 0.4) * (apex - base)
    dome = base + 0.25 * (apex - base) + lift
    reach = np.interp(z, (0, dome, apex + 20), (0, 1, 0))
    side = random.choice((-1, 0, 1))
    if side:
        reach /= 1 + np.exp(-side * (x - (left + right) / 2) / 18)
    places[0] -= lift * reach


class View(NamedTuple):
    hu: NDArray
    space: NDArray
    answers: NDArray
    """1 or 0 for each of `ORIENTATION`."""
    known: NDArray
    """After a quarter turn, back to front and mirrored have no meaning."""


def views_of(chest: CoarseChest, random: np.random.Generator) -> Iterator[View]:
    shape = [round(count * ANATOMY_VOXEL_MM / ORIENTATION_VOXEL_MM) for count in chest.hu.shape]
    to_a_square = ((0, 0), ((shape[2] - shape[1]) // 2,) * 2, (0, 0))
    hu = np.pad(resize(chest.hu, shape), to_a_square, constant_values=AIR_HU)
    space = np.pad(resize(chest.space, shape), to_a_square)
    for _ in range(PAIRS_A_CHEST):
        upside_down, back_to_front, turned = random.random(len(PROBABILITIES)) < PROBABILITIES
        for mirrored in (False, True):
            answers = np.array([upside_down, back_to_front, mirrored, turned])
            axes = tuple(np.flatnonzero(answers[:3]).tolist())
            seen = [np.flip(field, axes).swapaxes(1, 1 + int(turned)) for field in (hu, space)]
            yield View(seen[0], seen[1], answers, np.array([True, not turned, not turned, True]))

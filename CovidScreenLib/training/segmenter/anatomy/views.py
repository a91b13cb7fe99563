"""A chest as wrong headers would show it, for the orientation network."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import AIR_HU
from CovidScreenLib.networks.segmenter_spec import ANATOMY_VOXEL_MM, ORIENTATION_VOXEL_MM
from CovidScreenLib.training.segmenter.anatomy.disease import Chest

PAIRS_A_CHEST = 3
"""Simulating a chest costs far more than turning it. A chest is so nearly symmetric that the network learns its
handedness only when each view comes with its mirror image."""
CHANCES = (0.35, 0.35, 0.2)
"""Of being upside down, back to front and turned."""


class View(NamedTuple):
    hu: NDArray
    space: NDArray
    answers: NDArray
    """1 or 0 for each of `ORIENTATION`."""
    known: NDArray
    """After a quarter turn, back to front and mirrored have no meaning."""


def views_of(chest: Chest, random: np.random.Generator) -> Iterator[View]:
    shape = [round(count * ANATOMY_VOXEL_MM / ORIENTATION_VOXEL_MM) for count in chest.hu.shape]
    to_a_square = ((0, 0), ((shape[2] - shape[1]) // 2,) * 2, (0, 0))
    hu = np.pad(resize(chest.hu, shape), to_a_square, constant_values=AIR_HU)
    space = np.pad(resize(chest.space, shape), to_a_square)
    for _ in range(PAIRS_A_CHEST):
        upside_down, back_to_front, turned = random.random(len(CHANCES)) < CHANCES
        for mirrored in (False, True):
            answers = np.array([upside_down, back_to_front, mirrored, turned])
            axes = tuple(np.flatnonzero(answers[:3]).tolist())
            seen = [np.flip(field, axes).swapaxes(1, 1 + int(turned)) for field in (hu, space)]
            yield View(seen[0], seen[1], answers, np.array([True, not turned, not turned, True]))

"""Prepared cases: stacks of slices on the working grid, read one slice at a time from the cache."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open


class Layer(IntEnum):
    """The targets, each 0 to 1, and the weight that the loss gives each where it is known."""

    LUNG = 0
    OPACITY = 1
    CONSOLIDATION = 2
    LUNG_WEIGHT = 3
    OPACITY_WEIGHT = 4
    TYPE_WEIGHT = 5


@dataclass(frozen=True)
class Stack:
    file: Path
    collection: str
    patients: tuple[str, ...]
    """The patient of each slice."""
    lung_pixels: tuple[int, ...]
    opacity_pixels: tuple[int, ...]
    continuous: bool
    """Whether neighbouring slices can be averaged into a thicker one."""
    worth: float
    """How often to draw from it, against other stacks."""

    def slice(self, z: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """HU `[1, y, x]` and targets `[Layer, y, x]`."""
        file = _opened(self.file)
        hu, targets = file.get_slice("hu")[z : z + 1], file.get_slice("targets")[z : z + 1][0]
        return hu.astype(np.float32), targets * np.float32(1 / 255)

    def tiles(self, slices: list[int]) -> NDArray:
        file = _opened(self.file)
        return file.get_tensor("tiles")[np.isin(file.get_tensor("tile_slices"), slices)]


@lru_cache(maxsize=64)
def _opened(file: Path) -> safe_open:
    return safe_open(file, framework="numpy")

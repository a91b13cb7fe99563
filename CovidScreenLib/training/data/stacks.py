"""Prepared cases: stacks of slices on the working grid, read a part at a time from the cache."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

CHEST_VOXEL_MM = 4.0
"""A little finer than the anatomy network's voxels, since turning and scaling a chest blurs it."""


class Layer(IntEnum):
    """The targets, each 0 to 1, and the weight that the loss gives each where it is known."""

    LUNG = 0
    OPACITY = 1
    CONSOLIDATION = 2
    LUNG_WEIGHT = 3
    OPACITY_WEIGHT = 4
    TYPE_WEIGHT = 5
    NODULE = 6
    """The part of OPACITY that is a nodule or a mass."""
    EFFUSION = 7
    EFFUSION_WEIGHT = 8
    PLEURAL_AIR = 9
    """Only ever simulated."""


class Field(IntEnum):
    """What the anatomy's simulator needs of a chest. All are linear in HU, so they can be resampled."""

    HU = 0
    FLOODING = 1
    """What the HU would gain if the lung in the voxel were water."""
    CONTENT = 2
    """The share of the voxel that would change so. Unlike LUNG, it follows the image's own blur at the pleura."""
    LUNG = 3
    WEIGHT = 4
    EFFUSION = 5


@dataclass(frozen=True)
class Stack:
    file: Path
    collection: str
    patients: tuple[str, ...]
    """The patient of each slice."""
    lung_pixels: tuple[int, ...]
    opacity_pixels: tuple[int, ...]
    effusion_pixels: tuple[int, ...]
    slice_mm: float | None
    """None where the slices are not known to be neighbours."""
    inflation_cm2: float | None
    """None unless the lungs are whole."""
    sampling_weight: float
    """How often to draw a slice from it, against other stacks."""
    chest_sampling_weight: float
    """Likewise for the whole chest; 0 if there is none."""
    fingerprint: str
    """Of all that was prepared."""
    images: tuple[str, ...]
    """For each slice, the fingerprint of the scan that it is from; among unrelated slices, its own."""
    thumbnail: tuple[int, ...]
    """A few mean HU, by which two reconstructions of one scan are known."""

    def slices(self, start: int, stop: int) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
        """HU `[z, y, x]`, and targets `[z, Layer, y, x]` out of 255."""
        return _mapped(self.file, "hu")[start:stop], _mapped(self.file, "targets")[start:stop]

    def chest(self) -> NDArray[np.float32]:
        """`[Field, z, y, x]` in voxels of CHEST_VOXEL_MM."""
        return _mapped(self.file, "chest").copy()

    def tiles(self, slices: list[int]) -> NDArray:
        return _mapped(self.file, "tiles")[np.isin(_mapped(self.file, "tile_slices"), slices)]


def identity_of(stacks: Sequence[Stack], left_out: Collection[str]) -> dict[str, list[str]]:
    """What a checkpoint must know of its data, with no names."""
    return {"stacks": [stack.fingerprint for stack in stacks], "left out": images_of(stacks, left_out)}


def images_of(stacks: Iterable[Stack], patients: Collection[str]) -> list[str]:
    pairs = (pair for stack in stacks for pair in zip(stack.images, stack.patients, strict=True))
    return sorted({image for image, patient in pairs if patient in patients})


@lru_cache(maxsize=256)
def _mapped(file: Path, name: str) -> NDArray:
    """Through torch, which maps the file where numpy's reader would copy it."""
    with safe_open(file, framework="pt") as stored:
        return stored.get_tensor(name).numpy()

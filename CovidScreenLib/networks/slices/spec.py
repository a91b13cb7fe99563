"""The slice networks' inputs, for torch and ONNX Runtime alike.

A network has one of two forms. In its paper's it sees a whole picture, and in ours it scores each cell of the lungs.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur
from CovidScreenLib.core.vocabulary import PIXEL_MM
from CovidScreenLib.networks.segmenter.spec import Input, Plane

SMALLEST_SIZE, LARGEST_SIZE = 32, 2048
"""Pixels a side. Four poolings leave two of the smallest; the largest is four times the papers'."""
GILANIE_GRID = (4, 8)
"""Its last maps are averaged to this, which gives the paper's 4096 features at any size."""
FORM = "cells"
CLASSES = ("normal", "opacity")
INPUTS = (Input.HU, Input.HU_BELOW, Input.HU_ABOVE, Input.ANATOMY, Input.INFLATION)
"""As the segmenter's, but that the anatomy is the lungs' outline, from 0 to 1."""
CHANNELS = 8
CELL = 8
"""Working pixels a side, or 12 mm."""
LEAST_LUNG_IN_A_CELL = 0.02
"""A pixel or two, so that the lungs' whole rim is judged."""
ALGARNI_WIDTHS = (16, 32, 64, 128)
"""Twice the paper's, which gains 0.02 of AUC for a third more time."""
OUTLINE_BLUR_MM = 1.5
"""Hides whether a reader or a network drew it."""
PERCENTILES = (1, *range(10, 100, 10), 99)
"""The landmarks of Nyúl's histogram standardisation, which Gilanie et al. use."""


class Architecture(StrEnum):
    ALGARNI = "algarni"
    GILANIE = "gilanie"


def checked_size(settings: dict[str, Any]) -> int:
    if not SMALLEST_SIZE <= settings["size"] <= LARGEST_SIZE:
        raise ValueError(f"size {settings['size']}")
    return settings["size"]


def scores_cells(settings: Mapping[str, Any]) -> bool:
    """Otherwise the model has its paper's form, and sees a whole picture."""
    return settings.get("form") == FORM


def outline_of(lung: NDArray) -> NDArray[np.float32]:
    """Of each slice's share of lung, `[slice, y, x]`."""
    return np.concatenate([blur(plane[None], (PIXEL_MM,) * 3, OUTLINE_BLUR_MM) for plane in lung])


def cell_channels(hu: Plane, below: Plane, above: Plane, lung: Plane, inflation: Plane) -> list[Plane]:
    """From the `INPUTS`: windows on lung, soft tissue and aerated lung, the lung alone, and the change to each side."""
    tissue = hu.clamp(-1024, 100)
    return [
        (hu.clamp(-1024, -200) + 700) / 250,
        hu.clamp(-300, 250) / 200,
        (hu.clamp(-920, -600) + 800) / 100,
        lung * (tissue + 850) / 200,
        lung * 2 - 1,
        (below.clamp(-1024, 100) - tissue) / 250,
        (above.clamp(-1024, 100) - tissue) / 250,
        inflation,
    ]


def learn_landmarks(images: Iterable[np.ndarray]) -> list[float]:
    """The images' mean percentiles, once each image's outer two are scaled to 0 and 1."""
    own = np.array([np.percentile(image.astype(np.float32), PERCENTILES) for image in images])
    return np.mean((own - own[:, :1]) / np.maximum(own[:, -1:] - own[:, :1], 1e-6), axis=0).tolist()


def standardise(image: np.ndarray, landmarks: Sequence[float]) -> np.ndarray:
    image = image.astype(np.float32)
    # A flat background makes several percentiles equal. It takes the lowest of their landmarks.
    own, first = np.unique(np.percentile(image, PERCENTILES), return_index=True)
    return np.interp(image, own, np.asarray(landmarks)[first]).astype(np.float32)

"""What real scans differ in: position, size, kernel, noise, contrast agent, HU cut-off and field of view."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from CovidScreenLib.training.segmenter.stacks import Layer
from CovidScreenLib.vocabulary import AIR_HU

PATCH = 128
ZOOM = 0.17
"""The deviation of the logarithm of the scale."""
TILT_RADIANS = 0.17
CONTRAST_BAND_HU = (20, 90)


def random_patch(hu: NDArray, targets: NDArray, random: np.random.Generator) -> torch.Tensor:
    """`[1 + Layer, PATCH, PATCH]`: the HU, then the targets, of a turned, scaled and perhaps mirrored square."""
    hu, targets = _field_of_view(hu, targets, random)
    rows, columns = hu.shape[1:]
    focus = targets[Layer.OPACITY] if random.random() < 0.35 else targets[Layer.LUNG]
    places = np.argwhere(focus[::4, ::4] > 0.5) * 4
    centre = random.choice(places) if len(places) else random.uniform(0.3, 0.7, 2) * (rows, columns)
    reach = np.maximum(np.array((rows, columns)) / 2 - 0.42 * PATCH, 4)
    y, x = np.clip(centre + random.normal(0, 20, 2) - (rows / 2, columns / 2), -reach, reach)

    angle = random.uniform(-np.pi, np.pi) if random.random() < 0.05 else random.normal(0, TILT_RADIANS)
    scale = np.exp(random.normal(0, ZOOM) + random.normal(0, 0.05, 2)) * np.where(random.random(2) < (0.5, 0.25), -1, 1)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale * PATCH
    matrix = np.column_stack([turn, (2 * x, 2 * y)]) / np.array([[columns], [rows]])
    steps = (torch.arange(PATCH) + 0.5) * (2 / PATCH) - 1
    across, down, shift = torch.tensor(matrix, dtype=torch.float32).T
    grid = (steps[:, None, None] * down + steps[:, None] * across + shift)[None]
    image = functional.grid_sample(torch.from_numpy(hu)[None], grid, "bicubic", "border", align_corners=False)
    labels = functional.grid_sample(torch.from_numpy(targets)[None], grid, "bilinear", "zeros", align_corners=False)
    return torch.cat([image, labels], 1)[0]


def vary_intensities(hu: torch.Tensor) -> torch.Tensor:
    """For a batch `[patch, 1, y, x]`, on its own device."""

    def amount(low: float, high: float, chance: float = 1) -> torch.Tensor:
        draws = torch.rand(2, len(hu), 1, 1, 1, device=hu.device)
        return (low + (high - low) * draws[0]) * (draws[1] < chance)

    soft = _soften(hu)
    vessels = ((soft - CONTRAST_BAND_HU[0]) / (CONTRAST_BAND_HU[1] - CONTRAST_BAND_HU[0])).clamp(0, 1)
    patchy = functional.interpolate(torch.rand_like(hu[..., :5, :5]), hu.shape[-2:], mode="bilinear")
    hu = hu + amount(-0.9, 1, 0.6) * (soft - hu) + amount(50, 400, 0.15) * vessels * patchy
    noise = torch.randn_like(hu)
    hu = hu + amount(0, 1, 0.5) ** 2 * 55 * (noise + amount(-1, 2) * _soften(noise))
    hu = hu * (1 + amount(-0.035, 0.035, 0.7)) + amount(-25, 25, 0.7)
    return torch.minimum(hu.clamp(min=AIR_HU), 3000 - amount(2800, 2920, 0.25))


def _soften(image: torch.Tensor) -> torch.Tensor:
    padded = functional.pad(image, (1, 1, 1, 1), "replicate")
    rows = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16


def _field_of_view(hu: NDArray, targets: NDArray, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Sometimes a crop close around the lungs, on a canvas of water or of air."""
    lung = targets[Layer.LUNG] > 0.5
    if random.random() > 0.12 or not lung.any():
        return hu, targets
    rows, columns = np.flatnonzero(lung.any(1)), np.flatnonzero(lung.any(0))
    top, bottom, left, right = random.integers(0, 12, 4)
    box = np.s_[:, max(0, rows[0] - top) : rows[-1] + 1 + bottom, max(0, columns[0] - left) : columns[-1] + 1 + right]
    canvas = np.full_like(hu, random.choice([0, AIR_HU]))
    canvas[box] = hu[box]
    return canvas, targets

"""What real scans differ in: pixel size, kernel, noise, contrast agent, calibration and HU cut-off."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from CovidScreenLib.core.vocabulary import AIR_HU, PIXEL_MM

CONTRAST_BAND_HU = (20, 90)
COARSE_PIXEL_MM = (2, 4.6)


def with_coarse_pixels(hu: NDArray, random: np.random.Generator) -> NDArray:
    """Planes `[plane, y, x]`, shrunk with no smoothing, which keeps their noise and aliases their vessels."""
    size = [
        round(length * PIXEL_MM / random.triangular(COARSE_PIXEL_MM[0], 2.8, COARSE_PIXEL_MM[1]))
        for length in hu.shape[1:2]
    ]
    # Plane by plane: for three channels torch picks a kernel by its number of threads, and they round differently.
    coarse = functional.interpolate(torch.from_numpy(hu)[:, None], size * 2, mode="bilinear")
    coarse += 45 * random.random() ** 2 * torch.randn_like(coarse)
    return functional.interpolate(coarse, hu.shape[1:], mode="bilinear")[:, 0].numpy()


def vary_intensities(hu: torch.Tensor) -> torch.Tensor:
    """For a batch `[patch, plane, y, x]`."""

    def amount(low: float, high: float, chance: float = 1) -> torch.Tensor:
        draws = torch.rand(2, len(hu), 1, 1, 1)
        return (low + (high - low) * draws[0]) * (draws[1] < chance)

    soft = _soften(hu)
    vessels = ((soft - CONTRAST_BAND_HU[0]) / (CONTRAST_BAND_HU[1] - CONTRAST_BAND_HU[0])).clamp(0, 1)
    patchy = functional.interpolate(torch.rand_like(hu[:, :1, :5, :5]), hu.shape[-2:], mode="bilinear")
    hu = hu + amount(-0.9, 1, 0.6) * (soft - hu) + amount(50, 400, 0.15) * vessels * patchy
    noise = torch.randn_like(hu)
    hu = hu + amount(0, 1, 0.5) ** 2 * 50 * (noise + amount(-1, 1.5) * _soften(noise))
    hu = hu * (1 + amount(-0.025, 0.025, 0.7)) + amount(-20, 20, 0.7)
    return torch.minimum(hu.clamp(min=AIR_HU), 3000 - amount(2800, 2920, 0.25))


def _soften(image: torch.Tensor) -> torch.Tensor:
    padded = functional.pad(image, (1, 1, 1, 1), "replicate")
    rows = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16

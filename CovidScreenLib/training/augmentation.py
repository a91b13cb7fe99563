"""Hasan et al.'s augmentations, in the image plane and on the batch's own device."""

from collections.abc import Collection
from enum import StrEnum

import torch
from torch.nn import functional

ANGLES_DEGREES = (-25, -15, 10, 30)
LARGEST_SHIFT = 0.2
GAMMAS = (0.7, 1.7)
NOISE_SD = 0.01
LARGEST_DISPLACEMENT = 0.02
ELASTIC_KNOTS = 5
LARGEST_ZOOM = 0.2
CHANCE = 0.5


class Augmentation(StrEnum):
    ROTATION = "rotation"
    SHIFT = "shift"
    GAMMA = "gamma"
    NOISE = "noise"
    ELASTIC = "elastic"
    MIRROR = "mirror"
    ZOOM = "zoom"


OF_THE_PAPER = (Augmentation.ROTATION, Augmentation.SHIFT, Augmentation.GAMMA, Augmentation.NOISE, Augmentation.ELASTIC)


def augment(batch: torch.Tensor, kinds: Collection[Augmentation], strength: float = 1.0) -> torch.Tensor:
    """Apply each of `kinds` to about half of `batch`: [item, channel, ..., y, x] in 0..1.

    Channel 0 is the image. The others are masks, which move with it but keep their values. `strength` scales the
    angles, shifts and gammas.
    """
    count, device = len(batch), batch.device

    def chosen(kind: Augmentation) -> torch.Tensor:
        return (torch.rand(count, device=device) < CHANCE).float() * (kind in kinds)

    def one_of(values: tuple[float, ...]) -> torch.Tensor:
        return torch.tensor(values, device=device)[torch.randint(len(values), (count,), device=device)]

    def uniform(*shape: int) -> torch.Tensor:
        return 2 * torch.rand(*shape, count, device=device) - 1

    # A grid in half precision would be off by whole pixels.
    with torch.autocast(device.type, enabled=False) if device.type != "mps" else torch.no_grad():
        if set(kinds) - {Augmentation.GAMMA, Augmentation.NOISE}:
            angle = torch.deg2rad(one_of(ANGLES_DEGREES) * strength * chosen(Augmentation.ROTATION))
            scale = 1 + LARGEST_ZOOM * uniform() * chosen(Augmentation.ZOOM)
            side = 1 - 2 * chosen(Augmentation.MIRROR)
            across, down = 2 * LARGEST_SHIFT * strength * uniform(2) * chosen(Augmentation.SHIFT)
            cos, sin = scale * angle.cos(), scale * angle.sin()
            matrix = torch.stack([side * cos, -sin, across, side * sin, cos, down], 1).view(count, 2, 3)
            knots = uniform(2, ELASTIC_KNOTS, ELASTIC_KNOTS) * chosen(Augmentation.ELASTIC)
            batch = _warp(batch, matrix, knots.movedim(-1, 0) if Augmentation.ELASTIC in kinds else None)
        image = batch[:, :1]
        each = (count,) + (1,) * (batch.ndim - 1)
        if Augmentation.GAMMA in kinds:
            image = image.clamp(min=0) ** (one_of(GAMMAS) ** (strength * chosen(Augmentation.GAMMA))).view(each)
        if Augmentation.NOISE in kinds:
            image = (image + torch.randn_like(image) * NOISE_SD * chosen(Augmentation.NOISE).view(each)).clamp(0, 1)
        return torch.cat([image, batch[:, 1:]], 1)


def _warp(batch: torch.Tensor, matrix: torch.Tensor, knots: torch.Tensor | None) -> torch.Tensor:
    planes = batch.flatten(1, -3)
    grid = functional.affine_grid(matrix, list(planes.shape), align_corners=False)
    if knots is not None:
        field = functional.interpolate(knots, planes.shape[-2:], mode="bicubic", align_corners=True).clamp(-1, 1)
        grid = grid + 2 * LARGEST_DISPLACEMENT * field.movedim(1, -1)
    return functional.grid_sample(planes, grid, align_corners=False).view(batch.shape)

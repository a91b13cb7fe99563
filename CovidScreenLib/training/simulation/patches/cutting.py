"""A square of three slices, cut from a stack as another scanner would have seen it."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from CovidScreenLib.core.vocabulary import AIR_HU, PIXEL_MM, Spacing
from CovidScreenLib.networks.segmenter.spec import NEIGHBOUR_MM
from CovidScreenLib.training.data.stacks import Layer, Stack

PATCH = 128
ZOOM = 0.15
"""The deviation of the logarithm of the scale."""
TILT_RADIANS = 0.17
ALONE_PROBABILITY = 0.12
"""Of a slice that has neighbours being shown without them, as in a slab."""
SPARSE_PROBABILITY, SPARSE_MM = 0.3, (6, 10)
"""Some archives keep one thin slice in every eight or ten, and their users interpolate the rest."""
THICK_PROBABILITY, THICK_MM = 0.42, (4, 12)
GHOST_PROBABILITY, GHOST_MM, GHOST_SHARE = 0.1, (6, 22), (0.15, 0.5)
"""A breath during the rotation lays a lower slice over this one, and the diaphragm then looks like ground glass."""
BACK_TO_FRONT_PROBABILITY = 0.08
"""A whole chest is turned round before it gets here; a slab is not."""
CONTRAST_BAND_HU = (20, 90)
COARSE_PIXEL_MM = (2, 4.6)


@dataclass(eq=False)
class Patch:
    """Planes `[plane, y, x]` as they were acquired: three, or one where there are no neighbours."""

    hu: NDArray
    lung: NDArray
    targets: NDArray
    """`[Layer, y, x]`, for the slice that the network is asked about."""
    mixing: NDArray
    """`[3, plane]`: the slices below, here and above, as mixtures of the planes."""
    posteriority: NDArray
    """`[y, x]`: 0 at the front of the lungs and 1 at their back."""
    across_mm: NDArray
    spacing: Spacing
    inflation_cm2: float | None

    def here(self, planes: NDArray) -> NDArray:
        return np.tensordot(self.mixing[1], planes, 1)

    def mark(self, presence: NDArray, consolidated: NDArray | float) -> None:
        """Label simulated disease."""
        opaque = self.here(presence * self.lung)
        new = opaque > self.targets[Layer.OPACITY] + 0.25
        self.targets[Layer.NODULE] *= 1 - opaque
        self.targets[Layer.OPACITY] = np.maximum(self.targets[Layer.OPACITY], opaque)
        self.targets[Layer.CONSOLIDATION] = np.where(new, consolidated, self.targets[Layer.CONSOLIDATION])
        self.targets[Layer.LUNG_WEIGHT : Layer.TYPE_WEIGHT, new] = 1
        self.targets[Layer.TYPE_WEIGHT, new] = 0.3


def cut_patch(stack: Stack, z: int, random: np.random.Generator) -> Patch:
    start, weights, mixing, apart_mm = _planes(stack, z, random)
    hu, targets = stack.slices(start, start + weights.shape[1])
    middle = targets[z - start]
    matrix = _placement(middle, random)
    steps = (np.arange(PATCH, dtype=np.float32) + 0.5) / PATCH - 0.5
    y, x = (down * steps[:, None] + across * steps + at for down, across, at in matrix.astype(np.float32))

    # Only the window that the patch touches is converted and mixed.
    rows, columns = (_span(axis, length) for axis, length in zip((y, x), hu.shape[1:], strict=True))
    hu, targets = hu[:, rows, columns].astype(np.float32), targets[..., rows, columns]
    shares = weights / np.float32(255)
    lungs = np.tensordot(shares, targets[:, Layer.LUNG].astype(np.float32), 1)
    here = sum(share * own for share, own in zip(mixing[1] @ shares, targets, strict=True) if share)
    labels = np.concatenate([lungs, np.asarray(here)])
    places = [(2 * (axis - span.start) / (span.stop - span.start) - 1) for axis, span in ((x, columns), (y, rows))]
    grid = torch.from_numpy(np.stack(places, -1))[None]
    planes = torch.from_numpy(np.tensordot(weights, hu, 1))[None]
    image = functional.grid_sample(planes, grid, "bicubic", "border", align_corners=False)[0].numpy()
    filled = labels.any((1, 2))
    sampled = np.zeros((len(labels), PATCH, PATCH), np.float32)
    if filled.any():
        sampled[filled] = functional.grid_sample(torch.from_numpy(labels[filled])[None], grid, align_corners=False)[0]

    lung_rows, lung_columns = (np.flatnonzero(middle[Layer.LUNG].any(axis)) for axis in (1, 0))
    front, back = (lung_rows[0], lung_rows[-1] + 1) if len(lung_rows) else (0, middle.shape[1])
    patch = Patch(
        hu=image,
        lung=sampled[: len(weights)],
        targets=sampled[len(weights) :],
        mixing=mixing,
        posteriority=np.clip((y - np.float32(front)) / np.float32(back - front), 0, 1),
        across_mm=(x - np.float32(middle.shape[2] / 2)) * np.float32(PIXEL_MM),
        spacing=(apart_mm, PIXEL_MM, PIXEL_MM),
        inflation_cm2=stack.inflation_cm2 if len(weights) > 1 else None,
    )
    if len(lung_rows) and random.random() < 0.1:
        _crop_onto_canvas(patch, (y, x), (lung_rows, lung_columns), random)
    return patch


def _planes(stack: Stack, z: int, random: np.random.Generator) -> tuple[int, NDArray, NDArray, float]:
    """The first slice to read, each plane as a mixture of the slices, `Patch.mixing`, and the planes' distance."""
    if stack.slice_mm is None or random.random() < ALONE_PROBABILITY:
        return z, np.ones((1, 1), np.float32), np.ones((3, 1), np.float32), NEIGHBOUR_MM
    apart_mm, width, between_planes = NEIGHBOUR_MM, 1.0, 0.0
    if random.random() < SPARSE_PROBABILITY:
        apart_mm = max(1, round(random.uniform(*SPARSE_MM) / stack.slice_mm)) * stack.slice_mm
        between_planes = random.uniform(-0.5, 0.5)
    elif random.random() < THICK_PROBABILITY:
        thickness_mm = random.uniform(*THICK_MM)
        apart_mm, width = max(NEIGHBOUR_MM, thickness_mm), max(1, thickness_mm / stack.slice_mm)
    steps = np.array([-1, 0, 1])
    wanted = np.clip(between_planes + steps * NEIGHBOUR_MM / apart_mm, -1, 1)
    mixing = np.maximum(0, 1 - np.abs(wanted[:, None] - steps))
    centres = z + steps * apart_mm / stack.slice_mm
    weights = _slabs(centres, width, len(stack.patients))
    if random.random() < GHOST_PROBABILITY:
        lower = _slabs(centres - random.uniform(*GHOST_MM) / stack.slice_mm, width, len(stack.patients))
        weights += random.uniform(*GHOST_SHARE) * random.uniform((0, 1, 0), 1)[:, None] * (lower - weights)
    used = np.flatnonzero(weights.any(0))
    weights = weights[:, used[0] : used[-1] + 1]
    return int(used[0]), weights.astype(np.float32), mixing.astype(np.float32), apart_mm


def _slabs(centres: NDArray, width: float, count: int) -> NDArray:
    """`[plane, slice]`: the mean of `width` slices around each centre."""
    weights = np.clip((width + 1) / 2 - np.abs(centres.clip(0, count - 1)[:, None] - np.arange(count)), 0, 1)
    return weights / weights.sum(1, keepdims=True)


def _placement(targets: NDArray, random: np.random.Generator) -> NDArray:
    """`[y or x, (down, across, centre)]` in pixels: a turned, scaled and perhaps mirrored square."""
    size = np.array(targets.shape[1:])
    focus = targets[Layer.OPACITY] if random.random() < 0.35 else targets[Layer.LUNG]
    if targets[Layer.EFFUSION].any() and random.random() < 0.6:
        focus = targets[Layer.EFFUSION]
    places = np.argwhere(focus[::4, ::4] > 127) * 4
    centre = random.choice(places) if len(places) else random.uniform(0.3, 0.7, 2) * size
    reach = np.maximum(size / 2 - 0.42 * PATCH, 4)
    centre = size / 2 + np.clip(centre + random.normal(0, 20, 2) - size / 2, -reach, reach)
    angle = random.uniform(-np.pi, np.pi) if random.random() < 0.03 else random.normal(0, TILT_RADIANS)
    flips = np.where(random.random(2) < (BACK_TO_FRONT_PROBABILITY, 0.5), -1, 1)
    scale = np.exp(random.normal(0, ZOOM) + random.normal(0, 0.05, 2)) * flips
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.column_stack([turn * scale * PATCH, centre])


def _span(places: NDArray, length: int) -> slice:
    return slice(max(0, min(int(places.min()) - 2, length - 1)), min(length, max(int(places.max()) + 3, 1)))


def _crop_onto_canvas(
    patch: Patch, places: tuple[NDArray, NDArray], lung_lines: tuple[NDArray, NDArray], random: np.random.Generator
) -> None:
    """A field of view close around the lungs, on water or on air."""
    outside = np.zeros(patch.posteriority.shape, bool)
    for axis, lines in zip(places, lung_lines, strict=True):
        outside |= (axis < lines[0] - random.integers(12)) | (axis > lines[-1] + 1 + random.integers(12))
    patch.hu[:, outside] = random.choice([0, AIR_HU])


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

    def amount(low: float, high: float, probability: float = 1) -> torch.Tensor:
        draws = torch.rand(2, len(hu), 1, 1, 1)
        return (low + (high - low) * draws[0]) * (draws[1] < probability)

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

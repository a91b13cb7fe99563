"""Draws training slices, and adds simulated disease and its mimics to some."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.scans.smooth_fields import blur
from CovidScreenLib.training.lesion_textures import TILE
from CovidScreenLib.training.segmenter import mimics
from CovidScreenLib.training.segmenter.stacks import Layer, Stack
from CovidScreenLib.training.simulation import CONSOLIDATION_ABOVE_HU, Pattern, fill_air, implant

SPACING = (1.5, 1.5, 1.5)
LUNGLESS_WEIGHT = 0.6
DISEASED_WEIGHT = 2.0
DOME_WEIGHT = 2.0
SMALLEST_HOST_PIXELS = 500
MOST_OPAQUE_HOST = 0.03
MOST_TILES = 2000
THICKEN_CHANCE = 0.3
IMPLANT_CHANCE = 0.36
AIRLESS_CHANCE = 0.25
AIRLESS_WEIGHT = 0.4
"""Airless lung looks like heart, liver or stomach, so a doubtful case must fall on their side."""
SMALLEST_AIRLESS_HOST_PIXELS = 3500
DENSIFY_CHANCE = 0.2
EXPIRATION_CHANCE = 0.12
STOMACH_CHANCE = 0.4
BASAL_SHARE = 0.7
EFFUSION_CHANCE = 0.05
PNEUMOTHORAX_CHANCE = 0.025


class Sampler:
    def __init__(self, stacks: Sequence[Stack], left_out: Collection[str]) -> None:
        self.slices: list[tuple[Stack, int]] = []
        weights, tiles = [], [np.zeros((0, TILE, TILE), np.int16)]
        for stack in stacks:
            if kept := [z for z, patient in enumerate(stack.patients) if patient not in left_out]:
                own = np.where(np.take(stack.lung_pixels, kept), 1, LUNGLESS_WEIGHT)
                own *= np.where(np.take(stack.opacity_pixels, kept), DISEASED_WEIGHT, 1)
                if stack.continuous:
                    own *= 1 + DOME_WEIGHT * _steepness(stack)[kept]
                weights.append(stack.worth * own / own.sum())
                self.slices += [(stack, z) for z in kept]
                tiles.append(stack.tiles(kept))
        self.chances = np.concatenate(weights) / np.concatenate(weights).sum()
        self.tiles = np.concatenate(tiles)[:: sum(map(len, tiles)) // MOST_TILES + 1]

    def draw(self, random: np.random.Generator) -> tuple[NDArray, NDArray]:
        """HU `[1, y, x]` and targets `[Layer, y, x]`."""
        stack, z = self.slices[random.choice(len(self.slices), p=self.chances)]
        hu, targets = stack.slice(z)
        if stack.continuous and z and random.random() < THICKEN_CHANCE:
            below = stack.slice(z - 1)
            share = np.float32(random.uniform(0.2, 0.8))
            hu, targets = hu + share * (below[0] - hu), targets + share * (below[1] - targets)
        lung = targets[None, Layer.LUNG] > 0.5
        if _is_below_the_dome(stack, z) and random.random() < STOMACH_CHANCE:
            return mimics.full_stomach(hu, lung | (targets[Layer.LUNG_WEIGHT] == 0), SPACING, random).astype(
                np.float32
            ), targets
        if np.count_nonzero(lung) < SMALLEST_HOST_PIXELS:
            return hu, targets
        if stack.opacity_pixels[z] > MOST_OPAQUE_HOST * stack.lung_pixels[z]:
            if random.random() < DENSIFY_CHANCE:
                hu = _densified(hu, lung, targets, random)
        elif random.random() < IMPLANT_CHANCE:
            hu = self._implanted(hu, lung, targets, random)
        if random.random() < EXPIRATION_CHANCE:
            hu = mimics.expiration(hu, lung, SPACING, random)
        for mimic, chance in ((mimics.effusion, EFFUSION_CHANCE), (mimics.pneumothorax, PNEUMOTHORAX_CHANCE)):
            if random.random() < chance:
                hu, taken = mimic(hu, lung, SPACING, random)
                targets[: Layer.CONSOLIDATION] *= 1 - taken
                targets[Layer.LUNG_WEIGHT] = np.maximum(targets[Layer.LUNG_WEIGHT], taken[0])
                break
        return hu.astype(np.float32), targets

    def _implanted(self, hu: NDArray, lung: NDArray, targets: NDArray, random: np.random.Generator) -> NDArray:
        halves = lung * (np.uint8(1) + (np.arange(lung.shape[2]) > lung.shape[2] / 2))
        percents = np.minimum(110 * random.random(2) ** 1.7, 100) * (random.random(2) < 0.8)
        pattern, airless = (
            None,
            np.count_nonzero(lung) > SMALLEST_AIRLESS_HOST_PIXELS and random.random() < AIRLESS_CHANCE,
        )
        if airless:
            pattern = (Pattern.ROUND, Pattern.LOBAR, Pattern.PERIPHERAL)[random.choice(3, p=(0.45, 0.4, 0.15))]
            percents = random.permutation([random.uniform(10, 75), 0.4 * percents[0]])
        hu, labels = implant(hu, halves, SPACING, percents.tolist(), self.tiles, random, pattern, airless=bool(airless))
        new = labels[0] > 0
        targets[Layer.OPACITY, new] = targets[Layer.LUNG, new]
        targets[Layer.CONSOLIDATION, new] = labels[0, new] - 1
        targets[Layer.LUNG_WEIGHT : Layer.TYPE_WEIGHT, new] = 1
        targets[Layer.TYPE_WEIGHT, new] = 0.3
        if airless:
            targets[Layer.LUNG_WEIGHT, new] = AIRLESS_WEIGHT
        return hu


def _is_below_the_dome(stack: Stack, z: int) -> bool:
    widest = int(np.argmax(stack.lung_pixels))
    basal = stack.continuous and z < widest and stack.lung_pixels[z] < BASAL_SHARE * stack.lung_pixels[widest]
    return basal or not stack.lung_pixels[widest]


def _steepness(stack: Stack) -> NDArray:
    """0 to 1: highest where a slice grazes the diaphragm, which looks much like an opacity."""
    steps = np.abs(np.diff(stack.lung_pixels, prepend=stack.lung_pixels[0]))
    return steps / max(1, steps.max())


def _densified(hu: NDArray, lung: NDArray, targets: NDArray, random: np.random.Generator) -> NDArray:
    """A real lesion, filled further towards consolidation."""
    presence = np.minimum(targets[None, Layer.OPACITY] / np.maximum(targets[Layer.LUNG], 0.3), 1)
    presence = blur(presence * lung, SPACING, 1.2) / np.maximum(blur(lung, SPACING, 1.2), 0.02)
    hu = fill_air(hu, lung, SPACING, presence * random.uniform(0.3, 1))
    targets[Layer.CONSOLIDATION] = blur(hu, SPACING, 3)[0] > CONSOLIDATION_ABOVE_HU
    targets[Layer.TYPE_WEIGHT] = 0.3 * targets[Layer.OPACITY]
    return hu

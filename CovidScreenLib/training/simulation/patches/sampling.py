"""Draws training patches, and adds simulated disease and its mimics to some."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur, smooth_noise
from CovidScreenLib.networks.segmenter.spec import inflation_input
from CovidScreenLib.training.data.stacks import Layer, Stack
from CovidScreenLib.training.simulation.implanting import DARK_FAT_PROBABILITY, TILE, darker_fat
from CovidScreenLib.training.simulation.patches import lesions, mimics
from CovidScreenLib.training.simulation.patches.cutting import Patch, cut_patch, with_coarse_pixels

LUNGLESS_WEIGHT = 0.3
DISEASED_WEIGHT = 2.0
DOME_WEIGHT = 2.0
EFFUSION_WEIGHT = 3.0
SMALLEST_HOST_PIXELS = 300
MOST_OPAQUE_HOST = 0.03
MOST_TILES = 2000
BASAL_SHARE = 0.7

DISEASE_PROBABILITIES = (0.29, 0.12, 0.09, 0.06)
"""In the order of `Disease`, in a patch with next to no disease of its own."""
# The probabilities in any patch.
CHANGED_DENSITY = 0.35
LOW_INSPIRATION, MOTION, STOMACH, EFFUSION, PNEUMOTHORAX = 0.18, 0.05, 0.3, 0.07, 0.05
NODULE, BULLA = 0.14, 0.035
UNEVEN_LUNG, COARSE_PIXELS = 0.35, 0.25
ANATOMY_FOR_A_LONE_SLICE = 0.4
"""The real lesions are mostly in lone slices, and must be seen both with the anatomy's prior and without."""


class Disease(Enum):
    SPOTS = auto()
    EXTENSIVE = auto()
    NON_AERATED = auto()
    EVEN_HAZE = auto()
    NONE = auto()


@dataclass(frozen=True, eq=False)
class PatchSample:
    hu: NDArray
    """`[3, y, x]`: below, here and above."""
    alone: bool
    anatomy: NDArray
    pleura: NDArray
    inflation: float | None
    targets: NDArray


class PatchSampler:
    def __init__(self, stacks: Sequence[Stack], left_out: Collection[str]) -> None:
        self.slices: list[tuple[Stack, int]] = []
        weights, tiles = [], [np.zeros((0, TILE, TILE), np.int16)]
        for stack in stacks:
            if kept := [z for z, patient in enumerate(stack.patients) if patient not in left_out]:
                own = np.where(np.take(stack.lung_pixels, kept), 1, LUNGLESS_WEIGHT)
                own *= np.where(np.take(stack.opacity_pixels, kept), DISEASED_WEIGHT, 1)
                own *= np.where(np.take(stack.effusion_pixels, kept), EFFUSION_WEIGHT, 1)
                if stack.slice_mm:
                    own *= 1 + DOME_WEIGHT * _steepness(stack)[kept]
                weights.append(stack.sampling_weight * own / own.sum())
                self.slices += [(stack, z) for z in kept]
                tiles.append(stack.tiles(kept))
        self.probabilities = np.concatenate(weights) / np.concatenate(weights).sum()
        self.tiles = np.concatenate(tiles)[:: sum(map(len, tiles)) // MOST_TILES + 1]

    def draw(self, random: np.random.Generator) -> PatchSample:
        stack, z = self.slices[random.choice(len(self.slices), p=self.probabilities)]
        patch = cut_patch(stack, z, random)
        alone = len(patch.hu) == 1
        with_anatomy = not alone or random.random() < ANATOMY_FOR_A_LONE_SLICE
        if random.random() < DARK_FAT_PROBABILITY:
            patch.hu += darker_fat(patch.hu, random) * (1 - patch.lung)
        if _is_below_the_dome(stack, z) and random.random() < STOMACH:
            mimics.full_stomach(patch, random)
        non_aerated, bulla = np.zeros(patch.hu.shape, bool), np.zeros_like(patch.hu)
        if _can_host(patch):
            non_aerated = self._make_ill(patch, with_anatomy, random)
        if _can_host(patch) and random.random() < BULLA:
            bulla = mimics.bulla(patch, random)
        hu = patch.hu.astype(np.float32, copy=False)
        if random.random() < COARSE_PIXELS:
            hu = with_coarse_pixels(hu, random)
        anatomy = pleura = np.zeros_like(hu[0])
        if with_anatomy:
            anatomy, pleura = (
                _anatomy_prior(patch, non_aerated, random),
                _pleural_prior(patch, non_aerated, bulla, random),
            )
        inflation = inflation_input(patch.inflation_cm2 * random.lognormal(0, 0.1)) if patch.inflation_cm2 else None
        return PatchSample(np.tensordot(patch.mixing, hu, 1), alone, anatomy, pleura, inflation, patch.targets)

    def _make_ill(self, patch: Patch, with_anatomy: bool, random: np.random.Generator) -> NDArray:
        """Returns where lung was made non-aerated."""
        non_aerated = np.zeros(patch.hu.shape, bool)
        clear = patch.targets[Layer.OPACITY].sum() < MOST_OPAQUE_HOST * patch.targets[Layer.LUNG].sum()
        kind = (
            list(Disease)[np.searchsorted(np.cumsum(DISEASE_PROBABILITIES), random.random())] if clear else Disease.NONE
        )
        if kind is Disease.EVEN_HAZE:
            lesions.even_haze(patch, random)
        elif random.random() < LOW_INSPIRATION:
            mimics.low_inspiration(patch, random)
        if kind is Disease.SPOTS:
            lesions.spots(patch, random)
        elif kind is Disease.EXTENSIVE:
            lesions.extensive(patch, self.tiles, False, random)
        elif kind is Disease.NON_AERATED and (with_anatomy or random.random() < 0.4):
            non_aerated = lesions.extensive(patch, self.tiles, True, random)
            if not with_anatomy:  # It looks like heart, liver or stomach, so an unsure case must fall on their side.
                patch.targets[Layer.LUNG_WEIGHT, non_aerated[0]] = 0.3
        elif not clear and len(patch.hu) == 1 and random.random() < CHANGED_DENSITY:
            lesions.change_density(patch, random)
        if clear and not non_aerated.any() and random.random() < NODULE:
            lesions.nodule(patch, random)
        if random.random() < UNEVEN_LUNG:
            mimics.uneven_lung(patch, random)
        if random.random() < MOTION:
            mimics.breathing_motion(patch, random)
        if random.random() < EFFUSION:
            mimics.effusion(patch, random)
        elif random.random() < PNEUMOTHORAX:
            mimics.pneumothorax(patch, random)
        return non_aerated


def _anatomy_prior(patch: Patch, non_aerated: NDArray, random: np.random.Generator) -> NDArray:
    """What the anatomy network might say here: the true lung, blurred, with the errors that it makes."""

    def noise(smallest_mm: float, largest_mm: float) -> NDArray:
        return smooth_noise(probability.shape, patch.spacing, random.uniform(smallest_mm, largest_mm), random)

    along_z = random.dirichlet((1, 3, 1)).astype(np.float32) @ patch.mixing
    probability = blur(np.tensordot(along_z, patch.lung, 1)[None], patch.spacing, random.uniform(2.2, 4.2))
    probability += random.uniform(0.05, 0.3) * noise(15, 40) * 4 * probability * (1 - probability)
    if non_aerated.any():
        probability *= 1 - blur(patch.here(non_aerated)[None], patch.spacing, 5) * np.clip(
            0.1 + 0.15 * noise(30, 60), 0, 0.45
        )
    elif random.random() < 0.2:
        # It may miss part of what is visibly lung.
        opaque = blur(patch.targets[None, Layer.OPACITY], patch.spacing, 4)
        probability *= 1 - opaque * np.clip(noise(20, 50), 0, 0.9)
    if random.random() < 0.4:
        # It may spill a little over the hilum, the diaphragm and the fat beside the heart.
        spill = blur(probability, patch.spacing, random.uniform(4, 8)) * np.clip(1 + noise(20, 50), 0, 2.2)
        probability = np.maximum(probability, np.minimum(spill, 0.8))
    if random.random() < 0.25:
        # It may waver over the liver, the heart or an effusion.
        near = np.clip(4 * blur(probability, patch.spacing, 15), 0, 1)
        probability = np.maximum(probability, near * np.clip(0.3 * noise(30, 60), 0, 0.45))
    return 2 * probability[0].clip(0, 1) - 1


def _pleural_prior(patch: Patch, non_aerated: NDArray, bulla: NDArray, random: np.random.Generator) -> NDArray:
    """The anatomy network's effusion less its pleural air. It misses thin layers, and wavers over their mimics."""
    fluid, air = patch.targets[None, Layer.EFFUSION], patch.targets[None, Layer.PLEURAL_AIR]
    prior = np.zeros_like(fluid)
    if fluid.any() or air.any():
        blurred, missed = blur(fluid - air, patch.spacing, random.uniform(2.5, 5)), random.uniform(0, 0.55)
        prior = np.sign(blurred) * np.maximum(np.abs(blurred) - missed, 0) / (1 - missed)
        prior *= min(1, random.uniform(0.2, 2.2))
    if random.random() < 0.3:
        on_the_back = 4 * patch.lung.mean(0) * (1 - patch.lung.mean(0)) * (patch.posteriority > 0.8)
        mimic = blur((patch.here(non_aerated - bulla) + on_the_back)[None], patch.spacing, 4)
        noise = smooth_noise(prior.shape, patch.spacing, random.uniform(25, 60), random)
        prior += mimic * np.clip(0.1 + 0.2 * noise, 0, 0.5)
    return prior[0].clip(-1, 1)


def _can_host(patch: Patch) -> bool:
    return bool(np.count_nonzero(patch.lung[len(patch.lung) // 2, ::2, ::2] > 0.5) >= SMALLEST_HOST_PIXELS / 4)


def _is_below_the_dome(stack: Stack, z: int) -> bool:
    widest = int(np.argmax(stack.lung_pixels))
    basal = z < widest and stack.lung_pixels[z] < BASAL_SHARE * stack.lung_pixels[widest]
    return bool(stack.slice_mm and basal) or not stack.lung_pixels[widest]


def _steepness(stack: Stack) -> NDArray:
    """0 to 1: highest where a slice grazes the diaphragm, which looks much like an opacity."""
    steps = np.abs(np.diff(stack.lung_pixels, prepend=stack.lung_pixels[0]))
    return steps / max(1, steps.max())

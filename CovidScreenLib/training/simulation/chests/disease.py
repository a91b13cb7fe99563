"""Non-aerated lung, effusion and lesser disease, simulated in a chest on the anatomy network's grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur, smooth_noise
from CovidScreenLib.core.vocabulary import Mask
from CovidScreenLib.networks.segmenter.spec import ANATOMY_VOXEL_MM

SPACING = (ANATOMY_VOXEL_MM,) * 3
SMALLEST_LUNG_VOXELS = 1500
HAZE_PROBABILITY, PATCHES_PROBABILITY = 0.25, 0.25
NON_AERATED_PROBABILITY, EFFUSION_PROBABILITY, PNEUMOTHORAX_PROBABILITY = 0.5, 0.3, 0.18
BULLA_PROBABILITY, EMPHYSEMA_PROBABILITY = 0.14, 0.1
NECROTIC_MASS_PROBABILITY, NECROTIC_HU = 0.1, (8, 32)
"""A round mass that is as dark as fluid. Only its shape tells it from an effusion."""
BOTH_SIDES_PROBABILITY = 0.4
EFFUSION_HU = (-3, 25)
NON_AERATED_HU = ((10, 25), (25, 55), (55, 125), (-300, 10))
NON_AERATED_HU_PROBABILITIES = (0.05, 0.55, 0.22, 0.18)
"""Oedematous, and as dark as fluid; plain; enhanced; partly aerated."""
LOBE_DIRECTIONS = (
    (-0.6, 0.8, 0),
    (-1, 0.25, 0),
    (0.6, -0.8, 0),
    (1, 0, 0),
    (-0.5, -0.85, 0),
    (0.4, -0.5, -0.75),
    (-0.2, 1, -0.25),
)
LOBE_PROBABILITIES = (0.34, 0.18, 0.12, 0.09, 0.06, 0.06, 0.15)
"""As (up, back, outwards): lower lobe, base, left upper, right upper, middle, collapse onto the mediastinum, and the
dependent lung of ARDS, which surrounds the aorta."""


@dataclass(eq=False)
class CoarseChest:
    """Fields `[z, y, x]`. Those that are not HU or millimetres are shares of a voxel."""

    hu: NDArray
    flooded: NDArray
    """The HU if all lung were water."""
    content: NDArray
    space: NDArray
    effusion: NDArray
    """The share of `space` that is fluid."""
    pleural_air: NDArray
    """The share of `space` that is free air."""
    weight: NDArray
    across_mm: NDArray
    """From the midline."""

    def fill(self, presence: NDArray, hu: NDArray | float) -> None:
        self.hu += presence * (self.flooded + self.content * hu - self.hu)

    def intrude(self, presence: NDArray, hu: NDArray | float) -> None:
        """Put a neighbouring organ in the place of the lung or of whatever else lies there."""
        self.hu += presence * (hu - self.hu)
        self.flooded += presence * (hu - self.flooded)
        self.content *= 1 - presence
        self.space *= 1 - presence
        np.maximum(self.weight, presence, out=self.weight)

    def noise(self, feature_mm: float, random: np.random.Generator) -> NDArray:
        return smooth_noise(self.hu.shape, SPACING, feature_mm, random)

    def distance_from(self, centre_mm: Sequence[float] | NDArray, radii_mm: Sequence[float] | NDArray) -> NDArray:
        """1 on the surface of an ellipsoid."""
        axes = zip(self.positions_mm(), centre_mm, radii_mm, strict=True)
        return np.sqrt(sum(((axis - float(at)) / float(radius)) ** 2 for axis, at, radius in axes))

    def positions_mm(self) -> tuple[NDArray, ...]:
        return np.ix_(*(np.arange(count, dtype=np.float32) * np.float32(ANATOMY_VOXEL_MM) for count in self.hu.shape))


@dataclass(frozen=True, eq=False)
class Lung:
    half: Mask
    """Its side of the chest."""
    voxels: Mask
    offsets_mm: tuple[NDArray, NDArray, NDArray]
    """Up, back and outwards from its centre."""

    def highest(self, level_mm: NDArray, share: float, edge_mm: float = ANATOMY_VOXEL_MM) -> NDArray:
        """The presence of something in the share of this lung where a field is highest."""
        level_mm = np.broadcast_to(level_mm, self.half.shape)
        threshold = np.float32(np.quantile(level_mm[self.voxels][::3], 1 - min(share, 1)) - 50 * (share >= 1))
        return np.clip(0.5 + (level_mm - threshold) / np.float32(edge_mm), 0, 1) * self.half

    def along(self, direction: Sequence[float] | NDArray) -> NDArray:
        up, back, out = (np.divide(direction, np.linalg.norm(direction))).astype(np.float32)
        return up * self.offsets_mm[0] + back * self.offsets_mm[1] + out * self.offsets_mm[2]


def make_ill(chest: CoarseChest, low_inspiration: bool, random: np.random.Generator) -> None:
    lungs = [lung for side in (-1, 1) if (lung := lung_on(side, chest))]
    if not lungs:
        return

    def affected(probability: float) -> list[Lung]:
        if random.random() > probability:
            return []
        return lungs if random.random() < BOTH_SIDES_PROBABILITY else [lungs[random.integers(len(lungs))]]

    if low_inspiration or random.random() < HAZE_PROBABILITY:
        _haze(chest, random)
    elif random.random() < EMPHYSEMA_PROBABILITY:
        chest.fill(
            np.clip(random.uniform(0.3, 0.9) + 0.3 * chest.noise(random.uniform(15, 60), random), 0, 0.92), -1000
        )
    if random.random() < PATCHES_PROBABILITY:
        _patches(chest, random)
    density = _non_aerated_density(chest, random)
    filled = np.zeros_like(chest.hu)
    direction = LOBE_DIRECTIONS[random.choice(len(LOBE_DIRECTIONS), p=LOBE_PROBABILITIES)]
    for lung in affected(NON_AERATED_PROBABILITY):
        filled += _non_aerated_part(chest, lung, direction, random)
    chest.fill(filled, density)
    for lung in affected(NECROTIC_MASS_PROBABILITY)[:1]:
        _necrotic_mass(chest, lung, random)
    for lung in affected(EFFUSION_PROBABILITY):
        filled = np.maximum(filled, _effusion(chest, lung, density, random))
    for lung in affected(BULLA_PROBABILITY):
        _bulla(chest, lung, random)
    for lung in affected(PNEUMOTHORAX_PROBABILITY)[:1]:
        _pneumothorax(chest, lung, random)
    if random.random() < 0.5:
        # A fat plane or a kernel's overshoot lies along some real pleurae and not others, so it must prove nothing.
        chest.hu += random.uniform(-70, 25) * filled * 4 * chest.content * (1 - chest.content)


def lung_on(side: int, chest: CoarseChest) -> Lung | None:
    half = side * chest.across_mm > 0
    voxels = half & (chest.space > 0.5)
    if np.count_nonzero(voxels) < SMALLEST_LUNG_VOXELS:
        return None
    z, y, _ = chest.positions_mm()
    offsets = [axis - np.broadcast_to(axis, half.shape)[voxels].mean() for axis in (z, y, side * chest.across_mm)]
    return Lung(half, voxels, (offsets[0], offsets[1], offsets[2]))


def _haze(chest: CoarseChest, random: np.random.Generator) -> None:
    """From low inspiration to dense ground glass, and denser at the back. It stays darker than any fat."""
    posteriority = np.linspace(0, 1, chest.hu.shape[1], dtype=np.float32)[:, None]
    chest.fill(np.clip(0.7 * random.random() ** 2 + random.uniform(0, 0.4) * posteriority**2, 0, 0.7), 30)


def _patches(chest: CoarseChest, random: np.random.Generator) -> None:
    pleural = 1 - blur(chest.space, SPACING, 12)
    field = chest.noise(random.uniform(15, 50), random) + random.uniform(0, 3) * pleural
    if random.random() < 0.4:  # Around the domes of the diaphragm, which are then hard to see.
        field = field + random.uniform(1, 2.5) * np.exp(-np.cumsum(chest.space, 0) * ANATOMY_VOXEL_MM / 35) - 0.5
    presence = np.clip(2 * (field - random.uniform(0, 2)), 0, 1)
    chest.fill(presence * np.clip(random.uniform(0.3, 1.1) + 0.12 * chest.noise(12, random), 0, 1), 35)


def _non_aerated_density(chest: CoarseChest, random: np.random.Generator) -> NDArray:
    mean = random.uniform(*NON_AERATED_HU[random.choice(len(NON_AERATED_HU), p=NON_AERATED_HU_PROBABILITIES)])
    unevenness = 14 * random.random() ** 2 + 0.4 * max(0, -mean)
    density = np.minimum(mean + unevenness * chest.noise(random.uniform(8, 30), random), max(mean, 30) + 30)
    if random.random() < 0.4:
        # Bronchograms lie where two fields are both near zero, which is along curves.
        off_axis = chest.noise(25, random) ** 2 + chest.noise(25, random) ** 2
        density -= random.uniform(80, 450) * np.maximum(1 - off_axis / random.uniform(0.04, 0.15), 0)
    return density


def _non_aerated_part(
    chest: CoarseChest, lung: Lung, direction: Sequence[float], random: np.random.Generator
) -> NDArray:
    up, back, out = lung.offsets_mm
    kind, uneven = random.random(), 12 * random.random() ** 2 * chest.noise(random.uniform(25, 70), random)
    edge_mm = ANATOMY_VOXEL_MM if random.random() < 0.7 else random.uniform(5, 35)
    if kind < 0.03:
        return lung.highest(up, 1)
    if kind < 0.78:
        bowing = np.float32(random.normal(0, 0.002)) * (up**2 + back**2 + out**2)
        level = lung.along(direction + random.normal(0, 0.28, 3)) + bowing
        return lung.highest(level + uneven, random.uniform(0.06, 0.68), edge_mm)
    if kind < 0.89:
        # A segment is a cone with its tip at the hilum.
        axis = random.normal((-0.3, 0.3, 0.5), 1)
        from_hilum = np.sqrt(up**2 + back**2 + (out + 40) ** 2)
        level = lung.along(axis) + np.float32(40 * axis[2] / np.linalg.norm(axis)) - 0.85 * from_hilum
        return lung.highest(level + uneven, random.uniform(0.04, 0.25), edge_mm)
    centre = random.normal(0, (70, 50, 35)).astype(np.float32)
    distance = np.sqrt((up - centre[0]) ** 2 + (back - centre[1]) ** 2 + (out - centre[2]) ** 2)
    return lung.highest(uneven - distance, random.uniform(0.01, 0.25), edge_mm)


def _necrotic_mass(chest: CoarseChest, lung: Lung, random: np.random.Generator) -> None:
    centre = (random.choice(np.argwhere(lung.voxels)) * SPACING).astype(np.float32)
    distance = np.sqrt(sum((axis - at) ** 2 for axis, at in zip(chest.positions_mm(), centre, strict=True)))
    lobulated = distance + random.uniform(0, 5) * chest.noise(30, random)
    presence = np.clip(0.5 + (random.uniform(18, 50) - lobulated) / ANATOMY_VOXEL_MM, 0, 1) * lung.half
    chest.fill(presence, random.uniform(*NECROTIC_HU))


def _effusion(chest: CoarseChest, lung: Lung, non_aerated_hu: NDArray, random: np.random.Generator) -> NDArray:
    """Fluid lies level, climbs the walls, or lifts the lung off the diaphragm. The lung beside it may collapse."""
    own = chest.space * lung.half * np.float32(ANATOMY_VOXEL_MM)
    level = lung.along((-0.35 * random.random() ** 2, 1, random.normal(0, 0.08)))
    if random.random() < 0.75:
        level = level + random.uniform(20, 130) * (1 - blur(chest.space, SPACING, random.uniform(10, 22)))
    if random.random() < 0.4:
        above_diaphragm_mm = blur(np.cumsum(own, 0), SPACING, 4)
        beneath = random.uniform(0, 0.5) * level - above_diaphragm_mm - 0.15 * lung.offsets_mm[0]
        beneath -= 2 * np.maximum(lung.offsets_mm[0] - 20, 0)  # The apex has no diaphragm under its rim.
        level = np.maximum(beneath, level - random.uniform(60, 200)) if random.random() < 0.5 else beneath
    share = 0.02 + 0.6 * random.random() ** 1.9
    fluid = lung.highest(level, share)
    filled = fluid
    if random.random() < 0.4:
        filled = np.maximum(lung.highest(level + 8 * chest.noise(50, random), share + random.uniform(0.02, 0.2)), fluid)
        chest.fill(filled, non_aerated_hu)
    chest.fill(fluid, random.uniform(*EFFUSION_HU) + random.uniform(0, 3) * chest.noise(30, random))
    np.maximum(chest.effusion, fluid, out=chest.effusion)
    return filled


def _bulla(chest: CoarseChest, lung: Lung, random: np.random.Generator) -> None:
    """As empty as a pneumothorax, but round, so that its wall curves the other way. It is lung."""
    centre = random.choice(np.argwhere(lung.voxels & (lung.offsets_mm[0] > -random.uniform(0, 60)))) * SPACING
    radius = random.uniform(15, 65)
    outside_mm = radius * (chest.distance_from(centre, radius * random.lognormal(0, 0.18, 3)) - 1)
    outside_mm += random.uniform(0, 5) * chest.noise(40, random)
    half = lung.half * (1 - chest.effusion)
    chest.fill(half * random.uniform(0, 0.3) * np.maximum(1 - np.abs(outside_mm - 3) / 5, 0), 30)
    chest.fill(half * np.clip(0.5 - outside_mm / ANATOMY_VOXEL_MM, 0, 1), random.uniform(-1000, -985))


def _pneumothorax(chest: CoarseChest, lung: Lung, random: np.random.Generator) -> None:
    """Air rises to the front, and the lung falls away from the wall. What is left of it grows denser."""
    if random.random() < 0.6:
        on_the_wall = 1 - blur(chest.space, SPACING, random.uniform(10, 22))
        level = lung.along((random.normal(0, 0.4), -1, 0.2)) + random.uniform(30, 250) * on_the_wall
    else:
        behind_the_wall_mm = blur(np.cumsum(chest.space * lung.half, 1) * ANATOMY_VOXEL_MM, SPACING, 3)
        level = random.uniform(0.15, 0.5) * lung.along((random.normal(0.2, 0.7), -1, 0.3)) - behind_the_wall_mm
    share = 0.03 + 0.55 * random.random() ** 1.5
    air = lung.highest(level, share) * (1 - chest.effusion)
    chest.fill(lung.half * (1 - chest.effusion) * np.float32(random.random() * share**2), 30)
    chest.fill(air, random.uniform(-1000, -990) + 4 * (1 - air) * random.uniform(0, 100))
    chest.pleural_air += air

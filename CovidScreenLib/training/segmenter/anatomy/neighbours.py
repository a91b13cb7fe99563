"""What lies beside the lung and can bulge into its place: the aorta, a hernia, fat and the head. None is lung."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import AIR_HU
from CovidScreenLib.networks.segmenter_spec import ANATOMY_VOXEL_MM
from CovidScreenLib.training.segmenter.anatomy.disease import Chest, Lung, lung_on

# Far more often than in a clinic: each must be seen about as often as the airless lung that it resembles.
AORTA_CHANCE, HERNIA_CHANCE, FAT_PAD_CHANCE = 0.35, 0.15, 0.12
AORTA_RADIUS_MM, WIDEST_ANEURYSM_MM = (11, 17), 16
"""The second adds to the radius. Beyond some 60 mm across, an aneurysm is operated on."""
BLOOD_HU = (30, 350)
"""From anaemic blood to an angiogram."""
BONE_ABOVE_HU = 170
LEFT = 1


def add_neighbours(chest: Chest, random: np.random.Generator) -> None:
    if (left := lung_on(LEFT, chest)) is None:
        return
    if random.random() < AORTA_CHANCE:
        _tortuous_aorta(chest, left, random)
    if random.random() < HERNIA_CHANCE:
        _hiatus_hernia(chest, left, random)
    if random.random() < FAT_PAD_CHANCE:
        _fat_pad(chest, left, random)


def add_head(chest: Chest, random: np.random.Generator) -> None:
    """A neck and a head above the lungs' tips. The brain in its skull is as even as an airless lung in its ribs."""
    z, y, x = chest.positions_mm()
    lung = np.argwhere(chest.space > 0.5) * ANATOMY_VOXEL_MM
    apex, row, column = (lung[:, 0].max(), *lung[:, 1:].mean(0)) if len(lung) else (0, y.mean(), x.mean())
    radii = np.multiply((92, 98, 78), random.lognormal(0, 0.08, 3))
    centre = np.array([apex + random.uniform(45, 120) + radii[0], row + random.normal(-10, 15), column])
    chest.intrude(np.clip((z - apex - random.uniform(25, 70)) / 10, 0, 1) * np.ones_like(chest.hu), AIR_HU)

    def paint(offset: tuple[float, float, float], size: NDArray | tuple, hu: NDArray | float) -> None:
        outside_mm = min(size) * (chest.distance_from(centre + offset, size) - 1)
        chest.intrude(_presence(outside_mm) * (z > apex + 15), hu)

    tissue = random.uniform(-20, 45) + 30 * chest.noise(12, random)
    paint((-130, 10, 0), (130, *random.uniform(50, 70, 2)), tissue)
    paint((-75, -45, 0), (65, 55, 55), tissue)
    paint((-130, 20, 0), (140, 14, 18), 350 + 150 * chest.noise(8, random))
    paint((-130, -22, 0), (95, 8, 11), -950)
    paint((0, 0, 0), radii, random.uniform(-60, 30))
    paint((0, 0, 0), radii - 5, random.uniform(500, 1200))
    brain = random.uniform(22, 45) + random.uniform(0, 7) * chest.noise(random.uniform(8, 25), random)
    paint((random.uniform(0, 15), 0, 0), radii - (random.uniform(12, 26), 12, 12), brain)
    for side in (-1, 1):
        paint((10, 0, 10 * side), random.uniform(0.3, 1.3) * np.array((12, 35, 8)), 8)
        paint((-58, -65, 24 * side), random.uniform(10, 19, 3), -950)
        paint((-50, 15, 55 * side), random.uniform(6, 14, 3), -600)


def _tortuous_aorta(chest: Chest, left: Lung, random: np.random.Generator) -> None:
    """The descending aorta, wide or swung out from the spine into the left lung, with lung on up to three sides."""
    up, back, _ = left.offsets_mm
    apex, posterior = (np.percentile(np.broadcast_to(axis, left.half.shape)[left.voxels], 99) for axis in (up, back))
    arch = float(apex - random.uniform(50, 75))
    bulge = np.exp(-(((up - random.uniform(arch - 190, arch)) / random.uniform(35, 90)) ** 2))
    radius = random.uniform(*AORTA_RADIUS_MM) + WIDEST_ANEURYSM_MM * random.random() ** 2 * bulge
    across = random.uniform(12, 26) + random.uniform(3, 45) * bulge
    depth = float(posterior - random.uniform(62, 90)) + random.uniform(0, 28) * bulge
    above_arch = np.maximum(up - arch, 0)

    def outside_mm(at_across: NDArray, at_depth: NDArray, size: NDArray) -> NDArray:
        return np.sqrt((chest.across_mm - at_across) ** 2 + (back - at_depth) ** 2 + above_arch**2) - size

    soft = chest.flooded < BONE_ABOVE_HU
    fold_of_pleura = outside_mm(across - radius, depth - 0.5 * radius, random.uniform(0.3, 0.9) * radius)
    chest.intrude(_presence(fold_of_pleura) * chest.content, random.uniform(-90, 30))
    wall_mm = outside_mm(across, depth, radius)
    blood = _blood_hu(chest, left) + random.normal(0, 4)
    if random.random() < 0.3:  # Thrombus lines the wall.
        blood = np.where(wall_mm + 5 * chest.noise(40, random) > -random.uniform(0, 10), 40, blood)
    plaque = random.choice((0, 0, 250)) * np.maximum(chest.noise(9, random) - 0.8, 0) * (wall_mm > -4)
    chest.intrude(_presence(wall_mm) * soft, blood + plaque)


def _blood_hu(chest: Chest, left: Lung) -> float:
    """Of the heart, which has the same contrast agent."""
    up, back, _ = left.offsets_mm
    heart = chest.hu[(np.abs(up + 10) < 25) & (np.abs(back + 30) < 25) & (np.abs(chest.across_mm - 10) < 25)]
    return float(np.clip(np.percentile(heart, 65) if heart.size else 0, *BLOOD_HU))


def _hiatus_hernia(chest: Chest, left: Lung, random: np.random.Generator) -> None:
    """Stomach and fat behind the heart, which run on into the abdomen."""
    up, back, _ = left.offsets_mm
    base = float(np.percentile(np.broadcast_to(up, left.half.shape)[left.voxels], 8))
    height, length, width = (random.uniform(22, 48) * random.uniform((1, 0.7, 0.9), (1.6, 1, 1.5))).tolist()
    z = (up - base - random.uniform(0, 45)) / height
    y = (back - random.uniform(-28, 8)) / length
    x = (chest.across_mm - random.normal(10, 18)) / width
    outside_mm = length * (np.sqrt(np.maximum(z, 0.6 * -z) ** 2 + y**2 + x**2) - 1)
    outside_mm += random.uniform(0, 4) * chest.noise(30, random)
    soft, fat_mm = chest.flooded < BONE_ABOVE_HU, 16 * random.random() ** 2
    chest.intrude(_presence(outside_mm) * soft, random.uniform(-110, -50))
    chest.intrude(_presence(outside_mm + fat_mm) * soft, random.uniform(25, 60))
    food = random.uniform(-10, 40) - random.choice((0, 40, 150)) * np.maximum(chest.noise(8, random), 0)
    inside = _presence(outside_mm + fat_mm + random.uniform(4, 14))
    chest.intrude(inside * soft, np.where(y < -random.uniform(-0.2, 1.2), -980, food))


def _fat_pad(chest: Chest, left: Lung, random: np.random.Generator) -> None:
    """In the angle between the heart and the diaphragm, on either side."""
    up, back, _ = left.offsets_mm
    across = chest.across_mm - random.choice((-1, 1)) * random.uniform(45, 90)
    distance = np.sqrt((up + random.uniform(30, 70)) ** 2 + (back + random.uniform(45, 75)) ** 2 + across**2)
    under_the_wall = _presence(distance - random.uniform(20, 45)) * np.minimum(2 * chest.content, 1)
    chest.intrude(under_the_wall, random.uniform(-125, -70))


def _presence(outside_mm: NDArray) -> NDArray:
    return np.clip(0.5 - outside_mm / ANATOMY_VOXEL_MM, 0, 1)

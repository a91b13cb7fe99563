"""What the anatomy network must not take for lung or disease: its neighbours, other builds, scanners and cut scans."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur
from CovidScreenLib.core.vocabulary import AIR_HU, Mask
from CovidScreenLib.networks.segmenter.spec import ANATOMY_VOXEL_MM
from CovidScreenLib.training.simulation.chests.disease import SPACING, CoarseChest, Lung, lung_on
from CovidScreenLib.training.simulation.implanting import DARK_FAT_PROBABILITY, darker_fat

ORGAN_HU = (0, 40)
"""Fat keeps its density, and from here up tissue takes on contrast or, in a fatty liver, loses it."""
STOMACH_PROBABILITY = 0.3
OBESE_PROBABILITY, FAT_HU = 0.25, (-150, -75)
LEAN_PROBABILITY = 0.2
TRUNCATED_PROBABILITY = 0.12
NOISIEST_HU = 24
"""In a voxel of the coarse grid, which a low dose with coarse pixels reaches."""
CUT_PROBABILITY = 0.12
"""For each end. Padding in a reformat cuts at any angle."""
LUNG_LEFT_IN_A_PART_SCAN = 0.2
"""At most, of the lungs' height in the crop."""
LEAST_AERATED_SHARE = 0.15
"""Of what a cut leaves of a lung. With less, no reader could tell it from the liver."""
# Far more often than in a clinic: each must be seen about as often as the non-aerated lung that it resembles.
AORTA_PROBABILITY, HERNIA_PROBABILITY, FAT_PAD_PROBABILITY = 0.35, 0.15, 0.12
AORTA_RADIUS_MM, WIDEST_ANEURYSM_MM = (11, 17), 16
"""The second adds to the radius. Beyond some 60 mm across, an aneurysm is operated on."""
BLOOD_HU = (30, 350)
"""From anaemic blood to an angiogram."""
BONE_ABOVE_HU = 170
LEFT = 1


def vary_abdomen(chest: CoarseChest, random: np.random.Generator) -> None:
    lung = chest.space > 0.5
    under_lung = np.logical_or.accumulate(lung[::-1])[::-1] & ~np.logical_or.accumulate(lung)
    if not under_lung.any():
        return
    change = np.zeros_like(chest.hu)
    if random.random() < 0.4:
        organs = np.clip((chest.flooded + 40 * chest.content - ORGAN_HU[0]) / (ORGAN_HU[1] - ORGAN_HU[0]), 0, 1)
        shift = random.uniform(-28, 10) if random.random() < 0.5 else random.uniform(10, 70)
        reach = np.clip(3 * blur(under_lung, SPACING, 10), 0, 1) if shift < 10 else 1 + 0.3 * chest.noise(60, random)
        change += shift * organs * reach * (1 - chest.content)
    if random.random() < STOMACH_PROBABILITY:
        places = np.argwhere(under_lung & (blur(chest.space, SPACING, 15) > 0.1) & (np.abs(chest.across_mm) < 95))
        if len(places):
            centre = (random.choice(places) * SPACING - (random.uniform(5, 35), 0, 0)).astype(np.float32)
            radii = (random.uniform(28, 60) * random.uniform(0.8, 1.25, 3)).astype(np.float32)
            y = (chest.positions_mm()[1] - centre[1]) / radii[1]
            wall = np.clip(1 - 6 * blur(chest.content, SPACING, 2.5), 0, 1)
            inside = np.clip(8 * (1 - chest.distance_from(centre, radii)), 0, 1) * wall * under_lung
            food = random.uniform(-40, 40) - random.choice((0, 30, 120)) * np.maximum(chest.noise(7, random), 0)
            change += inside * (np.where(y < -random.uniform(0, 1.3), -1000, food) - chest.hu - change)
    chest.hu += change
    chest.flooded += change


def vary_build(chest: CoarseChest, random: np.random.Generator) -> None:
    """Thick fat is as even and as dark as a hazy lung, and has a bright rim where it overfills the scanner."""
    in_plane = (1e3, *SPACING[1:])
    if random.random() < DARK_FAT_PROBABILITY:
        change = darker_fat(chest.flooded, random) * (1 - chest.content)
        chest.hu += change
        chest.flooded += change
    if random.random() < LEAN_PROBABILITY:
        _take_fat_away(chest, random)
    elif random.random() < OBESE_PROBABILITY:
        tissue = chest.flooded > -300
        outside = (blur(tissue, in_plane, 9) < 0.8) & (chest.content < 0.01)
        fat = np.clip(30 * (blur(tissue, in_plane, 40) - random.uniform(0.02, 0.3)), 0, 1) * outside
        density = random.uniform(*FAT_HU) + random.uniform(0, 20) * chest.noise(random.uniform(15, 70), random)
        change = fat * np.maximum(density - chest.hu, 0)
        chest.hu += change
        chest.flooded += change
    if random.random() < TRUNCATED_PROBABILITY:
        y = chest.positions_mm()[1]
        radius = np.hypot(y - y.mean(), chest.across_mm + np.float32(random.normal(0, 20)))
        beyond = np.minimum(radius - np.float32(random.uniform(165, 240)), 0)
        glare = random.uniform(0, 1) * (900 * np.exp(beyond / 6) + 200 * np.exp(beyond / 25)) * (chest.flooded > -300)
        change = np.where(beyond < 0, glare, AIR_HU - chest.hu) * (chest.content < 0.01)
        chest.hu += change
        chest.flooded += change


def _take_fat_away(chest: CoarseChest, random: np.random.Generator) -> None:
    """In wasting, oedema and ascites, no fat parts the organs, and the trunk is as even as a non-aerated lobe."""
    soft = np.clip((chest.flooded + 260) / 100, 0, 1) * np.clip((130 - chest.flooded) / 50, 0, 1)
    evenness = min(1, random.uniform(0.4, 1.3))
    change = evenness * soft * (1 - chest.content) * (random.uniform(20, 55) * (1 - chest.content) - chest.flooded)
    chest.hu += change
    chest.flooded += change


def vary_scanner(chest: CoarseChest, random: np.random.Generator) -> None:
    """Calibration varies little here, since fluid is told from non-aerated lung by its density."""
    noise = random.standard_normal(chest.hu.shape, np.float32)
    # Simulated tissue has no noise of its own, and it must be neither the smoother nor the grainier for that.
    own = random.uniform(0, 8) * chest.content
    patchy = np.exp(0.3 * chest.noise(120, random))
    hu = chest.hu + np.hypot(own, NOISIEST_HU * random.random() ** 2.5) * patchy * noise + random.normal(0, 3.5)
    if random.random() < 0.5:
        softer = blur(hu, (SPACING[0] * random.uniform(0.6, 1), *SPACING[1:]), 3)
        hu += random.uniform(-0.9, 0.9) * (softer - hu)
    chest.hu = np.clip(hu, AIR_HU, random.uniform(95, 400) if random.random() < 0.12 else None).astype(np.float32)


def cut_off(chest: CoarseChest, random: np.random.Generator) -> None:
    z, y, x = (axis - axis.mean() for axis in chest.positions_mm())
    for up, back, across in ((1, 0, 0), (-1, 0, 0), random.normal(0, 1, 3)):
        if random.random() < CUT_PROBABILITY:
            _cut(
                chest, (up * z + back * y + across * x) / np.linalg.norm((up, back, across)) > random.uniform(-40, 120)
            )


def keep_one_end(chest: CoarseChest, up: int, random: np.random.Generator) -> None:
    """A scan of the neck (`up` is 1) or the abdomen (-1), which shows only the tips of the lungs."""
    z, y, x = chest.positions_mm()
    height = -up * z + np.float32(random.normal(0, 0.1)) * y + np.float32(random.normal(0, 0.1)) * x
    if (lung := height[chest.space > 0.5]).size:
        tip, far = np.percentile(lung, (2, 100))
        _cut(chest, height > tip + random.uniform(0, LUNG_LEFT_IN_A_PART_SCAN) * (far - tip) + random.uniform(0, 50))


def _cut(chest: CoarseChest, beyond: Mask) -> None:
    chest.hu[beyond], chest.space[beyond] = AIR_HU, 0
    for half in (chest.across_mm < 0, chest.across_mm >= 0):
        lung = half & (chest.space > 0.5)
        if lung.any() and np.mean(chest.hu[lung] < -200) < LEAST_AERATED_SHARE:
            chest.weight[lung] = 0


def add_neighbours(chest: CoarseChest, random: np.random.Generator) -> None:
    if (left := lung_on(LEFT, chest)) is None:
        return
    if random.random() < AORTA_PROBABILITY:
        _tortuous_aorta(chest, left, random)
    if random.random() < HERNIA_PROBABILITY:
        _hiatus_hernia(chest, left, random)
    if random.random() < FAT_PAD_PROBABILITY:
        _fat_pad(chest, left, random)


def add_head(chest: CoarseChest, random: np.random.Generator) -> None:
    """A neck and a head above the lungs' tips. The brain in its skull is as even as a non-aerated lung in its ribs."""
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


def _tortuous_aorta(chest: CoarseChest, left: Lung, random: np.random.Generator) -> None:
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
    blood: NDArray | float = _blood_hu(chest, left) + random.normal(0, 4)
    if random.random() < 0.3:  # Thrombus lines the wall.
        blood = np.where(wall_mm + 5 * chest.noise(40, random) > -random.uniform(0, 10), 40, blood)
    plaque = random.choice((0, 0, 250)) * np.maximum(chest.noise(9, random) - 0.8, 0) * (wall_mm > -4)
    chest.intrude(_presence(wall_mm) * soft, blood + plaque)


def _blood_hu(chest: CoarseChest, left: Lung) -> float:
    """Of the heart, which has the same contrast agent."""
    up, back, _ = left.offsets_mm
    heart = chest.hu[(np.abs(up + 10) < 25) & (np.abs(back + 30) < 25) & (np.abs(chest.across_mm - 10) < 25)]
    return float(np.clip(np.percentile(heart, 65) if heart.size else 0, *BLOOD_HU))


def _hiatus_hernia(chest: CoarseChest, left: Lung, random: np.random.Generator) -> None:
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


def _fat_pad(chest: CoarseChest, left: Lung, random: np.random.Generator) -> None:
    """In the angle between the heart and the diaphragm, on either side."""
    up, back, _ = left.offsets_mm
    across = chest.across_mm - random.choice((-1, 1)) * random.uniform(45, 90)
    distance = np.sqrt((up + random.uniform(30, 70)) ** 2 + (back + random.uniform(45, 75)) ** 2 + across**2)
    under_the_wall = _presence(distance - random.uniform(20, 45)) * np.minimum(2 * chest.content, 1)
    chest.intrude(under_the_wall, random.uniform(-125, -70))


def _presence(outside_mm: NDArray) -> NDArray:
    return np.clip(0.5 - outside_mm / ANATOMY_VOXEL_MM, 0, 1)

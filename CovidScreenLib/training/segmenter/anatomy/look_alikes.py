"""What the anatomy network must not take for disease: other bodies, other scanners and cut-off scans."""

import numpy as np

from CovidScreenLib.core.resampling import blur
from CovidScreenLib.core.vocabulary import AIR_HU, Mask
from CovidScreenLib.training.segmenter.anatomy.disease import SPACING, Chest
from CovidScreenLib.training.simulation import DARK_FAT_CHANCE, darker_fat

ORGAN_HU = (0, 40)
"""Fat keeps its density, and from here up tissue takes on contrast or, in a fatty liver, loses it."""
STOMACH_CHANCE = 0.3
OBESE_CHANCE, FAT_HU = 0.25, (-150, -75)
LEAN_CHANCE = 0.2
TRUNCATED_CHANCE = 0.12
NOISIEST_HU = 24
"""In a voxel of the coarse grid, which a low dose with coarse pixels reaches."""
CUT_CHANCE = 0.12
"""For each end. Padding in a reformat cuts at any angle."""
LUNG_LEFT_IN_A_PART_SCAN = 0.2
"""At most, of the lungs' height in the crop."""
LEAST_AERATED_SHARE = 0.15
"""Of what a cut leaves of a lung. With less, no reader could tell it from the liver."""


def vary_abdomen(chest: Chest, random: np.random.Generator) -> None:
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
    if random.random() < STOMACH_CHANCE:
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


def vary_build(chest: Chest, random: np.random.Generator) -> None:
    """Thick fat is as even and as dark as a hazy lung, and has a bright rim where it overfills the scanner."""
    in_plane = (1e3, *SPACING[1:])
    if random.random() < DARK_FAT_CHANCE:
        change = darker_fat(chest.flooded, random) * (1 - chest.content)
        chest.hu += change
        chest.flooded += change
    if random.random() < LEAN_CHANCE:
        _take_fat_away(chest, random)
    elif random.random() < OBESE_CHANCE:
        tissue = chest.flooded > -300
        outside = (blur(tissue, in_plane, 9) < 0.8) & (chest.content < 0.01)
        fat = np.clip(30 * (blur(tissue, in_plane, 40) - random.uniform(0.02, 0.3)), 0, 1) * outside
        density = random.uniform(*FAT_HU) + random.uniform(0, 20) * chest.noise(random.uniform(15, 70), random)
        change = fat * np.maximum(density - chest.hu, 0)
        chest.hu += change
        chest.flooded += change
    if random.random() < TRUNCATED_CHANCE:
        y = chest.positions_mm()[1]
        radius = np.hypot(y - y.mean(), chest.across_mm + np.float32(random.normal(0, 20)))
        beyond = np.minimum(radius - np.float32(random.uniform(165, 240)), 0)
        glare = random.uniform(0, 1) * (900 * np.exp(beyond / 6) + 200 * np.exp(beyond / 25)) * (chest.flooded > -300)
        change = np.where(beyond < 0, glare, AIR_HU - chest.hu) * (chest.content < 0.01)
        chest.hu += change
        chest.flooded += change


def _take_fat_away(chest: Chest, random: np.random.Generator) -> None:
    """In wasting, oedema and ascites, no fat parts the organs, and the trunk is as even as an airless lobe."""
    soft = np.clip((chest.flooded + 260) / 100, 0, 1) * np.clip((130 - chest.flooded) / 50, 0, 1)
    evenness = min(1, random.uniform(0.4, 1.3))
    change = evenness * soft * (1 - chest.content) * (random.uniform(20, 55) * (1 - chest.content) - chest.flooded)
    chest.hu += change
    chest.flooded += change


def vary_scanner(chest: Chest, random: np.random.Generator) -> None:
    """Calibration varies little here, since fluid is told from airless lung by its density."""
    noise = random.standard_normal(chest.hu.shape, np.float32)
    # Simulated tissue has no noise of its own, and it must be neither the smoother nor the grainier for that.
    own = random.uniform(0, 8) * chest.content
    patchy = np.exp(0.3 * chest.noise(120, random))
    hu = chest.hu + np.hypot(own, NOISIEST_HU * random.random() ** 2.5) * patchy * noise + random.normal(0, 3.5)
    if random.random() < 0.5:
        softer = blur(hu, (SPACING[0] * random.uniform(0.6, 1), *SPACING[1:]), 3)
        hu += random.uniform(-0.9, 0.9) * (softer - hu)
    chest.hu = np.clip(hu, AIR_HU, random.uniform(95, 400) if random.random() < 0.12 else None).astype(np.float32)


def cut_off(chest: Chest, random: np.random.Generator) -> None:
    z, y, x = (axis - axis.mean() for axis in chest.positions_mm())
    for up, back, across in ((1, 0, 0), (-1, 0, 0), random.normal(0, 1, 3)):
        if random.random() < CUT_CHANCE:
            _cut(
                chest, (up * z + back * y + across * x) / np.linalg.norm((up, back, across)) > random.uniform(-40, 120)
            )


def keep_one_end(chest: Chest, up: int, random: np.random.Generator) -> None:
    """A scan of the neck (`up` is 1) or the abdomen (-1), which shows only the tips of the lungs."""
    z, y, x = chest.positions_mm()
    height = -up * z + np.float32(random.normal(0, 0.1)) * y + np.float32(random.normal(0, 0.1)) * x
    if (lung := height[chest.space > 0.5]).size:
        tip, far = np.percentile(lung, (2, 100))
        _cut(chest, height > tip + random.uniform(0, LUNG_LEFT_IN_A_PART_SCAN) * (far - tip) + random.uniform(0, 50))


def _cut(chest: Chest, beyond: Mask) -> None:
    chest.hu[beyond], chest.space[beyond] = AIR_HU, 0
    for half in (chest.across_mm < 0, chest.across_mm >= 0):
        lung = half & (chest.space > 0.5)
        if lung.any() and np.mean(chest.hu[lung] < -200) < LEAST_AERATED_SHARE:
            chest.weight[lung] = 0

"""What is not lung disease but looks like it, simulated in a patch."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import blur, blur_within, smooth_noise
from CovidScreenLib.training.data.stacks import Layer
from CovidScreenLib.training.simulation.implanting import FLUID_HU, air_specks, fill_air
from CovidScreenLib.training.simulation.patches.cutting import Patch

EFFUSION_HU = (0, 25)
GAS_HU = -1000
SOFT_TISSUE_HU = 220
DENSEST_EXPIRATION_HU = (-670, -400)
"""At the front and at the back of the lungs, as in our shallowest real breaths."""
MOST_UNEVEN_HU = 60
"""From the darkest to the densest: short of the faintest lesion."""
LARGEST_SHALLOW_INFLATION_CM2 = 200


def low_inspiration(patch: Patch, random: np.random.Generator) -> None:
    """Smaller and denser lungs: more so towards the back, behind a fissure, and in a mosaic where air is trapped."""
    lung = patch.lung > 0.5
    tissue = max(1000 + float(np.percentile(patch.hu[lung], 40)), 80)
    # Where the lungs' size is not known, a reader would call the deepest of these haze.
    depth = random.random() ** 0.7 if patch.inflation_cm2 else 0.45 * random.random()
    front, back = (depth * max(0, 1000 + densest - tissue) for densest in DENSEST_EXPIRATION_HU)
    front *= random.uniform(0.1, 1)
    back = front + (back - front) * min(1, random.uniform(0.1, 2))
    gravity = patch.posteriority ** random.uniform(1, 3.5)
    if random.random() < 0.5:
        fissure = (
            patch.posteriority + 0.08 * smooth_noise(lung.shape, patch.spacing, 70, random) - random.uniform(0.35, 0.7)
        )
        gravity = gravity + random.uniform(0.1, 0.5) * (np.clip(40 * fissure, 0, 1) - gravity)
    mosaic = 0.2 * random.random() * smooth_noise(lung.shape, patch.spacing, random.uniform(10, 30), random)
    rise = (front + (back - front) * gravity) * (1 + mosaic) + random.uniform(0, 70) * patch.posteriority**5
    # The vessels crowd and fill, so they stand out no less than before.
    vessels = np.clip(patch.hu + 1000 - tissue, 0, 300) * lung * random.uniform(0, 1.2) * rise / 400
    patch.hu = fill_air(patch.hu, lung, patch.spacing, (rise + vessels) / (1035 - tissue))
    if patch.inflation_cm2:
        kept = tissue / (tissue + front + (back - front) / 3)
        smaller = patch.inflation_cm2 * kept ** random.uniform(0.45, 1)
        patch.inflation_cm2 = min(smaller, LARGEST_SHALLOW_INFLATION_CM2) if depth > 0.5 else smaller


def uneven_lung(patch: Patch, random: np.random.Generator) -> None:
    """Perfusion, trapped air and the scanner's shading make healthy lung differ from place to place."""
    field = smooth_noise(patch.hu.shape, patch.spacing, random.uniform(10, 40), random)
    rise = random.uniform(0, MOST_UNEVEN_HU) * np.tanh(random.uniform(0.5, 2) * field) / 2
    patch.hu += rise * patch.lung * (patch.hu < -600)


def breathing_motion(patch: Patch, random: np.random.Generator) -> None:
    """Vessels doubled."""
    inner = blur(patch.lung, patch.spacing, 3) ** 4 * patch.posteriority
    patch.hu += 0.55 * inner * (np.roll(patch.hu, tuple(random.integers(-3, 4, 2)), (1, 2)) - patch.hu)


def effusion(patch: Patch, random: np.random.Generator) -> None:
    """From a thin sickle up. It presses the air out of the lung that lies on it, which is no pneumonia."""
    lung = patch.lung > 0.5
    fluid = _crescent(patch, patch.posteriority, random)
    if random.random() < 0.5:
        pressed = 2 * blur(fluid * lung, patch.spacing, random.uniform(3, 11))
        uneven = 1 + 0.3 * smooth_noise(lung.shape, patch.spacing, random.uniform(8, 30), random)
        patch.hu = fill_air(patch.hu, lung, patch.spacing, random.uniform(0.3, 1.5) * pressed * uneven)
    patch.hu = fill_air(patch.hu, lung, patch.spacing, fluid)
    grain = random.uniform(3, 15) * random.standard_normal(lung.shape, np.float32)
    patch.hu += fluid * lung * (random.uniform(*EFFUSION_HU) - np.maximum(patch.hu, FLUID_HU) + grain)
    _take_from_lung(patch, fluid, Layer.EFFUSION)


def pneumothorax(patch: Patch, random: np.random.Generator) -> None:
    gas = _crescent(patch, 1 - patch.posteriority, random)
    _empty(patch, gas, random)
    _take_from_lung(patch, gas, Layer.PLEURAL_AIR)


def bulla(patch: Patch, random: np.random.Generator) -> NDArray:
    """As empty as a pneumothorax, but round. It is lung. Returns where it lies."""
    lung = patch.lung > 0.5
    row, column = 2 * random.choice(np.argwhere(lung[len(lung) // 2, ::2, ::2]))
    y, x = np.ogrid[-row : lung.shape[1] - row, -column : lung.shape[2] - column]
    radii = random.uniform(8, 60) * random.lognormal(0, 0.15, 2) / patch.spacing[1:]
    outline = np.hypot(y / radii[0], x / radii[1]) + 0.08 * smooth_noise(lung.shape, patch.spacing, 30, random)
    gas = blur_within(lung & (outline < 1), lung, patch.spacing, 0.9)
    _empty(patch, gas, random)
    for layer in (Layer.OPACITY, Layer.NODULE):
        patch.targets[layer] *= 1 - patch.here(gas)
    return gas


def _empty(patch: Patch, gas: NDArray, random: np.random.Generator) -> None:
    """No vessels, and a thin line of pleura or of wall towards the lung."""
    line = 4 * gas * (1 - gas) * random.uniform(0, 300)
    empty = GAS_HU + random.uniform(0, 12) + random.uniform(3, 14) * random.standard_normal(gas.shape, np.float32)
    weight = gas * np.clip(2 * blur(patch.lung > 0.5, patch.spacing, 0.8) - 0.8, 0, 1)
    patch.hu += weight * (empty - patch.hu) + line * patch.lung


def full_stomach(patch: Patch, random: np.random.Generator) -> None:
    """Food or faeces under the diaphragm: soft tissue with bubbles, which looks like consolidation."""
    hu, spacing = patch.hu, patch.spacing
    away_from_lung = blur(patch.lung, spacing, random.uniform(1.2, 3)) < 0.04
    tissue = (np.abs(hu) < SOFT_TISSUE_HU) & away_from_lung & (patch.targets[Layer.LUNG_WEIGHT] > 0)
    depth = blur(tissue[:1], spacing, 12)[0] * (patch.posteriority < 1) * (np.abs(patch.across_mm) < 110)
    centre = random.choice(np.argwhere(depth >= 0.9 * depth.max()))
    y, x = (np.ogrid[: len(depth), : depth.shape[1]][axis] - centre[axis] for axis in range(2))
    radii = random.uniform(18, 60) * random.uniform(0.7, 1.3, 2) / spacing[1:]
    outline = np.hypot(y / radii[0], x / radii[1]) + 0.12 * smooth_noise(hu.shape, spacing, 30, random)
    grain = 90 * smooth_noise(hu.shape, spacing, random.uniform(1.8, 4.5), random)
    food = (
        random.uniform(-60, 50)
        + random.uniform(0.1, 0.5) * grain
        + air_specks(grain, random) * random.uniform(0.3, 1.5)
    )
    content = np.where(y < -radii[0] * random.uniform(0.4, 1.6), GAS_HU, np.maximum(food, GAS_HU))
    patch.hu += blur(tissue & (outline < 1), spacing, 1) * (content - hu)


def _take_from_lung(patch: Patch, taken: NDArray, layer: Layer) -> None:
    gained, here = patch.here(taken * patch.lung), patch.here(taken)
    patch.lung *= 1 - taken
    for lost in (Layer.LUNG, Layer.OPACITY, Layer.NODULE):
        patch.targets[lost] *= 1 - here
    patch.targets[layer] = np.minimum(patch.targets[layer] + gained, 1)
    for weight in (Layer.LUNG_WEIGHT, Layer.EFFUSION_WEIGHT):
        patch.targets[weight] = np.maximum(patch.targets[weight], here)


def _crescent(patch: Patch, lowness: NDArray, random: np.random.Generator) -> NDArray:
    """The share of each voxel that something takes from the lowest part of one lung or both, climbing the walls."""
    lung = patch.lung > 0.5
    side = random.integers(-1, 2) * patch.across_mm >= 0
    level = lowness + random.uniform(0, 0.8) * (1 - blur(lung, patch.spacing, 14))
    chosen = lung & side & (level > np.percentile(level[lung], 98 - 48 * random.random() ** 1.5))
    return blur_within(chosen, lung, patch.spacing, 0.9)

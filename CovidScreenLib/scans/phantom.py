"""A generated chest CT with opacities of a known extent, for the demo, tests and documentation."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.core.resampling import smooth_noise
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield, Labels, Opacity, Side, Spacing
from CovidScreenLib.scans.phantom_anatomy import FIELD_OF_VIEW_MM, LUNG_HU, Anatomy, build_anatomy
from CovidScreenLib.scans.scan import Grid, Scan, Source

GROUND_GLASS_HU = -520
CONSOLIDATION_HU = -130
NOISE_HU = 14
BLUR_MM = 0.7


@dataclass(frozen=True, eq=False)
class Phantom:
    """Arrays are `[z, y, x]` in LPS. `lungs` and `opacities` are the true masks."""

    hu: Hounsfield
    lungs: Labels
    opacities: Labels
    spacing: Spacing

    @property
    def grid(self) -> Grid:
        size, spacing = self.hu.shape[::-1], self.spacing[::-1]
        origin = tuple(-(count - 1) * step / 2 for count, step in zip(size, spacing, strict=True))
        return Grid(size, spacing, origin, tuple(np.eye(3).ravel().tolist()))

    @property
    def image(self) -> sitk.Image:
        return self.grid.image(self.hu)

    @property
    def scan(self) -> Scan:
        return Scan(self.hu, self.grid, self.grid, Source("generated chest phantom"))


def make_phantom(
    right_percent: float = 12.0,
    left_percent: float = 0.0,
    consolidation_share: float = 0.25,
    diffuse: bool = False,
    spacing: Spacing = (5.0, 2.0, 2.0),
    seed: int = 0,
) -> Phantom:
    """Opacities fill the given percent of each lung: in patches at the back and the pleura, or all over if diffuse."""
    random = np.random.default_rng(seed)
    shape = [round(extent / step) for extent, step in zip(FIELD_OF_VIEW_MM, spacing, strict=True)]
    anatomy = build_anatomy(shape, spacing, random)
    likelihood = _likelihood_of_disease(anatomy, spacing, diffuse, random)

    opacities = np.zeros(shape, np.uint8)
    for side, percent in ((Side.RIGHT, right_percent), (Side.LEFT, left_percent)):
        voxels = np.flatnonzero(anatomy.lungs == side)
        diseased = voxels[np.argsort(-likelihood.flat[voxels])][: round(len(voxels) * percent / 100)]
        opacities.flat[diseased] = Opacity.GROUND_GLASS
        opacities.flat[diseased[: round(len(diseased) * consolidation_share)]] = Opacity.CONSOLIDATION

    mottle = smooth_noise(opacities.shape, spacing, 4, random)
    parenchyma = np.choose(
        opacities, [LUNG_HU + 10 * mottle, GROUND_GLASS_HU + 35 * mottle, CONSOLIDATION_HU + 60 * mottle]
    )
    hu = np.where(anatomy.lungs > 0, parenchyma + anatomy.vessels * (40 - parenchyma), anatomy.hu)
    hu = ndimage.gaussian_filter(hu, np.divide(BLUR_MM, spacing)) + random.normal(0, NOISE_HU, shape)
    return Phantom(np.maximum(hu, AIR_HU).round().astype(np.int16), anatomy.lungs, opacities, spacing)


def _likelihood_of_disease(anatomy: Anatomy, spacing: Spacing, diffuse: bool, random: np.random.Generator) -> NDArray:
    patches = smooth_noise(anatomy.lungs.shape, spacing, 30, random)
    return patches if diffuse else patches + 1.6 * anatomy.peripheral_and_posterior

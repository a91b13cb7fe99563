"""A generated chest CT with opacities of a known extent, for the demo, tests and documentation.

Positions are (z, y, x) in millimetres from the centre of the scan.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from CovidScreenLib.core.resampling import smooth_noise
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield, Labels, Opacity, Side, Spacing
from CovidScreenLib.scans.scan import Grid, Scan, Source

FIELD_OF_VIEW_MM = (300, 288, 368)
LUNG_HU, GAS_HU, FAT_HU, TISSUE_HU, MARROW_HU, BONE_HU = -850, -1000, -100, 45, 220, 650
VESSEL_GENERATIONS = 7
AIRWAYS = (  # start, end, radius
    ((160, -12, 0), (50, 2, 0), 8.5),
    ((50, 2, 0), (22, 6, -32), 6.5),
    ((50, 2, 0), (16, 8, 38), 5.5),
)

Tube = tuple[ArrayLike, ArrayLike, float]


@dataclass(frozen=True, eq=False)
class PhantomAnatomy:
    hu: NDArray
    lungs: Labels
    vessels: NDArray
    """The share of each voxel that is vessel."""
    peripheral_and_posterior: NDArray
    """Highest, near 2, on the pleura at the back."""


def build_anatomy(shape: list[int], spacing: Spacing, random: np.random.Generator) -> PhantomAnatomy:
    axes = [((np.arange(n) - (n - 1) / 2) * step).astype(np.float32) for n, step in zip(shape, spacing, strict=True)]
    z, y, x = np.ix_(*axes)

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> NDArray:
        return np.less_equal(sum(((axis - c) / r) ** 2 for axis, c, r in zip((z, y, x), centre, radii, strict=True)), 1)

    def column(centre: tuple[float, float], radii: tuple[float, float]) -> NDArray:
        return ellipsoid((0, *centre), (np.inf, *radii))

    trunk = np.broadcast_to((np.abs(x / 166) ** 2.5 + np.abs(y / 116) ** 2.5) ** 0.4, shape)
    taper = np.sqrt(np.clip(1 - np.clip((z + 30) / 165, 0, None) ** 3, 1e-3, None))
    cage = (np.abs(x / (132 * taper)) ** 2.4 + np.abs((y - 4) / (88 * taper)) ** 2.4) ** (1 / 2.4)
    heart = ellipsoid((-50, -30, 18), (68, 46, 58)) | (column((-30, 18), (46, 58)) & (z < -50))
    spine, aorta = column((62, 0), (19, 20)), column((34, 20), (12, 12)) & (z < 70)
    mediastinum = (np.abs(x) < 5 + 21 * np.exp(-(((y - 8) / 46) ** 2))) | column((70, 0), (34, 29))
    diaphragm = np.where(x < 0, -72, -84) - ((np.abs(x) - 58) / 11) ** 2 - ((y + 12) / 13) ** 2
    airways = _tubes(AIRWAYS, axes, spacing) > 0.5
    airway_walls = _tubes([(start, end, radius + 3) for start, end, radius in AIRWAYS], axes, spacing) > 0.5
    pleural_space = (cage < 1) & (z > diaphragm) & (z < 132) & ~(heart | aorta | mediastinum | airway_walls)

    hu = np.full(shape, GAS_HU, np.float32)
    ribs = (np.abs(cage - 1.075) * taper < 0.035) & ((z - 0.35 * y) % 27 < 13) & (np.abs(x) > 24) & (z < 128)
    for part, value in (
        (np.broadcast_to((np.abs(y - 134 + (x / 55) ** 2) < 2.5) & (np.abs(x) < 170), shape), 150),
        (trunk < 1, FAT_HU),
        (trunk < 0.93, TISSUE_HU),
        ((cage < 1) & mediastinum & (z > diaphragm) & (y < 40), FAT_HU / 2),
        (heart | aorta | airway_walls | (column((-32, -4), (15, 15)) & (z < 70)), TISSUE_HU),
        (ribs & (y > -72), BONE_HU),
        (spine | column((88, 0), (14, 16)) | column((100, 0), (9, 4)), BONE_HU),
        (column((62, 0), (16, 17)) | (column((-93, 0), (6, 16)) & (z > -50) & (z < 95)), MARROW_HU),
        (column((88, 0), (8, 9)), TISSUE_HU),
        (airways | ellipsoid((-128, -25, 62), (15, 18, 24)), GAS_HU),
    ):
        hu[part] = value

    lungs = (pleural_space * np.where(x < 0, Side.RIGHT, Side.LEFT)).astype(np.uint8)
    vessels = _tubes(list(_vessel_trees(random)), axes, spacing)
    return PhantomAnatomy(hu, lungs, vessels, np.minimum(cage, 1) ** 2 + y / 110)


def _vessel_trees(random: np.random.Generator) -> Iterator[Tube]:
    def branch(start: NDArray, heading: NDArray, generation: int) -> Iterator[Tube]:
        heading = heading / np.linalg.norm(heading)
        end = start + heading * 30 * 0.84**generation
        yield start, end, 3.4 * 0.77**generation
        if generation + 1 < VESSEL_GENERATIONS:
            turn = np.cross(heading, random.standard_normal(3))
            for sign in (-0.55, 0.55):
                yield from branch(end, heading + sign * turn / np.linalg.norm(turn), generation + 1)

    for side in (-1, 1):
        for rise, back, out in ((1, 0, 0.5), (0.2, -1, 0.7), (0.2, 1, 0.8), (0, 0, 1), (-1, 0.6, 0.6), (-1, -0.2, 0.9)):
            yield from branch(np.array([8.0, 8, 32 * side]), np.array([rise, back, out * side]), 0)


def _tubes(tubes: list[Tube] | tuple[Tube, ...], axes: list[NDArray], spacing: Spacing) -> NDArray:
    """The share of each voxel that the tubes fill."""
    filled = np.zeros([len(axis) for axis in axes], np.float32)
    edge = spacing[2]
    for first, last, radius in tubes:
        start, end = np.asarray(first, float), np.asarray(last, float)
        low, high = np.minimum(start, end) - radius - edge, np.maximum(start, end) + radius + edge
        box = tuple(slice(*np.searchsorted(axis, (a, b))) for axis, a, b in zip(axes, low, high, strict=True))
        offsets = np.ix_(*(axis[part] - origin for axis, part, origin in zip(axes, box, start, strict=True)))
        course = end - start
        along = np.clip(sum(o * c for o, c in zip(offsets, course, strict=True)) / (course @ course), 0, 1)
        distance = np.sqrt(sum((o - along * c) ** 2 for o, c in zip(offsets, course, strict=True)))
        filled[box] = np.maximum(filled[box], np.clip((radius - distance) / edge + 0.5, 0, min(1, 2 * radius / edge)))
    return filled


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


def _likelihood_of_disease(
    anatomy: PhantomAnatomy, spacing: Spacing, diffuse: bool, random: np.random.Generator
) -> NDArray:
    patches = smooth_noise(anatomy.lungs.shape, spacing, 30, random)
    return patches if diffuse else patches + 1.6 * anatomy.peripheral_and_posterior

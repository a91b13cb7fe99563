"""A clear chest made hard, for evaluation: on the working grid, and by other code than the training's simulators."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.core.fingerprints import digest
from CovidScreenLib.core.resampling import blur, blur_within, smooth_noise
from CovidScreenLib.core.vocabulary import AIR_HU, Labels, Mask, Opacity, Side, Spacing
from CovidScreenLib.scans.scan import Grid, Scan
from CovidScreenLib.scans.working_grid import SHORTEST_VOLUME_MM
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.body import side_map
from CovidScreenLib.segmentation.protocol import Chest
from CovidScreenLib.training.data.cases import Perturbation, Subject
from CovidScreenLib.training.data.targets import model_labelled_lungs

NON_AERATED = (
    ("lower lobes", (-0.6, 0.8), (Side.RIGHT, Side.LEFT), 35, 15),
    ("right lower lobe", (-0.7, 0.7), (Side.RIGHT,), 40, 15),
    ("left lower lobe, noisy", (-0.5, 0.85), (Side.LEFT,), 30, 50),
    ("right base, enhanced", (-0.9, 0.4), (Side.RIGHT,), 85, 20),
    ("left upper lobe", (0.6, -0.8), (Side.LEFT,), 40, 15),
)
"""The name, the direction (up, back) in which it lies, the sides, and its HU and noise."""
NON_AERATED_PERCENT = (15, 50)
HAZE_HU = (200, 320)
EFFUSIONS = (("at the back", Side.RIGHT), ("beneath the lung", Side.LEFT))
EFFUSION_PERCENT, EFFUSION_HU = (10, 35), (3, 20)
PLEURAL_AIR_PERCENT, BULLA_RADIUS_MM, FREE_AIR_HU = (8, 35), (30, 50), -995
MILD_PATCHES = [(28.0, 200.0), (22.0, 250.0), (18.0, 300.0)]
"""Diameters and contrasts: about 0.5% of the lungs, like the slightest of MosMed's studies."""
LOW_INSPIRATION_HU, LOW_INSPIRATION_HEIGHT = 90, 0.75
THICKNESSES_MM = (1.25, 5, 8)
SPARSE_MM, COARSE_SHAPE, COARSE_HU = 8, (64, 128, 128), (-1000, 400)
"""As the MosMed studies that we validate on were reduced."""
MOST_RIM_HU = -150


@dataclass(frozen=True, eq=False)
class ClearChest:
    """A clear chest on the working grid, with model-labelled lungs."""

    subject: Subject
    hu: NDArray
    lungs: Labels
    spacing: Spacing

    @classmethod
    def of(cls, subject: Subject) -> "ClearChest":
        chest = Chest(subject.scan)
        volume = chest.volume
        lung = model_labelled_lungs(volume, chest.body)[0] > 0.5
        return cls(subject, volume.hu, side_map(volume.hu, lung, chest.body) * lung, volume.spacing)

    @property
    def is_whole(self) -> bool:
        return check_coverage(self.hu, self.lungs, self.spacing).not_graded_because is None

    def random(self) -> np.random.Generator:
        return np.random.default_rng(int(digest(self.subject.case.name), 16))

    def positions_mm(self) -> tuple[NDArray, ...]:
        return np.ix_(*(np.arange(n, dtype=np.float32) * mm for n, mm in zip(self.hu.shape, self.spacing, strict=True)))

    def hazier(self, rise_hu: NDArray | float) -> NDArray:
        """Vessels, which hold no air, stay as they are."""
        within = blur(self.lungs > 0, self.spacing, 1)
        healthy_hu = float(np.median(self.hu[self.lungs > 0]))
        return self.hu + rise_hu * np.minimum(2 * within, 1) * np.clip(self.hu / healthy_hu, 0, 1)

    def filled(self, part: Mask, hu: float, noise: float, random: np.random.Generator) -> NDArray:
        rim = ndimage.maximum_filter(part, (3, 5, 5)) & (self.lungs == 0) & (self.hu < MOST_RIM_HU)
        changed, where = self.hu.copy(), part | rim
        changed[where] = random.normal(hu, noise, np.count_nonzero(where))
        return changed

    def highest(self, level: NDArray, side: Side, percent: float) -> Mask:
        own, level = self.lungs == side, np.broadcast_to(level, self.hu.shape)
        return own & (level >= np.percentile(level[own], 100 - percent))


def hard_cases(subject: Subject) -> Iterator[Subject]:
    """All but `coarsened`. A chest that has no pneumonia, but is not clear either, gets only mild disease."""
    host = ClearChest.of(subject)
    if not host.is_whole:
        return
    if subject.case.healthy:
        yield from _in_a_clear_chest(host)
        yield from _with_free_air(host)
    scan, balls = with_round_lesions(host, MILD_PATCHES, host.random())
    opacities = np.any(balls, 0).astype(np.uint8)
    yield replace(subject, scan=scan, lungs=host.lungs, opacities=opacities, perturbation=Perturbation.MILD)


def _with_free_air(host: ClearChest) -> Iterator[Subject]:
    random, nothing = host.random(), np.zeros(host.hu.shape, np.uint8)
    side, axes = Side(random.choice(list(Side))), host.positions_mm()
    own = host.lungs == side
    to_the_wall_mm = blur(np.cumsum(own, 1) * host.spacing[1], host.spacing, 2)
    pneumothorax = host.highest(
        0.1 * axes[0] - 0.3 * axes[1] - to_the_wall_mm, side, random.uniform(*PLEURAL_AIR_PERCENT)
    )
    voxels = np.argwhere(own)
    centre = voxels[voxels[:, 0] > np.median(voxels[:, 0])].mean(0) * host.spacing
    squares = sum((axis - at) ** 2 for axis, at in zip(axes, centre, strict=True))
    bulla = own & (squares < random.uniform(*BULLA_RADIUS_MM) ** 2)
    for perturbation, air in ((Perturbation.PLEURAL_AIR, pneumothorax), (Perturbation.BULLA, bulla)):
        hu = np.where(morphology.dilate(air, 1) & own, np.maximum(host.hu, -650), host.hu)
        hu[air] = random.normal(FREE_AIR_HU, 10, np.count_nonzero(air))
        lungs = host.lungs if air is bulla else host.lungs * ~air
        made = replace(host.subject, scan=scan_of(hu, host.spacing), lungs=lungs, opacities=nothing)
        yield replace(made, perturbation=perturbation, air_ml=air.sum() * np.prod(host.spacing) / 1000)


def _in_a_clear_chest(host: ClearChest) -> Iterator[Subject]:
    subject = host.subject
    random, nothing = host.random(), np.zeros(host.hu.shape, np.uint8)
    z, y, _ = host.positions_mm()

    def case(perturbation: Perturbation, variant: str, hu: NDArray, opacities: Labels) -> Subject:
        scan = scan_of(hu, host.spacing)
        return replace(
            subject, scan=scan, lungs=host.lungs, opacities=opacities, perturbation=perturbation, variant=variant
        )

    for name, (up, back), sides, hu, noise in NON_AERATED:
        percent = random.uniform(*NON_AERATED_PERCENT)
        part = np.any([host.highest(up * z + back * y, side, percent) for side in sides], 0)
        yield case(
            Perturbation.NON_AERATED, name, host.filled(part, hu, noise, random), part * np.uint8(Opacity.CONSOLIDATION)
        )
    for rise in HAZE_HU:
        yield case(Perturbation.HAZE, f"+{rise} HU", host.hazier(rise), np.minimum(host.lungs, 1))
    above_diaphragm = blur_within(np.cumsum(host.lungs > 0, 0) * host.spacing[0], host.lungs > 0, host.spacing, 5)
    for (name, side), level in zip(EFFUSIONS, (y, 0.3 * y - 0.5 * z - above_diaphragm), strict=True):
        part = host.highest(level, side, random.uniform(*EFFUSION_PERCENT))
        fluid = case(Perturbation.EFFUSION, name, host.filled(part, random.uniform(*EFFUSION_HU), 15, random), nothing)
        yield replace(fluid, lungs=host.lungs * ~part, effusion_ml=part.sum() * np.prod(host.spacing) / 1000)
    patches = np.clip(3 * (smooth_noise(host.hu.shape, host.spacing, 30, random) - 1), 0, 1)
    for state, whole in (("clear", host.hu), ("with patches", host.hazier(300 * patches))):
        for thickness in THICKNESSES_MM:
            scan = scan_of(_resliced(whole, host.spacing[0], thickness), (thickness, *host.spacing[1:]))
            variant = f"{state}, {thickness:g} mm"
            yield replace(
                subject, scan=scan, lungs=None, opacities=None, perturbation=Perturbation.THICKNESS, variant=variant
            )
    yield _non_aerated_in_a_poor_scan(host, random)


def _non_aerated_in_a_poor_scan(host: ClearChest, random: np.random.Generator) -> Subject:
    """A lower lobe, in low inspiration and with coarse pixels."""
    z, y, _ = host.positions_mm()
    part = host.highest(0.75 * y - 0.65 * z, Side(random.choice(list(Side))), random.uniform(28, 45))
    hu = replace(host, hu=host.hazier(LOW_INSPIRATION_HU)).filled(part, 40, 20, random)[:, ::2, ::2]
    scan = scan_of(hu, (LOW_INSPIRATION_HEIGHT * host.spacing[0], 2 * host.spacing[1], 2 * host.spacing[2]))
    lungs, opacities = host.lungs[:, ::2, ::2], part[:, ::2, ::2] * np.uint8(Opacity.CONSOLIDATION)
    made = replace(host.subject, scan=scan, lungs=lungs, opacities=opacities)
    return replace(made, perturbation=Perturbation.NON_AERATED, variant="lower lobe, low inspiration, coarse")


def can_be_coarsened(subject: Subject) -> bool:
    scan = subject.scan
    is_volume = not subject.single_slice and len(scan.hu) * scan.spacing[0] > SHORTEST_VOLUME_MM
    return is_volume and scan.hu.shape[1] > COARSE_SHAPE[1]


def coarsened(subject: Subject) -> Subject:
    """A slice every 8 mm, then a linear zoom with no smoothing."""
    scan = subject.scan
    step = max(1, round(SPARSE_MM / scan.spacing[0]))
    shape = np.array(scan.hu[::step].shape)
    z, y, x = np.multiply(scan.spacing, (step, 1, 1)) * (shape - 1) / np.subtract(COARSE_SHAPE, 1)

    def zoomed(array: NDArray) -> NDArray:
        return ndimage.zoom(array[::step], COARSE_SHAPE / shape, np.float32, order=1)

    opacities = (
        None if subject.opacities is None else (zoomed((subject.opacities > 0).view(np.uint8)) > 0.5).view(np.uint8)
    )
    scan = scan_of(zoomed(scan.hu).clip(*COARSE_HU), (z, y, x))
    return replace(subject, scan=scan, lungs=None, opacities=opacities, perturbation=Perturbation.COARSENED)


def with_round_lesions(
    host: ClearChest, kinds: list[tuple[float, float]], random: np.random.Generator
) -> tuple[Scan, list[Mask]]:
    """A ball of ground glass for each (diameter, contrast), apart from the others and mostly inside the lung."""
    lung = host.lungs > 0
    free = morphology.erode(lung, 3) & (blur(host.hu, host.spacing, 4) < np.median(host.hu[lung]) + 100)
    axes = host.positions_mm()
    rise, balls = np.zeros(lung.shape, np.float32), []
    for diameter, contrast in kinds:
        centre = np.multiply(np.unravel_index(random.choice(np.flatnonzero(free)), lung.shape), host.spacing)
        distance = np.sqrt(sum((axis - np.float32(at)) ** 2 for axis, at in zip(axes, centre, strict=True)))
        rise += contrast * np.clip(0.5 + (diameter / 2 - distance) / 3, 0, 1)
        balls.append(lung & (distance < diameter / 2))
        free &= distance > diameter / 2 + 25
    return scan_of(host.hazier(rise), host.spacing), balls


def scan_of(hu: NDArray, spacing: Spacing) -> Scan:
    grid = Grid.from_arrays(hu.shape[::-1], spacing[::-1], np.zeros(3), np.eye(3))
    return Scan(np.maximum(hu, AIR_HU).round().astype(np.int16), grid, grid)


def _resliced(hu: NDArray, slice_mm: float, thickness_mm: float) -> NDArray:
    """Each new slice is the mean of what it spans, and at least of one old slice's thickness."""
    centres = (np.arange(int(len(hu) * slice_mm / thickness_mm)) + 0.5) * thickness_mm / slice_mm - 0.5
    width = max(1, thickness_mm / slice_mm)
    weights = np.clip((width + 1) / 2 - np.abs(centres[:, None] - np.arange(len(hu))), 0, 1).astype(np.float32)
    return np.tensordot(weights / weights.sum(1, keepdims=True), hu, 1)

"""A host with disease of a known extent and with its mimics, as another scanner would have seen it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import torch
from numpy.typing import NDArray

from CovidScreenLib.analysis.grade import MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT
from CovidScreenLib.core.resampling import blur, resize
from CovidScreenLib.core.vocabulary import PIXEL_MM, Labels, Mask, Side, Spacing
from CovidScreenLib.networks.segmenter.spec import inflation_of
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.body import find_body
from CovidScreenLib.training.data.preparing import COARSE_PIXEL_MM
from CovidScreenLib.training.data.stacks import Layer
from CovidScreenLib.training.simulation.hard_cases import scan_of
from CovidScreenLib.training.simulation.implanting import Pattern, cut_tiles, implant, quilt
from CovidScreenLib.training.simulation.patches import lesions, mimics
from CovidScreenLib.training.simulation.patches.cutting import Patch, vary_intensities, with_coarse_pixels

AROUND_THE_BODY_MM, BEYOND_THE_LUNGS_MM = 10, 35
BONE_ABOVE_HU = 700
"""Every chest has denser bone, unless a picture's window has cut it off."""
HALO_MM = 6
"""Readers outline a lesion near its half height, and what lies beyond must be healed too."""
NEGLIGIBLE_PERCENT = 0.05
"""Of the worse lung, about a millilitre. An annotation of a few stray voxels does not make a chest diseased."""
# Each trait's probability in a chest. They are not a clinic's, but give enough of each kind to learn from.
LOW_INSPIRATION, UNEVEN_LUNG, EFFUSION, NODULES = 0.2, 0.35, 0.12, 0.2
OWN_LESIONS, ONE_SIDED, NON_AERATED, EVEN_HAZE = 0.5, 0.2, 0.25, 0.25
THIN_SLICES, THICK_SLICES, COARSE_PIXELS = 0.12, 0.4, 0.45
SLICES_APART_MM = (4, 9)
INTERPOLATED_MM = 5
FADED_TO = 0.6
"""Of a real lesion's contrast, at the faintest. Its outline would no longer hold for less."""
MARGIN_PIXELS = 6
SPOTS_WITHIN_MM = 40
SPOTS_SHRUNK_BY = (1, 1.7)
"""The segmenter's spots, sized for a slice, would seldom fill less than half a percent of a lung."""
HEIGHTS_SHARE_OF_A_BREATH = 0.65
"""The diaphragm does about two thirds of a breath, and the ribs the rest."""


@dataclass(frozen=True, eq=False)
class HealedChest:
    """On the working grid."""

    healed: NDArray
    real: NDArray
    lungs: Labels
    lesions: Mask
    spacing: Spacing
    is_coarse: bool
    has_true_hu: bool
    """Fluid and non-aerated lung differ by a few HU, which a chest recovered from pictures does not keep."""

    @classmethod
    def of(cls, scan: Scan, lungs: Labels, lesions: Mask, suspected: Mask) -> "HealedChest":
        """`lesions` are the reference's. They are healed together with whatever else is `suspected`."""
        volume = WorkingVolume.of(scan.hu, scan.spacing)
        sides = np.zeros(volume.hu.shape, np.uint8)
        for side in Side:
            sides[volume.share_of(lungs == side) > 0.5] = side
        box = (
            morphology.bounding_box(sides > 0, round(BEYOND_THE_LUNGS_MM / volume.slice_mm))[0],
            *morphology.bounding_box(find_body(volume.hu), round(AROUND_THE_BODY_MM / PIXEL_MM))[1:],
        )
        hu, sides, diseased = volume.hu[box], sides[box], volume.share_of(lesions | suspected)[box] > 0.2
        healed = _healed(hu, sides > 0, diseased, volume.spacing) if diseased.any() else hu
        outlined = (volume.share_of(lesions)[box] > 0.5) & (sides > 0)
        is_coarse, has_true_hu = min(scan.spacing[1:]) > COARSE_PIXEL_MM, bool(scan.hu.max() > BONE_ABOVE_HU)
        return cls(healed, hu, sides, outlined, volume.spacing, is_coarse, has_true_hu)

    def sliced(self, step: int, thick: bool, random: np.random.Generator) -> "HealedChest":
        """One slice in every `step`, or if `thick` their mean."""
        centres = np.arange(random.integers(step), len(self.lungs), step)
        merged = (centres[:, None] + (np.arange(step) - step // 2 if thick else 0)).clip(0, len(self.lungs) - 1)
        return replace(
            self,
            healed=self.healed[merged].mean(1),
            real=self.real[merged].mean(1),
            lungs=self.lungs[centres],
            lesions=self.lesions[centres],
            spacing=(step * self.spacing[0], *self.spacing[1:]),
        )


def _healed(hu: NDArray, lung: Mask, diseased: Mask, spacing: Spacing) -> NDArray:
    """The chest's own clear lung, grafted over its disease."""
    diseased = morphology.dilate(diseased, HALO_MM / PIXEL_MM)
    diseased[1:-1] |= diseased[:-2] | diseased[2:]
    clear = morphology.erode(lung, 2) & ~diseased
    level = float(np.median(hu[clear if clear.any() else lung]))
    healthy = level + quilt(cut_tiles(hu, clear), level, hu.shape, np.random.default_rng(0))
    return hu + blur(diseased, spacing, PIXEL_MM) * lung * (healthy - hu)


class Extent(StrEnum):
    OWN = "own"
    """Whatever the host has, and nothing else: only the scanner is simulated."""
    NONE = "none"
    SLIGHT = "slight"
    """A few small patches: the disease that is hard to tell from none."""
    MILD = "mild"
    MODERATE = "moderate"
    SEVERE = "severe"


ROUND = (Extent.OWN, Extent.NONE, Extent.SLIGHT, *Extent)
"""Most are near the line between pneumonia and none, which the 3D-CNN draws."""
PERCENTS = {
    Extent.MILD: (1, MILD_UP_TO_PERCENT),
    Extent.MODERATE: (MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT),
    Extent.SEVERE: (MODERATE_UP_TO_PERCENT, 85),
}


@dataclass(frozen=True, eq=False)
class SimulatedChest:
    scan: Scan
    lungs: Labels
    diseased: Mask
    traits: list[str]
    """What was simulated."""


class _Volume(Patch):
    """A patch that is asked about all of its planes, so that the segmenter's simulators serve for whole lungs."""

    def here(self, planes: NDArray) -> NDArray:
        return planes

    @classmethod
    def of(cls, hu: NDArray, lung: Mask, spacing: Spacing) -> "_Volume":
        y, x = np.indices(lung.shape[1:], np.float32)
        targets = np.zeros((len(Layer), *lung.shape), np.float32)
        across_mm, inflation = (x - x.mean()) * spacing[2], inflation_of(lung, spacing)
        return cls(hu.copy(), lung.astype(np.float32), targets, np.eye(3), y / y.max(), across_mm, spacing, inflation)

    @property
    def diseased(self) -> Mask:
        return (self.targets[Layer.OPACITY] - self.targets[Layer.NODULE] > 0.5) & (self.lung > 0.5)

    def ball(self, centre: NDArray, radius_mm: float, edge_mm: float) -> NDArray:
        axes = np.ix_(*(np.arange(count, dtype=np.float32) for count in self.hu.shape))
        squares = (((axis - int(at)) * mm) ** 2 for axis, at, mm in zip(axes, centre, self.spacing, strict=True))
        return np.clip(0.5 + (radius_mm - np.sqrt(sum(squares), dtype=np.float32)) / edge_mm, 0, 1)


def worse_percent(lungs: Labels, diseased: Mask) -> float:
    return max(100 * float(np.mean(diseased[own])) if (own := lungs == side).any() else 0.0 for side in Side)


def simulate(host: HealedChest, extent: Extent, tiles: NDArray, random: np.random.Generator) -> SimulatedChest:
    torch.manual_seed(int(random.integers(2**31)))
    step = 1 if random.random() < THIN_SLICES else max(1, round(random.uniform(*SLICES_APART_MM) / host.spacing[0]))
    host = host.sliced(step, random.random() < THICK_SLICES, random)
    box = (slice(None), *morphology.bounding_box(host.lungs > 0, MARGIN_PIXELS)[1:])
    inner = replace(
        host, healed=host.healed[box], real=host.real[box], lungs=host.lungs[box], lesions=host.lesions[box]
    )
    chest = _Volume.of(inner.healed, inner.lungs > 0, host.spacing)
    full_breath = chest.inflation_cm2
    traits = _make_ill(chest, inner, extent, tiles, random)

    hu, lungs, diseased = host.healed.copy(), np.zeros_like(host.lungs), np.zeros_like(host.lesions)
    hu[box], lungs[box], diseased[box] = chest.hu, inner.lungs * (chest.lung > 0.5), chest.diseased
    assert chest.inflation_cm2 and full_breath
    breath = chest.inflation_cm2 / full_breath
    slice_mm = host.spacing[0] * breath**HEIGHTS_SHARE_OF_A_BREATH
    pixel_mm = host.spacing[1] * breath ** (1 - HEIGHTS_SHARE_OF_A_BREATH)
    if random.random() < COARSE_PIXELS and not host.is_coarse:
        traits.append("coarse")
        count = max(len(hu), round(len(hu) * slice_mm / INTERPOLATED_MM))
        nearest, slice_mm = ((np.arange(count) + 0.5) * len(hu) / count).astype(int), slice_mm * len(hu) / count
        hu = resize(with_coarse_pixels(hu, random), (count, *hu.shape[1:]))
        lungs, diseased = lungs[nearest], diseased[nearest]
    hu = vary_intensities(torch.from_numpy(hu)[None])[0].numpy()
    return SimulatedChest(scan_of(hu, (slice_mm, pixel_mm, pixel_mm)), lungs, diseased, traits)


def _make_ill(
    chest: _Volume, host: HealedChest, extent: Extent, tiles: NDArray, random: np.random.Generator
) -> list[str]:
    traits: list[str] = []

    def happens(trait: str, probability: float) -> bool:
        if drawn := random.random() < probability:
            traits.append(trait)
        return drawn

    def is_still_clear() -> bool:
        return worse_percent(host.lungs, chest.diseased) <= NEGLIGIBLE_PERCENT

    if extent is Extent.OWN:
        chest.hu = host.real.copy()
        chest.mark(host.lesions, 0)
        return traits
    if extent in (Extent.SLIGHT, Extent.MILD) and host.lesions.any() and happens("own lesions", OWN_LESIONS):
        _restore_lesions(chest, host, extent is Extent.SLIGHT, random)
    if extent is Extent.SEVERE and happens("even haze", EVEN_HAZE):
        lesions.even_haze(chest, random)
    elif happens("low inspiration", LOW_INSPIRATION):
        mimics.low_inspiration(chest, random)
    if happens("nodules", NODULES):
        _in_a_slab(chest, lesions.nodule, 1, random)
    if host.has_true_hu and happens("effusion", EFFUSION):
        mimics.effusion(chest, random)
    while extent is Extent.SLIGHT and is_still_clear():
        _in_a_slab(chest, lesions.spots, random.uniform(*SPOTS_SHRUNK_BY), random)
    if extent in PERCENTS and is_still_clear():
        _extensive(chest, host.lungs, extent, happens("non-aerated", NON_AERATED), tiles, random)
    if random.random() < UNEVEN_LUNG:
        mimics.uneven_lung(chest, random)
    chest.hu = chest.hu.astype(np.float32, copy=False)
    return traits


def _restore_lesions(chest: _Volume, host: HealedChest, only_a_part: bool, random: np.random.Generator) -> None:
    """Real lesions are the best examples, and a part of them is real disease in under 1% of a lung."""
    kept = np.ones_like(chest.hu)
    if only_a_part:
        kept = chest.ball(random.choice(np.argwhere(host.lesions)), random.uniform(10, 28), edge_mm=8)
    chest.hu += kept * random.uniform(FADED_TO, 1) * (host.real - host.healed)
    chest.mark(host.lesions & (kept > 0.5), 0)


def _in_a_slab(
    chest: _Volume, add: Callable[[Patch, np.random.Generator], None], shrunk_by: float, random: np.random.Generator
) -> None:
    """For the simulators that centre their lesion on a patch's middle plane."""
    areas = (chest.lung > 0.5).sum((1, 2))
    middle = random.choice(len(areas), p=areas**2 / (areas**2).sum())
    reach = min(round(SPOTS_WITHIN_MM / chest.spacing[0]), middle, len(areas) - 1 - middle)
    levels = slice(middle - reach, middle + reach + 1)
    slab = replace(chest, hu=chest.hu[levels], lung=chest.lung[levels], targets=chest.targets[:, levels])
    slab.spacing = tuple(np.multiply(chest.spacing, shrunk_by).tolist())
    add(slab, random)
    chest.hu[levels] = slab.hu


def _extensive(
    chest: _Volume, lungs: Labels, extent: Extent, non_aerated: bool, tiles: NDArray, random: np.random.Generator
) -> None:
    worse = random.uniform(*PERCENTS[extent])
    percents = random.permutation([worse, worse * random.random() * (random.random() > ONE_SIDED)]).tolist()
    pattern = Pattern.LOBAR if non_aerated else None
    sides = lungs * (chest.lung > 0.5)
    chest.hu, labels = implant(chest.hu, sides, chest.spacing, percents, tiles, random, pattern, None, non_aerated)
    chest.mark(labels > 0, 0)

"""Training examples: a person's lungs, bent, and outlined as another tool or a disease might leave them.

Lobes that were outlined one by one leave a groove in the lung's surface along each fissure. A network that learns
from such outlines alone looks for the grooves, and errs on lungs that were outlined whole.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch.nn import functional

from CovidScreenLib.core.resampling import blur, resize, smooth_noise, strides_of
from CovidScreenLib.core.vocabulary import Labels, Lobe, Side
from CovidScreenLib.networks.lobes.graph import INPUT_SHAPE, OUTPUT_SHAPE
from CovidScreenLib.segmentation.lobes.estimate import MARGIN, LungSample
from CovidScreenLib.segmentation.lobes.fissures import Fissure
from CovidScreenLib.training.lobes.shapes import LobeMap, spread

SOURCE_MM = 3.0
OUTLINE_BLURS_MM = (2.2, 4.0, 7.0)
"""The first keeps the outline as it was drawn, at the network's resolution. The last leaves no groove or recess."""
EDGE_MM = 2.8
"""The blur of a sharp edge, as the network sees it."""
FISSURE_BLUR_MM = 5.5
"""Half an output voxel, so that the probabilities place a fissure between the voxels."""
TURN_DEGREES = (4, 3, 4)
BOX_JITTER, BEND = 0.035, 0.035
"""Standard deviations, in halves of the box's length."""
CUT_PROBABILITY, LARGEST_CUT = 0.08, 0.4
"""Of the apices and of the bases, in halves of the box's length."""
EFFUSION_PROBABILITY, DEEPEST_EFFUSION = 0.08, 0.3
BITES_A_LUNG, BITE_RADII = 0.6, (0.08, 0.25)
"""Dense lung that a mask leaves out, or a hilum that it cuts out more widely."""


@dataclass(frozen=True, eq=False)
class LobeFields:
    outlines: list[torch.Tensor]
    """`[side, z, y, x]` for each of OUTLINE_BLURS_MM."""
    above: torch.Tensor
    """`[fissure, z, y, x]`, carried on beyond the lungs."""
    centre: NDArray
    half_box: NDArray
    half_extent: NDArray
    """All three in millimetres. `centre` is the box's, from the arrays' own."""


def fields_of(shape: LobeMap) -> LobeFields:
    factors = strides_of(shape.spacing, SOURCE_MM)
    spacing = tuple(np.multiply(shape.spacing, factors).tolist())
    shares = _shares(shape.lobes, factors)
    lungs = [shares[[lobe for lobe in Lobe if lobe.side is side]].sum(0) for side in Side]
    outlines = [np.array([blur(own, spacing, mm) for own in lungs]) for mm in OUTLINE_BLURS_MM]
    nearest = {side: spread(shares.argmax(0).astype(np.uint8), spacing, side) for side in Side}
    above = []
    for fissure in Fissure:
        upper = blur(shares[list(fissure.lobes_above)].sum(0), spacing, FISSURE_BLUR_MM)
        lower = blur(shares[fissure.lobe_below], spacing, FISSURE_BLUR_MM)
        # Within the lobes that it parts, the fissure is where it was drawn. The nearest lobe only fills in beyond them.
        beyond = np.isin(nearest[fissure.side], fissure.lobes_above).astype(np.float32)
        above.append((upper + 0.01 * beyond) / (upper + lower + 0.01))
    low, high = LungSample.of(shape.lungs, shape.spacing).box
    extent = np.multiply(shares.shape[1:], spacing)
    centre = (low + high) / 2 - (extent - shape.spacing) / 2
    tensors = [torch.from_numpy(outline) for outline in outlines]
    return LobeFields(tensors, torch.from_numpy(np.array(above)), centre, (high - low) / 2, extent / 2)


def _shares(lobes: Labels, factors: list[int]) -> NDArray[np.float32]:
    """`[label, z, y, x]`: how much of each block of voxels has each label."""
    size = np.floor_divide(lobes.shape, factors)
    counts = np.zeros((len(Lobe) + 1, *size), np.uint8)
    for first in np.ndindex(*factors):
        one_of_each = lobes[tuple(map(slice, first, size * factors, factors))].copy()
        counts += one_of_each == np.arange(len(counts), dtype=np.uint8)[:, None, None, None]
    return np.divide(counts, np.prod(factors), dtype=np.float32)


def draw_example(source: LobeFields, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The lungs `[side, z, y, x]` at INPUT_SHAPE, and the sides of the fissures at OUTPUT_SHAPE."""
    places, in_view = _bent_box(source, random)
    smoothness = random.integers(len(OUTLINE_BLURS_MM))
    fine = np.array([resize(own, INPUT_SHAPE) for own in places])
    lungs = _sampled(source.outlines[smoothness], fine)
    if smoothness:
        lungs = _outlined_anew(lungs, OUTLINE_BLURS_MM[smoothness], random)
    for lung in lungs:
        _take_bites(lung, random)
    return lungs * in_view[:, None, None], _sampled(source.above, places)


def atlas_of(sources: Iterable[LobeFields]) -> NDArray[np.float32]:
    """The mean of people's sides of the fissures, each in their own box."""
    box = np.array(np.meshgrid(*_axes(OUTPUT_SHAPE), indexing="ij")).T
    sides = []
    for source in sources:
        places = (box * source.half_box + source.centre) / source.half_extent
        sides.append(_sampled(source.above, places.T.astype(np.float32)))
    return np.mean(sides, 0)


def _axes(shape: tuple[int, ...]) -> list[NDArray]:
    """Voxel centres, where the box runs from -1 to 1."""
    return [((np.arange(count) + 0.5) / count * 2 - 1).astype(np.float32) for count in shape]


def _bent_box(source: LobeFields, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Where each output voxel lies in the source, from -1 to 1; and which input slices are in the scan."""
    low, high = -1 + BOX_JITTER * random.standard_normal(3), 1 + BOX_JITTER * random.standard_normal(3)
    bases_cut, apices_cut = random.random(2) < CUT_PROBABILITY
    low[0] += bases_cut * random.uniform(0.1, LARGEST_CUT)
    high[0] -= apices_cut * random.uniform(0.1, LARGEST_CUT)
    z, edge = _axes(INPUT_SHAPE)[0], 1.02 / (1 + 2 * MARGIN)
    in_view = ~(bases_cut & (z < -edge)) & ~(apices_cut & (z > edge))

    box = np.array(np.meshgrid(*_axes(OUTPUT_SHAPE), indexing="ij"))
    for lung_sign in (-1, 1):
        if random.random() < EFFUSION_PROBABILITY:
            # Fluid at the back pushes the lung forwards, and its base most.
            depth = random.uniform(0, DEEPEST_EFFUSION) * (1 - box[0]) / 2 * np.clip(5 * lung_sign * box[2], 0, 1)
            box[1] += depth * np.clip(box[1] + 0.5, 0, None)
    steps = [2 / count for count in OUTPUT_SHAPE]
    box += BEND * np.array([smooth_noise(OUTPUT_SHAPE, steps, 0.7, random) for _ in range(3)])
    millimetres = (box.T * (high - low) / 2 + (high + low) / 2) * source.half_box
    turn = Rotation.from_rotvec(random.standard_normal(3) * TURN_DEGREES, degrees=True).as_matrix()
    return ((millimetres @ turn + source.centre) / source.half_extent).T.astype(np.float32), in_view


def _sampled(fields: torch.Tensor, places: NDArray) -> NDArray:
    grid = torch.from_numpy(np.stack(list(places[::-1]), -1))
    return functional.grid_sample(fields[None], grid[None], padding_mode="border", align_corners=False)[0].numpy()


def _outlined_anew(blurred: NDArray, blur_mm: float, random: np.random.Generator) -> NDArray:
    """Cut at a level that wanders, which moves the edge in and out by a millimetre or two."""
    wander = smooth_noise(INPUT_SHAPE, (1, 1, 1), random.uniform(2, 6), random) * random.uniform(0, 0.09)
    level = np.clip(random.uniform(0.36, 0.58) + wander, 0.25, 0.75)
    return np.clip((blurred - level) * blur_mm / EDGE_MM + 0.5, 0, 1) * (blurred > 0.1)


def _take_bites(lung: NDArray, random: np.random.Generator) -> None:
    for _ in range(random.poisson(BITES_A_LUNG)):
        surface = np.flatnonzero((lung > 0.3) & (lung < 0.7))
        centre = np.unravel_index(random.choice(surface), INPUT_SHAPE)
        radii = random.uniform(*BITE_RADII, 3).astype(np.float32)
        z, y, x = np.ix_(*((own - own[at]) / r for own, at, r in zip(_axes(INPUT_SHAPE), centre, radii, strict=True)))
        lung *= np.clip(2 * (z * z + y * y + x * x) - 1.5, 0, 1)

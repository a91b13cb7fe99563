"""A scan's masks, by whichever methods were chosen, and how much of them the segmenter is unsure of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.masks import Masks
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.resampling import resize, strides_of
from CovidScreenLib.core.threads import in_slabs, one_blas_thread, threads
from CovidScreenLib.core.vocabulary import PLEURAL, Labels, OtherFinding, Side
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.scan import Grid, Scan
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.morphology import bounding_box
from CovidScreenLib.segmentation.other_findings import ReadersFindings, VolumesMl, draw, find_other_findings
from CovidScreenLib.segmentation.protocol import Chest, LungMethod, Lungs, OpacityMethod
from CovidScreenLib.segmentation.sides import are_swapped, judge_sides, swapped

PLACE_MM = 20
"""Uncertainty is summed over a cube of this size, so that a patch outweighs the thin rim that every outline has."""


class Uncertainty(TypedDict):
    lung_ml: float | None
    """The volume that the network expects to have put on the wrong side of the lungs' outline. None if it drew none."""
    opacity_ml: float
    """Likewise for the opacities, within the lungs."""
    position_lps_mm: list[float] | None
    """Where most of both lies."""


def uncertainty_of(
    lungs: Lungs, opacity_probability: NDArray | None, volume: WorkingVolume, grid: Grid
) -> Uncertainty | None:
    """`opacity_probability` is on the working grid, and None for a method that has none."""
    if opacity_probability is None or not (lungs.share > 0.5).any():
        return None
    box = bounding_box(lungs.share > 0.05)
    share, opacity = lungs.share[box], opacity_probability[box]
    both = np.empty(share.shape, np.float32)

    def add_up(slab: slice) -> tuple[float, float]:
        of_opacities = _probability_of_error(opacity[slab]) * (share[slab] > 0.5)
        of_lungs = _probability_of_error(share[slab]) * bool(lungs.probabilities)
        both[slab] = of_opacities + of_lungs
        return float(of_lungs.sum()), float(of_opacities.sum())

    lung_ml, opacity_ml = (np.sum(in_slabs(add_up, len(both)), 0) * volume.voxel_ml).round(1).tolist()
    position = None
    if both.any():
        index = np.add(_centre_of_most(both, volume), [span.start for span in box])
        position = grid.position(_on_the_scan(index, volume)).round(2).tolist()
    return Uncertainty(
        lung_ml=lung_ml if lungs.probabilities else None, opacity_ml=opacity_ml, position_lps_mm=position
    )


def _probability_of_error(probability: NDArray) -> NDArray:
    return np.minimum(probability, 1 - probability)


def _centre_of_most(uncertainty: NDArray, volume: WorkingVolume) -> tuple:
    """A voxel that is uncertain itself. Squares, as one undecided voxel says more than ten that are nearly sure."""
    cube = strides_of(volume.spacing, PLACE_MM)
    # Cubes that overlap by half find the place, far sooner than a cube around every voxel would.
    cells = [max(1, 2 * length // side) for length, side in zip(uncertainty.shape, cube, strict=True)]
    coarse = resize(uncertainty**2, cells)
    middle = (np.add(np.unravel_index(coarse.argmax(), cells), 0.5) * uncertainty.shape / cells).astype(int)
    near = tuple(slice(max(0, at - side), at + side + 1) for at, side in zip(middle, cube, strict=True))
    around = scipy.ndimage.uniform_filter(uncertainty[near] ** 2, cube, mode="constant")
    index = np.unravel_index((around * uncertainty[near]).argmax(), around.shape)
    return tuple(np.add(index, [span.start for span in near]))


def _on_the_scan(index: NDArray, volume: WorkingVolume) -> NDArray:
    steps = [volume.merged, *np.divide(volume.scan_shape[1:], volume.hu.shape[1:])]
    centre = (index + 0.5) * steps + (volume.levels.start, 0, 0)
    return np.minimum(centre.astype(int), np.subtract(volume.scan_shape, 1))


@dataclass(frozen=True, eq=False)
class Methods:
    lungs: LungMethod
    opacities: OpacityMethod
    anatomy: ModelFile | None = None
    """The model whose anatomy network finds effusion and non-aerated lung, whichever method outlines the lungs."""
    readers_findings: ReadersFindings | None = None


@dataclass(frozen=True, eq=False)
class Probabilities:
    """What the methods believed before they drew the masks, on the working grid."""

    volume: WorkingVolume
    lung: NDArray
    judged: NDArray | None
    """As in `Lungs`."""
    opacity: NDArray | None
    """None for a method that has only its mask."""
    anatomy: NDArray | None
    """Of lung, on the anatomy's coarse grid."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmentation(Masks):
    """The masks on the scan's grid, as yet without lobes, and what their methods know of them."""

    accuracy: Accuracy
    confidence_at: Callable[[NDArray], NDArray] | None
    may_miss_haze: bool
    other_ml: VolumesMl
    """Of each other finding that was looked for."""
    orientation_flags: tuple[Output, ...]
    """How the anatomy contradicts the header."""
    continuity: Continuity
    warnings: list[Notice]
    probabilities: Probabilities
    uncertainty: Uncertainty | None = None
    possible_lung: NDArray | None = None
    """As in `OtherFindings`."""

    def with_sides_swapped(self) -> "Segmentation":
        other_ml = {own: {Side.RIGHT: ml[Side.LEFT], Side.LEFT: ml[Side.RIGHT]} for own, ml in self.other_ml.items()}
        return replace(self, lungs=swapped(self.lungs), other_ml=other_ml)

    def with_the_headers_sides(self) -> "Segmentation":
        """For the 3D-CNN, which finds the right lung by its place in the array."""
        return self.with_sides_swapped() if are_swapped(self.lungs) else self

    @property
    def pleural_ml(self) -> dict[Side, float]:
        """Fluid and air together."""
        found = [self.other_ml[finding] for finding in PLEURAL if finding in self.other_ml]
        return {side: sum(volumes[side] for volumes in found) for side in Side}

    def with_possible_lung_drawn(self) -> Labels:
        labels = self["other_findings"].copy()
        if self.possible_lung is not None:
            draw(OtherFinding.POSSIBLE_LUNG, self.possible_lung, self.probabilities.volume, labels, beside=self.lungs)
        return labels


@one_blas_thread()
def segment(scan: Scan, methods: Methods, device: str = "auto", progress: Progress = silent) -> Segmentation:
    progress(0, "Finding the lungs")
    chest = Chest(scan, methods.anatomy, device, progress)
    lungs, volume = methods.lungs.lungs(chest), chest.volume
    progress(0.9, "Finding opacities")
    opacities = methods.opacities.opacities(chest, lungs)
    if caution := opacities.accuracy.caution:  # That of the model that drew them holds for corrected masks too.
        chest.warnings.append(caution)
    with threads() as pool:
        uncertainty = pool.submit(uncertainty_of, lungs, opacities.probability, volume, scan.grid)
        other = find_other_findings(chest, lungs, opacities, methods.readers_findings)
    flags = chest.anatomy.orientation_flags if chest.anatomy else ()
    must_swap, of_the_sides = judge_sides(lungs.labels, flags, bool(scan.source.dicom_files))
    by_header = Segmentation(
        lungs=lungs.labels,
        opacities=opacities.labels,
        accuracy=opacities.accuracy,
        confidence_at=opacities.confidence_at,
        may_miss_haze=opacities.may_miss_haze,
        other_findings=other.labels,
        other_ml=other.volumes_ml,
        possible_lung=other.possible_lung,
        orientation_flags=flags,
        continuity=volume.continuity,
        warnings=list(dict.fromkeys([*chest.warnings, *of_the_sides])),
        probabilities=Probabilities(
            volume, lungs.share, lungs.judged, opacities.probability, chest.anatomy.lung if chest.anatomy else None
        ),
        uncertainty=uncertainty.result(),
    )
    return by_header.with_sides_swapped() if must_swap else by_header

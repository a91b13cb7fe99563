"""A CT slice or volume through a network that scores cells, as the shipped one does."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.classification.pictures import (
    LEAST_LUNG_MM2,
    Modality,
    Picture,
    as_bytes,
    lung_window_bytes,
    resized,
    slice_as_scan,
)
from CovidScreenLib.classification.result import Classification, SliceScore
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.core.resampling import plane_at
from CovidScreenLib.core.threads import one_blas_thread
from CovidScreenLib.core.vocabulary import PIXEL_MM
from CovidScreenLib.networks.segmenter.spec import NEIGHBOUR_MM, inflation_input, inflation_of
from CovidScreenLib.networks.slices.spec import CELL, CLASSES, outline_of
from CovidScreenLib.networks.slices.trained import CellClassifier
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.anatomy import AERATED_BELOW_HU, are_tall, upright_axes
from CovidScreenLib.segmentation.classical.methods import Spcnn
from CovidScreenLib.segmentation.learned import CONTEXT_MM, Learned
from CovidScreenLib.segmentation.morphology import Box, bounding_box
from CovidScreenLib.segmentation.protocol import Chest, Lungs

RUN_MM = 10
"""A lesion shows in slice after slice, where a grazed vessel or diaphragm seldom does."""
ESTIMATED = Notice(
    "no_hounsfield_units",
    "The picture has no Hounsfield units, so its class and mask assume a lung window and a whole chest's width, and "
    "are much less sure.",
)


@dataclass(frozen=True, eq=False)
class LungSlices:
    chest: Chest
    share: NDArray
    """How much of each working voxel is lung."""

    @classmethod
    @one_blas_thread()
    def of(cls, scan: Scan, device: str, progress: Progress = silent) -> "LungSlices":
        """The lungs are the shipped segmenter's, which keeps non-aerated lung in them. Its opacities are not used.

        The anatomy network's coarse lungs alone would take half the time, but move a slice's probability by up to 0.5.
        """
        segmenter = read_model(SHIPPED_SEGMENTER, "segmenter")
        chest = Chest(scan, segmenter, device, progress)
        return cls(chest, Learned(segmenter).predict(chest)[0])

    @cached_property
    def levels(self) -> list[int]:
        """The working slices to score, from the feet."""
        lung = self.share > 0.5
        if not self.is_volume:  # In a slice by itself, liver and muscle can pass for non-aerated lung.
            lung &= self.chest.volume.hu < AERATED_BELOW_HU
        areas = np.count_nonzero(lung, axis=(1, 2)) * PIXEL_MM**2
        return np.flatnonzero(areas >= LEAST_LUNG_MM2).tolist()

    @property
    def is_volume(self) -> bool:
        return self.chest.volume.continuity is Continuity.VOLUME

    @cached_property
    def is_whole(self) -> bool:
        return self.is_volume and are_tall(self.share > 0.5, self.chest.volume.slice_mm)

    def in_scan(self, level: int) -> range:
        """The scan's slices that a working slice averages."""
        volume = self.chest.volume
        return volume.levels[level * volume.merged : (level + 1) * volume.merged]

    def inputs(self, level: int) -> NDArray[np.float32]:
        """`[input, y, x]` around the lungs, upright and in whole cells."""
        step = NEIGHBOUR_MM / self.chest.volume.slice_mm if self.is_volume else 0
        upwards = -step if 0 in self._reversed_axes else step
        hu = [plane_at(self.chest.volume.hu[:, *self._box], level + steps * upwards) for steps in (0, -1, 1)]
        (outline,) = outline_of(self.share[level][self._box][None])
        planes = np.stack([*hu, outline, np.full_like(outline, self._inflation)], dtype=np.float32)
        padding = [(0, 0), *((0, -length % CELL) for length in outline.shape)]
        return np.pad(planes[:, self._rows_from_anterior], padding, "edge")

    @one_blas_thread()
    def evidence(self, classifier: CellClassifier) -> list[NDArray]:
        """Each cell's log odds of opacity, for each of the levels."""
        return [classifier.evidence(self.inputs(level)) for level in self.levels]

    def spread(self, cells: NDArray, level: int) -> NDArray[np.float32]:
        """A value for each cell of `inputs`, as a slice of the scan that is 0 outside the lungs."""
        lung = self.share[level]
        rows, columns = lung[self._box].shape
        field, covered = np.zeros_like(lung), tuple(CELL * count for count in cells.shape)
        field[self._box] = resized(cells, covered)[:rows, :columns][self._rows_from_anterior]
        return resized(field * (lung > 0.5), self.chest.scan.hu.shape[1:])

    @cached_property
    def _box(self) -> Box:
        return bounding_box(self.share > 0.5, round(CONTEXT_MM / PIXEL_MM))[1:]

    @cached_property
    def _inflation(self) -> float:
        lung, spacing = self.share > 0.5, self.chest.volume.spacing
        return inflation_input(inflation_of(lung, spacing)) if self.is_whole else 0

    @property
    def _reversed_axes(self) -> tuple[int, ...]:
        return upright_axes(self.chest.anatomy.orientation_flags) if self.chest.anatomy else ()

    @property
    def _rows_from_anterior(self) -> slice:
        return slice(None, None, -1 if 1 in self._reversed_axes else 1)


def require_ct(modality: Modality | None, name: object) -> None:
    own_model = "'covidscreen train slices' makes a model from your own X-rays."
    if modality is Modality.XRAY:
        raise Refusal(
            "other_modality",
            "The modality of {image} is X-ray, but the model was trained on CT images. No model for X-rays ships.",
            image=name,
            shell=own_model,
        )
    if modality is None:
        raise Refusal(
            "unknown_modality",
            "Nothing in {image} says whether it is a CT slice or an X-ray, and the model is for CT.",
            image=name,
            shell="If it is a CT slice, give --modality ct. " + own_model,
            panel="If it is a CT slice, tick 'The picture is a CT slice'.",
        )


def classify_picture(
    classifier: CellClassifier, picture: Picture, name: object, overlays: bool, device: str, progress: Progress
) -> Classification:
    result = classify_scan(classifier, slice_as_scan(picture), name, overlays, device, progress)
    return replace(
        result,
        grey=as_bytes(picture.grey)[None],
        curve=[],
        opacities=result.opacities if result.label != CLASSES[0] else None,
        warnings=[ESTIMATED] if picture.hu is None else [],
    )


def classify_scan(
    classifier: CellClassifier, scan: Scan, name: object, overlays: bool, device: str, progress: Progress
) -> Classification:
    progress(0, "Finding the lungs")
    slices = LungSlices.of(scan, device, portion(progress, 0, 0.7))
    if not slices.levels:
        raise Refusal("no_lung", "No lung was found in {image}.", image=name)
    progress(0.7, "Classifying the slices")
    cells = slices.evidence(classifier)
    evidence = np.array([own.max() for own in cells])
    curve = [
        SliceScore.at(scan, index, _named(probability), probability)
        for level, probability in zip(slices.levels, classifier.probability(evidence).tolist(), strict=True)
        for index in slices.in_scan(level)
    ]
    worst = chest_evidence(evidence, slices.chest.volume.slice_mm) if slices.is_volume else evidence.max()
    probability = float(classifier.probability(worst))
    called = [score.index for score in curve if score.suspicion > 0.5]
    warnings = [*scan.warnings, *scan.defects, *slices.chest.warnings]
    if called and probability <= 0.5:
        sentence = "Opacity is called in {count} of the slices, though not over {length_mm} mm. Look at them."
        warnings.append(Notice("isolated_slices", sentence, count=len(called), length_mm=RUN_MM))
    grey = lung_window_bytes(scan.hu)
    result = Classification(_named(probability), probability, classifier.summary, grey, curve, warnings=warnings)
    if not overlays:
        return result
    progress(0.8, "Outlining the opacities")
    heat = _heat(slices, [classifier.probability(own) for own in cells])
    return replace(result, attention=scan.grid.image(heat), opacities=scan.grid.image(_spcnn(slices, called)))


def chest_evidence(of_slices: NDArray, slice_mm: float) -> float:
    """That of the most suspicious run of slices.

    It takes the slices' calibration. One of its own, fitted to our few diseased chests, calls milder ones normal.
    """
    count = int(np.clip(round(RUN_MM / slice_mm), 1, len(of_slices)))
    return float(np.convolve(of_slices, np.ones(count) / count, "valid").max())


def _named(probability: float) -> dict[str, float]:
    return dict(zip(CLASSES, (1 - probability, probability), strict=True))


def _heat(slices: LungSlices, probabilities: list[NDArray]) -> NDArray:
    heat = np.zeros(slices.chest.scan.hu.shape, np.float32)
    for level, cells in zip(slices.levels, probabilities, strict=True):
        heat[slices.in_scan(level)] = slices.spread(cells, level)
    return heat


def _spcnn(slices: LungSlices, called: list[int]) -> NDArray:
    """Algarni's pipeline: the SPCNN outlines only the slices that the network calls abnormal."""
    mask = np.zeros(slices.chest.scan.hu.shape, np.uint8)
    if called:
        chest, share = slices.chest, slices.share
        lungs = Lungs(chest.with_sides(share), share, share)
        mask[called] = Spcnn().opacities(chest, lungs).labels[called]
    return mask

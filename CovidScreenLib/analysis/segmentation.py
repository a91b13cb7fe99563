"""The two masks, by whichever methods were chosen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.lungs.body import find_body
from CovidScreenLib.lungs.paper import paper_lungs
from CovidScreenLib.lungs.sides import side_map
from CovidScreenLib.lungs.unsupervised import unsupervised_lungs
from CovidScreenLib.opacities.learned import LearnedShares, learned_shares
from CovidScreenLib.opacities.unsupervised import spcnn_opacities
from CovidScreenLib.progress import Progress, portion, silent
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.vocabulary import Labels, Opacity, Side

LEAST_SHARE_OF_A_SIDE = 0.9


@dataclass(frozen=True, eq=False)
class Masks:
    lungs: Labels
    opacities: Labels
    warnings: list[str]


def segment(inputs: Inputs, progress: Progress = silent) -> Masks:
    progress(0, "Finding the lungs")
    job = _Segmentation(inputs, progress)
    lungs = job.lungs()
    progress(0.9, "Finding opacities")
    return Masks(lungs, job.opacities(lungs), job.warnings)


class _Segmentation:
    def __init__(self, inputs: Inputs, progress: Progress) -> None:
        self.inputs, self.progress = inputs, progress
        self.volume = WorkingVolume.of(inputs.scan.hu, inputs.scan.spacing)
        self.body = find_body(self.volume.hu)
        self.warnings: list[str] = []

    @cached_property
    def learned(self) -> LearnedShares:
        assert self.inputs.segmenter
        return learned_shares(
            self.volume,
            self.body,
            self.inputs.segmenter,
            self.inputs.options.device,
            self.warnings,
            portion(self.progress, 0.1, 0.8),
        )

    def lungs(self) -> Labels:
        choice = self.inputs.lungs
        if not isinstance(choice, str):
            return self._users_lungs(choice)
        if choice == "paper":
            lung = paper_lungs(self.inputs.scan.hu)
            return self._with_sides(lung, self.volume.share_of(lung))
        if choice == "learned":
            share = self.learned.lung
        else:
            leftwards, backwards, upwards = self.inputs.scan.grid.axes[2]
            lean = backwards / upwards, leftwards / upwards
            share = unsupervised_lungs(self.volume.hu, self.body, self.volume.slice_mm, lean)
        return self._with_sides(self.volume.enlarge(share), share)

    def opacities(self, lungs: Labels) -> Labels:
        choice, options = self.inputs.opacities, self.inputs.options
        if not isinstance(choice, str):
            return self._users_opacities(choice, lungs)
        if choice == "learned":
            opaque, dense = self.learned.opacity, self.learned.consolidation
        else:
            lung = self.volume.share_of(lungs > 0) > 0.5
            labels = spcnn_opacities(
                self.volume.hu, lung, self.volume.slice_mm, options.ground_glass_hu, options.consolidation_hu
            )
            opaque, dense = labels > 0, labels == Opacity.CONSOLIDATION
        opacities = self.volume.enlarge_labels(np.uint8(Opacity.GROUND_GLASS) + (dense > 0.5))
        opacities *= self.volume.enlarge(opaque)
        opacities *= lungs > 0
        return opacities

    def _with_sides(self, lung: NDArray, share: NDArray) -> Labels:
        lungs = self.volume.enlarge_labels(side_map(self.volume.hu, share > 0.5, self.body))
        lungs *= lung
        return lungs

    def _users_lungs(self, labels: Labels) -> Labels:
        """Tools number the lungs in many ways, so geometry names the sides. A two-label mask keeps its own border."""
        lung = labels > 0
        by_geometry = self._with_sides(lung, self.volume.share_of(lung))
        values = np.flatnonzero(np.bincount(labels[lung]))
        if len(values) != len(Side):
            return by_geometry
        on_right = [np.mean(by_geometry[labels == value] == Side.RIGHT) for value in values]
        if max(on_right) < LEAST_SHARE_OF_A_SIDE or min(on_right) > 1 - LEAST_SHARE_OF_A_SIDE:
            return by_geometry
        return lung * (np.uint8(Side.RIGHT) + (labels != values[np.argmax(on_right)]))

    def _users_opacities(self, labels: Labels, lungs: Labels) -> Labels:
        """Opacities of no stated type are typed by density. Dense lung that our outline missed is added to it."""
        opacities = labels.copy()
        untyped = labels > max(Opacity)
        opacities[untyped] = np.uint8(Opacity.GROUND_GLASS) + (
            self.inputs.scan.hu[untyped] > self.inputs.options.consolidation_hu
        )
        outside = (opacities > 0) & (lungs == 0)
        if outside.any():
            lung = outside | (lungs > 0)
            lungs[outside] = self._with_sides(lung, self.volume.share_of(lung))[outside]
            volume_ml = np.count_nonzero(outside) * np.prod(self.inputs.scan.spacing) / 1000
            if volume_ml >= 1:
                self.warnings.append(
                    f"{volume_ml:.0f} mL of the given opacities lay outside the lung mask, and now count as lung."
                )
        return opacities

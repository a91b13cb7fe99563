"""The user's own masks, and their corrections of a method's."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import CONSOLIDATION_ABOVE_HU, Labels, Opacity, OtherFinding, Side
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.anatomy import coarse
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.other_findings import NON_AERATED_ABOVE_HU, SMALLEST_EFFUSION_ML
from CovidScreenLib.segmentation.protocol import Chest, LungMethod, Lungs, Opacities, OpacityMethod

LEAST_SHARE_OF_A_SIDE = 0.9
"""Two labels that agree this well with our own sides are the two lungs, and not, say, lung and lesion."""
FLUID_REACH_VOXELS = 2
"""Of the anatomy's coarse grid, which misses an effusion's thin edges."""
AROUND_A_CHANGE = (3, 7, 7)
"""Working voxels. A deleted opacity must take with it the faint rim of probability that lay outside its outline."""


@dataclass(frozen=True, eq=False)
class GivenLungs:
    labels: Labels
    name = "user"

    def lungs(self, chest: Chest) -> Lungs:
        """Tools number the lungs in many ways, so geometry names the sides. A two-label mask keeps its own border."""
        lung = self.labels > 0
        share = chest.volume.share_of(lung)
        sides = chest.with_sides(share, lung)
        values = np.flatnonzero(np.bincount(self.labels[lung]))
        if len(values) == len(Side):
            on_right = [np.mean(sides[self.labels == value] == Side.RIGHT) for value in values]
            if max(on_right) >= LEAST_SHARE_OF_A_SIDE and min(on_right) <= 1 - LEAST_SHARE_OF_A_SIDE:
                sides = lung * (np.uint8(Side.RIGHT) + (self.labels != values[np.argmax(on_right)]))
        return Lungs(sides, share, None)


@dataclass(frozen=True, eq=False)
class OtherToolsLungs:
    """Some tools, lungmask among them, count an effusion or a pneumothorax as lung.

    The one would then be marked as consolidation, and the other measured as emphysema.
    """

    labels: Labels
    opacities: Labels | None = None
    """If they were given too. What they mark stays lung."""
    name = GivenLungs.name

    def lungs(self, chest: Chest) -> Lungs:
        given, anatomy, volume = GivenLungs(self.labels).lungs(chest), chest.anatomy, chest.volume
        if anatomy is None or chest.anatomy_model is None:
            return given
        pleural = np.abs(anatomy.pleura) > np.maximum(anatomy.lung, 0.5 - anatomy.lung)
        share_of_scan = np.mean(pleural * coarse(given.share, volume)) if pleural.any() else 0
        if share_of_scan * volume.hu.size * volume.voxel_ml < SMALLEST_EFFUSION_ML:
            return given

        own = Learned(chest.anatomy_model).lungs(chest)
        near = scipy.ndimage.maximum_filter(pleural, 2 * FLUID_REACH_VOXELS + 1)
        fluid = volume.enlarge(resize(near, volume.hu.shape), within=given.labels)
        taken = {"effusion": fluid & (own.labels == 0) & (chest.scan.hu > NON_AERATED_ABOVE_HU)}
        if (air := own.other_findings.get(OtherFinding.PLEURAL_AIR)) is not None:
            taken["air"] = volume.enlarge(air, within=given.labels)
        labels = given.labels
        for kind, voxels in taken.items():
            voxels &= True if self.opacities is None else self.opacities == 0
            volume_ml = np.count_nonzero(voxels) * np.prod(chest.scan.spacing) / 1000
            if volume_ml >= SMALLEST_EFFUSION_ML:
                labels = labels * ~voxels
                sentence = "{volume_ml:.0f} mL of the given lung mask is pleural {kind}, and does not count as lung."
                advice = "If it is lung after all, mark it in a mask for --opacities."
                code = "effusion_in_given_lungs" if kind == "effusion" else "air_in_given_lungs"
                chest.warnings.append(Notice(code, sentence, shell=advice, volume_ml=volume_ml, kind=kind))
        if labels is given.labels:
            return given
        return Lungs(labels, volume.share_of(labels > 0), None, other_findings=own.other_findings)


@dataclass(frozen=True, eq=False)
class GivenOpacities:
    labels: Labels
    consolidation_hu: float = CONSOLIDATION_ABOVE_HU
    name = "user"

    def opacities(self, chest: Chest, lungs: Lungs) -> Opacities:
        """Opacities of no stated type are typed by density. Dense lung that `lungs` missed is added to them."""
        labels = self.labels.copy()
        untyped = labels > max(Opacity)
        labels[untyped] = np.uint8(Opacity.GROUND_GLASS) + (chest.scan.hu[untyped] > self.consolidation_hu)
        outside = (labels > 0) & (lungs.labels == 0)
        if outside.any():
            lung = outside | (lungs.labels > 0)
            lungs.share[:] = chest.volume.share_of(lung)
            lungs.labels[outside] = chest.with_sides(lungs.share, lung)[outside]
            volume_ml = np.count_nonzero(outside) * np.prod(chest.scan.spacing) / 1000
            if volume_ml >= 1:
                sentence = "{volume_ml:.0f} mL of the given opacities lay outside the lung mask, and now count as lung."
                chest.warnings.append(Notice("opacities_outside_lungs", sentence, volume_ml=volume_ml))
        return Opacities(labels, Accuracy(), may_miss_haze=False)


class Corrected:
    """Masks that methods drew and a reader then changed. What the reader left alone is as sure as it was.

    It remembers the methods' lungs, so it serves one analysis.
    """

    name = "user"

    def __init__(
        self,
        given: tuple[LungMethod, OpacityMethod],
        drawn_by: tuple[LungMethod, OpacityMethod],
        accuracy: Accuracy,
    ) -> None:
        """`accuracy` is the one that the result recorded. The method of that name may since have another."""
        self.given, self.drawn_by, self.accuracy = given, drawn_by, accuracy

    def lungs(self, chest: Chest) -> Lungs:
        lungs, self.drawn_lungs = self.given[0].lungs(chest), self.drawn_by[0].lungs(chest)
        lungs = replace(lungs, other_findings=self.drawn_lungs.other_findings)
        if self.drawn_lungs.judged is None:
            return lungs
        return replace(lungs, judged=np.maximum(lungs.share, self.drawn_lungs.judged))

    def opacities(self, chest: Chest, lungs: Lungs) -> Opacities:
        labels = self.given[1].opacities(chest, lungs).labels
        has_only_a_limit = self.accuracy.calibration is None
        if has_only_a_limit and self.drawn_by[1].name != Learned.name:
            return Opacities(labels, self.accuracy)
        drawn = self.drawn_by[1].opacities(chest, self.drawn_lungs)
        if drawn.probability is not None and (changed := (labels > 0) != (drawn.labels > 0)).any():
            near = scipy.ndimage.maximum_filter(chest.volume.share_of(changed) > 0, AROUND_A_CHANGE)
            drawn = replace(drawn, probability=np.where(near, chest.volume.share_of(labels > 0), drawn.probability))
        if has_only_a_limit:
            return Opacities(labels, self.accuracy, probability=drawn.probability)
        if (as_drawn := drawn.confidence_at) is None:
            return replace(drawn, labels=labels)

        def confidence_at(voxels: NDArray) -> NDArray:
            return np.where(drawn.labels[*voxels.T] > 0, as_drawn(voxels), 1)

        return replace(drawn, labels=labels, accuracy=self.accuracy, confidence_at=confidence_at)

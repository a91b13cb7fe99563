"""The classical methods, by the protocol."""

from dataclasses import dataclass

import numpy as np

from CovidScreenLib.core.vocabulary import CONSOLIDATION_ABOVE_HU, GROUND_GLASS_ABOVE_HU, Hounsfield, Mask, Opacity
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.classical.lungs import unsupervised_lungs
from CovidScreenLib.segmentation.classical.spcnn import spcnn_opacities
from CovidScreenLib.segmentation.protocol import Chest, LungMethod, Lungs, Opacities

SPCNN_ACCURACY = Accuracy(detection_limit_percent=1.8, error_scale=2.4)
"""As `evaluate segmenter` measures it; see docs/accuracy.md."""


class Unsupervised:
    name = "unsupervised"

    def lungs(self, chest: Chest) -> Lungs:
        leftwards, backwards, upwards = chest.scan.grid.axes[2]
        lean = backwards / upwards, leftwards / upwards
        share = unsupervised_lungs(chest.volume.hu, chest.body, chest.volume.slice_mm, lean)
        return Lungs(chest.with_sides(share), share, share)


class Paper:
    name = "paper"

    def lungs(self, chest: Chest) -> Lungs:
        lung = paper_lungs(chest.scan.hu)
        share = chest.volume.share_of(lung)
        return Lungs(chest.with_sides(share, lung), share, share)


CLASSICAL_LUNGS: dict[str, LungMethod] = {method.name: method for method in (Unsupervised(), Paper())}


@dataclass(frozen=True)
class Spcnn:
    ground_glass_hu: float = GROUND_GLASS_ABOVE_HU
    consolidation_hu: float = CONSOLIDATION_ABOVE_HU
    name = "spcnn"

    def opacities(self, chest: Chest, lungs: Lungs) -> Opacities:
        volume = chest.volume
        lung = volume.share_of(lungs.labels > 0) > 0.5
        found = spcnn_opacities(volume.hu, lung, volume.slice_mm, self.ground_glass_hu, self.consolidation_hu)
        opaque = volume.enlarge(found > 0, within=lungs.labels)
        labels = volume.enlarge_labels(np.uint8(Opacity.GROUND_GLASS) + (found == Opacity.CONSOLIDATION), opaque)
        return Opacities(labels, SPCNN_ACCURACY)


LUNG_HU = -400
"""The paper's."""
RECIPE_COLUMNS, EROSION_PIXELS, CLOSING_PIXELS = 512, 2, 10
"""The paper gives no radii. These are the usual ones of its recipe, for an image of that width."""


def paper_lungs(hu: Hounsfield) -> Mask:
    """The recipe of Hasan et al., unchanged: it loses dense consolidation and can choose the table."""
    scale = hu.shape[2] / RECIPE_COLUMNS
    lung = np.zeros(hu.shape, bool)
    for z in range(len(hu)):
        # Values below -1000 are clipped to it, so the recipe's -1000..-400 band has no lower end.
        band = hu[z : z + 1] <= LUNG_HU
        regions = morphology.regions_in_plane(band)
        sizes = morphology.count_by_region(regions, band)
        sizes[regions[morphology.border(band.shape)]] = 0
        two_largest = [region for region in np.argsort(sizes)[-2:] if sizes[region]]
        kept = morphology.erode(np.isin(regions, two_largest), EROSION_PIXELS * scale)
        kept = morphology.closing(kept, CLOSING_PIXELS * scale)
        lung[z] = (kept | morphology.holes(kept))[0]
    return lung

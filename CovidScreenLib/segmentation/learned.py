"""The default method: the opacity network, slice by slice inside the anatomy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.progress import portion
from CovidScreenLib.core.resampling import plane_at, resize
from CovidScreenLib.core.vocabulary import PIXEL_MM, Opacity
from CovidScreenLib.networks.running import Sample, run_network
from CovidScreenLib.networks.segmenter_spec import (
    ANATOMY_VOXEL_MM,
    NEIGHBOUR_MM,
    Input,
    Network,
    Output,
    inflation_input,
    inflation_of,
    spec_of,
)
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.anatomy import POSSIBLE, are_tall, coarse, upright_axes
from CovidScreenLib.segmentation.confidence import FAINTEST_SHOWN, evidence_of
from CovidScreenLib.segmentation.morphology import Box, bounding_box
from CovidScreenLib.segmentation.one_slice import false_airless_lung, joined_across_slices
from CovidScreenLib.segmentation.protocol import Chest, Lungs, Opacities, OpacityChances

AROUND_THE_BODY_MM = 12
CONTEXT_MM = 18
"""Of chest wall around the lungs, which the network reads their edge against."""
QUIET_BREATH_CM2 = 160
"""The inflation of lungs whose ends alone are seen: a neck or an abdomen is seldom scanned in a full breath."""
REACH_VOXELS = 2
"""How far beyond the anatomy's coarse lung its thin edges may run."""


@dataclass(frozen=True, eq=False)
class Learned:
    model: ModelFile
    name = "learned"

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy.of(self.model.settings["accuracy"])

    def lungs(self, chest: Chest) -> Lungs:
        share, chances = self.chances(chest)
        return Lungs(chest.with_sides(chest.volume.enlarge(share), share), share, share, chances)

    def opacities(self, chest: Chest, lungs: Lungs) -> Opacities:
        volume, accuracy = chest.volume, self.accuracy
        chances = lungs.chances or self._chances_within(chest, lungs)
        chance, confidence_at = chances.opacity, None
        if accuracy.calibration and volume.continuity is Continuity.VOLUME:
            pieces, evidence = evidence_of(chance, lungs.share, volume)
            confidences = np.concatenate([[np.nan], accuracy.confidence_in(evidence)]).astype(np.float32)
            chance = np.where((confidences < FAINTEST_SHOWN)[pieces], 0, chance)

            def confidence_at(voxels: NDArray) -> NDArray:
                return confidences[pieces[volume.nearest(voxels)]]

        opaque = volume.enlarge(chance, within=lungs.labels)
        labels = volume.enlarge_labels(np.uint8(Opacity.GROUND_GLASS) + (chances.consolidation > 0.5), opaque)
        return Opacities(labels, accuracy, confidence_at, chance=chances.opacity)

    def chances(self, chest: Chest) -> tuple[NDArray, OpacityChances]:
        """Of lung and of opacity, on the working grid."""
        return self._run(chest, chest.anatomy.lung if chest.anatomy else None)

    def _chances_within(self, chest: Chest, lungs: Lungs) -> OpacityChances:
        """Another method's lungs stand in for the anatomy."""
        return self._run(chest, coarse(lungs.share, chest.volume) if chest.anatomy else None)[1]

    def _run(self, chest: Chest, anatomy: NDArray | None) -> tuple[NDArray, OpacityChances]:
        """`anatomy` is the chance of lung on the coarse grid."""
        if caution := self.accuracy.caution:
            chest.warnings.append(caution)
        volume, axes = chest.volume, upright_axes(chest.anatomy.contradictions if chest.anatomy else ())
        one_slice = Input.HU_BELOW not in spec_of(self.model, Network.OPACITY).inputs
        region = None if anatomy is None else scipy.ndimage.maximum_filter(anatomy > POSSIBLE, 2 * REACH_VOXELS + 1)
        if anatomy is None or region is None or one_slice:
            box: Box = (slice(None), *bounding_box(chest.body, round(AROUND_THE_BODY_MM / PIXEL_MM))[1:])
            sample_at = _lone_slices(np.flip(volume.hu[box], axes))
        else:
            box = _working_box(region, volume)
            sample_at = _in_context(volume, anatomy, box, axes)
        lung, opacity, consolidation = (np.zeros(volume.hu.shape, np.float32) for _ in range(3))
        fields = {Output.LUNG: lung, Output.OPACITY: opacity, Output.CONSOLIDATION: consolidation}
        upright = {name: np.flip(field[box], axes) for name, field in fields.items()}
        progress = portion(chest.progress, 0.2, 0.8)
        run_network(self.model, Network.OPACITY, sample_at, upright, chest.device, chest.warnings, progress)
        if region is not None:
            lung[box] *= resize(region, volume.hu.shape, box) > 0.5
        if one_slice and anatomy is not None:
            lung[box] *= ~false_airless_lung(volume.hu[box], resize(anatomy, volume.hu.shape, box))
            opacity[box] = joined_across_slices(opacity[box], lung[box] > 0.5, volume)
        return lung, OpacityChances(opacity, consolidation)


def _lone_slices(hu: NDArray) -> Callable[[int], Sample]:
    unknown = dict.fromkeys((Input.ANATOMY, Input.INFLATION), np.zeros(hu.shape[1:], np.float32))
    return lambda z: dict.fromkeys((Input.HU, Input.HU_BELOW, Input.HU_ABOVE), hu[z]) | unknown


def _in_context(volume: WorkingVolume, anatomy: NDArray, box: Box, axes: tuple[int, ...]) -> Callable[[int], Sample]:
    """The box's slices, with `axes` reversed. Their neighbours may lie beyond the box."""
    lung = anatomy > 0.5
    inflation = inflation_input(inflation_of(lung, (ANATOMY_VOXEL_MM,) * 3) if are_tall(lung) else QUIET_BREATH_CM2)
    hu, step = np.flip(volume.hu[:, *box[1:]], axes), NEIGHBOUR_MM / volume.slice_mm
    votes = np.flip(resize(2 * anatomy - 1, volume.hu.shape, box), axes)
    first = max(len(hu) - box[0].stop, 0) if 0 in axes else box[0].start
    return lambda z: {
        Input.HU: hu[first + z],
        Input.HU_BELOW: plane_at(hu, first + z - step),
        Input.HU_ABOVE: plane_at(hu, first + z + step),
        Input.ANATOMY: votes[z],
        Input.INFLATION: np.broadcast_to(np.float32(inflation), hu.shape[1:]),
    }


def _working_box(region: NDArray, volume: WorkingVolume) -> Box:
    margin = round(CONTEXT_MM / ANATOMY_VOXEL_MM) - REACH_VOXELS
    zooms = np.divide(volume.hu.shape, region.shape)
    return tuple(
        slice(int(span.start * zoom), int(np.ceil(span.stop * zoom)))
        for span, zoom in zip(bounding_box(region, margin), zooms, strict=True)
    )

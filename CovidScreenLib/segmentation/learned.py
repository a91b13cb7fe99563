"""The default method: the opacity network, slice by slice inside the anatomy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.progress import portion
from CovidScreenLib.core.resampling import plane_at, resize
from CovidScreenLib.core.threads import side_by_side, threads
from CovidScreenLib.core.vocabulary import PIXEL_MM, Mask, Opacity, OtherFinding
from CovidScreenLib.networks.segmenter.running import Sample, run_network
from CovidScreenLib.networks.segmenter.spec import (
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
from CovidScreenLib.segmentation.confidence import FAINTEST_SHOWN, bounded, evidence_of
from CovidScreenLib.segmentation.morphology import Box, bounding_box
from CovidScreenLib.segmentation.nodules import nodules_apart
from CovidScreenLib.segmentation.one_slice import false_non_aerated_lung, joined_across_slices
from CovidScreenLib.segmentation.pleura import effusion_of, pleural_air_of
from CovidScreenLib.segmentation.protocol import Chest, Lungs, Opacities, OpacityProbabilities

AROUND_THE_BODY_MM = 12
"""Air around the skin, so that the crop is not taken for an edge of the body."""
CONTEXT_MM = 18
"""Of chest wall around the lungs, which the network reads their edge against."""
REACH_VOXELS = 2
"""How far beyond the anatomy's coarse lung its thin edges may run."""


class Prediction(NamedTuple):
    """Probabilities on the working grid."""

    lung: NDArray
    opacities: OpacityProbabilities
    pleural: dict[OtherFinding, NDArray]


@dataclass(frozen=True, eq=False)
class Learned:
    model: ModelFile
    name = "learned"

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy.of(self.model.settings["accuracy"])

    def lungs(self, chest: Chest) -> Lungs:
        share, probabilities, pleural = self.predict(chest)
        with threads() as pool:
            judged = pool.submit(sum, pleural.values(), share)
            labels = chest.with_sides(share)
        return Lungs(labels, share, judged.result(), probabilities, pleural)

    def opacities(self, chest: Chest, lungs: Lungs) -> Opacities:
        volume, accuracy = chest.volume, self.accuracy
        probabilities = lungs.probabilities or self._probabilities_within(chest, lungs)
        opacity, nodules = nodules_apart(probabilities, lungs.share, volume)
        probability, confidence_at = opacity, None
        if accuracy.calibration and volume.continuity is Continuity.VOLUME:
            components, evidence = evidence_of(probability, lungs.share, volume)
            lungs_ml = np.count_nonzero(lungs.share > 0.5) * volume.voxel_ml
            confidences = np.concatenate([[np.nan], bounded(accuracy.confidence_in(evidence), evidence, lungs_ml)])
            probability, marked = probability.copy(), np.flatnonzero(components > 0)
            probability.flat[marked[confidences[components.flat[marked]] < FAINTEST_SHOWN]] = 0

            def confidence_at(voxels: NDArray) -> NDArray:
                return confidences[components[volume.nearest(voxels)]]

        opaque = volume.enlarge(probability, within=lungs.labels)
        labels = volume.enlarge_labels(np.uint8(Opacity.GROUND_GLASS) + (probabilities.consolidation > 0.5), opaque)
        other = {} if nodules is None else {OtherFinding.NODULE: nodules}
        return Opacities(labels, accuracy, confidence_at, probability=opacity, other_findings=other)

    def predict(self, chest: Chest) -> Prediction:
        return self._run(chest, chest.anatomy.lung if chest.anatomy else None)

    def _probabilities_within(self, chest: Chest, lungs: Lungs) -> OpacityProbabilities:
        """Another method's lungs stand in for the anatomy."""
        return self._run(chest, coarse(lungs.share, chest.volume) if chest.anatomy else None).opacities

    def _run(self, chest: Chest, prior: NDArray | None) -> Prediction:
        """`prior` is the probability of lung on the coarse grid."""
        if caution := self.accuracy.caution:
            chest.warnings.append(caution)
        volume, axes = chest.volume, upright_axes(chest.anatomy.orientation_flags if chest.anatomy else ())
        spec = spec_of(self.model, Network.OPACITY)
        one_slice = Input.HU_BELOW not in spec.inputs
        box: Box | None = None
        if prior is None or one_slice:
            box = (slice(None), *bounding_box(chest.body, round(AROUND_THE_BODY_MM / PIXEL_MM))[1:])
        priors = _Priors.of(prior, chest.anatomy.pleura, volume, box) if prior is not None and chest.anatomy else None
        box = priors.box if priors else box
        assert box
        if priors and not one_slice:
            sample_at = _in_context(volume, priors, axes)
        else:
            sample_at = _lone_slices(np.flip(volume.hu[box], axes))
        fields = {name: np.zeros(volume.hu.shape, np.float32) for name in spec.outputs}
        upright = {name: np.flip(field[box], axes) for name, field in fields.items()}
        progress = portion(chest.progress, 0.2, 0.8)
        run_network(self.model, Network.OPACITY, sample_at, upright, chest.device, chest.warnings, progress)

        lung, opacity, hu = fields[Output.LUNG], fields[Output.OPACITY], volume.hu[box]
        pleural = _within_the_anatomy(fields, priors, volume) if priors else {}
        if priors and one_slice:
            lung[box] *= ~false_non_aerated_lung(hu, priors.lung)
            opacity[box] = joined_across_slices(opacity[box], lung[box] > 0.5, volume)
        return Prediction(
            lung, OpacityProbabilities(opacity, fields[Output.CONSOLIDATION], fields.get(Output.NODULE)), pleural
        )


@dataclass(frozen=True, eq=False)
class _Priors:
    """What the anatomy network says, in a box of the working grid."""

    box: Box
    lung: NDArray
    pleura: NDArray
    within_reach: Mask
    inflation: float | None
    """As `Input.INFLATION`, if the lungs are whole enough to tell."""

    @classmethod
    def of(cls, lung: NDArray, pleura: NDArray, volume: WorkingVolume, box: Box | None) -> "_Priors":
        """From the coarse grid. By default the box lies closely around the lungs."""
        region = scipy.ndimage.maximum_filter(lung + np.abs(pleura) > POSSIBLE, 2 * REACH_VOXELS + 1)
        box, likely = box or _working_box(region, volume), lung > 0.5
        of_lung, of_pleura, reach = side_by_side(
            partial(resize, shape=volume.hu.shape, part=box), (lung, pleura, region)
        )
        inflation = inflation_input(inflation_of(likely, (ANATOMY_VOXEL_MM,) * 3)) if are_tall(likely) else None
        return cls(box, of_lung, of_pleura, reach > 0.5, inflation)


def _within_the_anatomy(
    fields: dict[Output, NDArray], priors: _Priors, volume: WorkingVolume
) -> dict[OtherFinding, NDArray]:
    """Settles the lung in place, and returns what lies in the pleural space if the model looks for that."""
    box, pleural = priors.box, (Output.FINE_EFFUSION, Output.FINE_PLEURAL_AIR)
    bounded_fields = [fields[name][box] for name in (Output.LUNG, *pleural) if name in fields]
    list(side_by_side(lambda field: np.multiply(field, priors.within_reach, out=field), bounded_fields))
    if Output.FINE_EFFUSION not in fields:
        return {}
    lung, hu, (fluid, air) = fields[Output.LUNG][box], volume.hu[box], (fields[name] for name in pleural)
    fluid[box] = effusion_of(fluid[box], lung, hu, (priors.lung, priors.pleura), volume.spacing)
    air[box] = pleural_air_of(air[box], lung, hu, volume.spacing)
    return {OtherFinding.EFFUSION: fluid, OtherFinding.PLEURAL_AIR: air}


def _lone_slices(hu: NDArray) -> Callable[[int], Sample]:
    unknown = dict.fromkeys(Input, np.zeros(hu.shape[1:], np.float32))
    return lambda z: unknown | dict.fromkeys((Input.HU, Input.HU_BELOW, Input.HU_ABOVE), hu[z])


def _in_context(volume: WorkingVolume, priors: _Priors, axes: tuple[int, ...]) -> Callable[[int], Sample]:
    """The box's slices, with `axes` reversed. Their neighbours may lie beyond the box."""
    box = priors.box
    hu, step = np.flip(volume.hu[:, *box[1:]], axes), NEIGHBOUR_MM / volume.slice_mm
    of_lung, of_pleura = np.flip(priors.lung, axes), np.flip(priors.pleura, axes)
    first = max(len(hu) - box[0].stop, 0) if 0 in axes else box[0].start
    return lambda z: {
        Input.HU: hu[first + z],
        Input.HU_BELOW: plane_at(hu, first + z - step),
        Input.HU_ABOVE: plane_at(hu, first + z + step),
        Input.ANATOMY: 2 * of_lung[z] - 1,
        Input.PLEURA: of_pleura[z],
        Input.INFLATION_KNOWN: np.broadcast_to(np.float32(priors.inflation is not None), hu.shape[1:]),
        Input.INFLATION: np.broadcast_to(np.float32(priors.inflation or 0), hu.shape[1:]),
    }


def _working_box(region: NDArray, volume: WorkingVolume) -> Box:
    margin = round(CONTEXT_MM / ANATOMY_VOXEL_MM) - REACH_VOXELS
    zooms = np.divide(volume.hu.shape, region.shape)
    return tuple(
        slice(int(span.start * zoom), int(np.ceil(span.stop * zoom)))
        for span, zoom in zip(bounding_box(region, margin), zooms, strict=True)
    )

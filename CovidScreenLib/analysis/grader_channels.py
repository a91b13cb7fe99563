"""A scan and what its segmentation believed, as the 3D-CNN's input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.grade import Opinion
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.threads import one_blas_thread
from CovidScreenLib.core.vocabulary import AIR_HU, Labels, Side
from CovidScreenLib.networks.grader.spec import LEVELS, WINDOW_HU, Box, Channel, InputSpec, Layout
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.segmenter.spec import USUAL_INFLATION_CM2, inflation_of
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.anatomy import coarse, upright_axes
from CovidScreenLib.segmentation.confidence import SOLID_ABOVE_HU
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.segmenting import Segmentation

HAZE_FROM_HU, HAZE_SPAN_HU = 30, 300
"""Above the patient's own lung: healthy lung is uneven by the first, and plain ground glass rises by the second."""
AERATED_PERCENTILE = 30
"""Of a lung's density. Unlike the median, it is healthy lung in moderate disease too."""


@dataclass(frozen=True, eq=False)
class _Part:
    """One lung's box, on the working grid."""

    side: Side
    box: Box
    scan_indices: tuple[NDArray, ...]
    """Along each axis, the scan's voxel at the centre of each of the box's."""
    reversed_axes: tuple[int, ...]
    """Those that set the chest upright, whatever its header says."""

    def sample(self, labels: Labels) -> Labels:
        z, y, x = self.scan_indices
        return labels[z[:, None], y].take(x, 2)

    def shrunk(self, field: NDArray, spec: InputSpec) -> NDArray[np.uint8]:
        levels = (resize(field, spec.pyramid[0]).clip(0, 1) * LEVELS).round().astype(np.uint8)
        return np.flip(levels[..., ::-1] if self.side is Side.LEFT else levels, self.reversed_axes)


def opinion_of(inputs: Inputs, masks: Segmentation, warnings: list[Notice]) -> Opinion:
    assert inputs.grader
    grader = TrainedGrader(inputs.grader)
    probabilities = grader.by_class(grader_input(grader.spec, inputs.scan, masks), inputs.options.device, warnings)
    is_validated = grader.decides and masks.confidence_at is not None
    is_untouched = inputs.methods.opacities.name == Learned.name
    return Opinion(probabilities, decides=is_validated and is_untouched, advises=is_validated and not is_untouched)


@one_blas_thread()
def grader_input(spec: InputSpec, scan: Scan, masks: Segmentation) -> NDArray[np.uint8]:
    """`[channel, part, z, y, x]`"""
    masks = masks.with_the_headers_sides()
    if spec.layout is not Layout.CONTEXT:
        return spec.prepare(scan.hu, masks.lungs, masks.opacities)
    volume, above_limit = masks.probabilities.volume, masks.confidence_at is None and _is_above_limit(masks)
    inflation = inflation_of(masks.probabilities.lung > 0.5, volume.spacing) / (2 * USUAL_INFLATION_CM2)
    prepared = np.zeros((len(Channel), len(Side), *spec.pyramid[0]), np.uint8)
    prepared[Channel.INFLATION] = round(min(inflation, 1) * LEVELS)
    for number, part in enumerate(_parts(spec, masks)):
        for channel, field in _fields(part, masks, spec.lung_mask, above_limit):
            prepared[channel, number] = part.shrunk(field, spec)
    return prepared


def reversed_axes(spec: InputSpec, masks: Segmentation) -> tuple[int, ...]:
    return upright_axes(masks.orientation_flags) if spec.layout is Layout.CONTEXT else ()


def on_input_grid(spec: InputSpec, masks: Segmentation, labels: Labels) -> NDArray[np.uint8]:
    """`[part, z, y, x]`: how much of each voxel has its part's `Side` in `labels`, out of LEVELS."""
    return np.stack([part.shrunk(part.sample(labels) == part.side, spec) for part in _parts(spec, masks)])


def _is_above_limit(masks: Segmentation) -> bool:
    """A method with no confidence in single opacities is sure of all of them or none, as it is for the grade."""
    opaque = masks.lungs[masks.opacities > 0]
    limit = masks.accuracy.detection_limit_percent / 100
    return any(np.count_nonzero(opaque == side) > limit * np.count_nonzero(masks.lungs == side) for side in Side)


def _parts(spec: InputSpec, masks: Segmentation) -> Iterator[_Part]:
    volume = masks.probabilities.volume
    centres = volume.scan_centres()
    for side, scan_box in zip(Side, spec.boxes(masks.lungs), strict=True):
        box = tuple(_within(own, span) for own, span in zip(centres, scan_box, strict=True))
        indices = tuple(own[span] for own, span in zip(centres, box, strict=True))
        yield _Part(side, box, indices, reversed_axes(spec, masks))


def _within(centres: NDArray, span: slice) -> slice:
    start, stop = np.searchsorted(centres, (span.start, span.stop)).tolist()
    return slice(min(start, len(centres) - 1), max(stop, start + 1))


def _fields(part: _Part, masks: Segmentation, blank: bool, above_limit: bool) -> Iterator[tuple[Channel, NDArray]]:
    probabilities, (low, high) = masks.probabilities, WINDOW_HU
    hu, either_lung = probabilities.volume.hu[part.box], probabilities.lung[part.box] > 0.5
    lung = either_lung & (part.sample(masks.lungs) == part.side)
    yield Channel.LUNG, lung
    image = (hu.clip(low, high) - low) / (high - low)
    yield Channel.IMAGE, image * lung if blank else image

    tissue = _without_vessels(hu)
    aerated_hu = np.percentile(tissue[lung][::7], AERATED_PERCENTILE) if lung.any() else AIR_HU
    yield Channel.DENSITY, lung * (1 - tissue / AIR_HU)
    yield Channel.HAZE, lung * ((tissue - np.float32(aerated_hu + HAZE_FROM_HU)) / HAZE_SPAN_HU).clip(0, 1)

    marked = lung & (part.sample(masks.opacities) > 0)
    confidence = np.zeros(hu.shape, np.float32)
    if masks.confidence_at:
        confidence[marked] = np.nan_to_num(masks.confidence_at(_on_the_scan(marked, part.scan_indices)))
    else:
        confidence[marked] = above_limit
    yield Channel.CONFIDENCE, confidence
    opacity = confidence if probabilities.opacity is None else lung * probabilities.opacity[part.box]
    yield Channel.OPACITY, opacity
    yield Channel.SOLID, opacity * (hu > SOLID_ABOVE_HU)
    if probabilities.anatomy is not None and probabilities.judged is not None:
        beyond_the_mask = np.maximum(probabilities.anatomy - coarse(probabilities.judged, probabilities.volume), 0)
        yield Channel.MISSED, ~either_lung * resize(beyond_the_mask, probabilities.lung.shape, part.box)


def _without_vessels(hu: NDArray) -> NDArray:
    """The darkest of each 3 x 3 pixels."""
    padded = np.pad(hu, ((0, 0), (1, 1), (1, 1)), "edge")
    rows = np.minimum(np.minimum(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    return np.minimum(np.minimum(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])


def _on_the_scan(marked: NDArray, scan_indices: Sequence[NDArray]) -> NDArray:
    return np.column_stack([own[places] for own, places in zip(scan_indices, np.nonzero(marked), strict=True)])

"""A scan's lobes, from its lungs and its image, and whether a lung seems to have lost one."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.threads import one_blas_thread
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Lobe, Side, Spacing
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.anatomy import are_tall, upright_axes
from CovidScreenLib.segmentation.lobes.estimate import LobesNotFound, LungSample, estimate_fissures
from CovidScreenLib.segmentation.lobes.fissures import SEEN_FROM_SHARE, Fissure, Trace
from CovidScreenLib.segmentation.lobes.painting import LobeRange, lobe_ranges, paint_lobes
from CovidScreenLib.segmentation.lobes.tracing import trace_fissures
from CovidScreenLib.segmentation.sides import are_swapped

TOO_SMALL = 2.5
"""Standard deviations. Two of 40 people with five lobes differ by more, and so do most simulated lobectomies."""
TOO_SMALL_WITHOUT_ITS_FISSURE = 1.5
"""A fissure that should show and does not is a second sign, so less of a difference will do."""
PLAINLY_SEEN_SHARE = 0.45
"""A scan that shows this much of the other lung's oblique fissure should show some of this lung's, if it is clear."""
HAZY_FROM_HU, MOST_HAZY_SHARE = -600, 0.1
"""Vessels alone make up less of a lung. With more, disease or low inspiration may hide a fissure."""
_OBLIQUE = {Side.RIGHT: Fissure.RIGHT_OBLIQUE, Side.LEFT: Fissure.LEFT_OBLIQUE}

LEAST_SHARE_OF_OTHER_LUNG = 0.25
"""The network has seen only pairs of lungs."""
LUNG_SPAN_MM = (30, 600)
"""Of each lung, along any axis. Beyond this the spacing is wrong, and the work would be without bound."""
COARSEST_VOXEL_MM = 10
"""The gap between two lobes' vessels is about this wide."""


@dataclass(frozen=True)
class LobeCalibration:
    """What a lobe model's training measured on left-out people, as its file keeps it."""

    shift_mm: dict[str, float]
    """By fissure: how far the estimate lies above or below it on average, in all but a tenth of left-out people."""
    local_mm: dict[str, float]
    """Likewise, at all but a tenth of its points."""
    usual_imbalance: float
    imbalance_deviation: float
    """Of `imbalance`, in people with five lobes."""

    @classmethod
    def of(cls, model: ModelFile) -> LobeCalibration:
        with model.refusing_misfits():
            return cls(**model.settings["calibration"])


def imbalance(volume_ml: Mapping[Side, float]) -> float:
    """Between the lungs' difference and their ratio: the ratio alone grows in low inspiration, as the heart stays."""
    right, left = volume_ml[Side.RIGHT], volume_ml[Side.LEFT]
    return (right - left) / math.sqrt(right + left)


def clear_lungs(hu: Hounsfield, sample: LungSample) -> list[Side]:
    hazy = sample.like(hu) > HAZY_FROM_HU
    return [side for side in Side if hazy[sample.labels == side.value].mean() < MOST_HAZY_SHARE]


def lost_lobes(
    volume_ml: Mapping[Side, float],
    seen_share: Mapping[Fissure, float],
    usual: LobeCalibration,
    clear: Collection[Side] = (),
) -> dict[Side, Notice]:
    """The other lobes of a lung that has lost one swell, but not by all that was lost."""
    deviations = (imbalance(volume_ml) - usual.usual_imbalance) / usual.imbalance_deviation
    side, other = (Side.LEFT, Side.RIGHT) if deviations > 0 else (Side.RIGHT, Side.LEFT)
    unseen = [fissure for fissure in Fissure if fissure.side is side and seen_share[fissure] < SEEN_FROM_SHARE]
    should_show = side in clear and _OBLIQUE[side] in unseen and seen_share[_OBLIQUE[other]] >= PLAINLY_SEEN_SHARE
    if not unseen or abs(deviations) < (TOO_SMALL_WITHOUT_ITS_FISSURE if should_show else TOO_SMALL):
        return {}
    fissures = "its fissures are" if len(unseen) > 1 else f"its {unseen[0].split()[-1]} fissure is"
    sentence = (
        "The {side} lung may have lost a lobe, by surgery or collapse: it is only {share:.0%} of the other's size, "
        "and {fissures} not seen."
    )
    share = volume_ml[side] / volume_ml[other]
    return {side: Notice("lobe_loss_suspected", sentence, side=side.name.lower(), share=share, fissures=fissures)}


@dataclass(frozen=True, eq=False)
class FoundLobes:
    labels: Labels
    """`Lobe` values on the scan's grid, wherever there is lung."""
    lost_lobe: dict[Side, Notice]
    """For a lung that seems to have lost one. Its `labels` then mean little."""
    model_sha256: str
    traces: dict[Fissure, Trace]
    sample: LungSample
    calibration: LobeCalibration
    reversed_axes: tuple[int, ...]
    """To make the scan upright, as it is for `traces` and `sample`."""

    @property
    def seen(self) -> dict[Fissure, bool]:
        return {fissure: trace.seen for fissure, trace in self.traces.items()}

    @property
    def seen_share(self) -> dict[Fissure, float]:
        return {fissure: trace.seen_share for fissure, trace in self.traces.items()}

    @one_blas_thread()
    def ranges(self, opacities: Labels) -> dict[Lobe, LobeRange]:
        """For the uncertainty of the fissures alone, not that of the lungs or the opacities."""
        surfaces = {fissure: trace.surface for fissure, trace in self.traces.items()}
        shift, local = (
            {fissure: trace.margins(estimated_mm[fissure]) for fissure, trace in self.traces.items()}
            for estimated_mm in (self.calibration.shift_mm, self.calibration.local_mm)
        )
        lobes, opacities = np.flip(self.labels, self.reversed_axes), np.flip(opacities, self.reversed_axes)
        return lobe_ranges(lobes, opacities, self.sample, surfaces, shift, local)


@one_blas_thread()
def find_lobes(
    hu: Hounsfield | None,
    lungs: Labels,
    spacing: Spacing,
    orientation_flags: Collection[Output] = (),
    effusion_ml: Mapping[Side, float] | None = None,
    *,
    model: ModelFile,
    folds: Sequence[int] | None = None,
) -> FoundLobes:
    """Without `hu`, from the lungs' shape alone. Raises LobesNotFound."""
    is_mirrored = are_swapped(lungs)
    if (Output.MIRRORED in orientation_flags and not is_mirrored) or Output.TURNED in orientation_flags:
        raise LobesNotFound(
            "sides_unknown", "The anatomy contradicts the scan's right and left, so the lobes cannot be named."
        )
    axes = upright_axes(tuple(orientation_flags)) + ((2,) if is_mirrored else ())
    upright = np.flip(lungs, axes)
    sample = LungSample.of(upright, spacing)
    _require_two_lungs(sample)
    estimates, calibration = estimate_fissures(sample, model, folds), LobeCalibration.of(model)
    if hu is None or max(spacing) > COARSEST_VOXEL_MM:
        traces = {fissure: Trace(surface) for fissure, surface in estimates.items()}
    else:
        traces = trace_fissures(np.flip(hu, axes), upright, spacing, sample, estimates)
    labels = paint_lobes(upright, spacing, {fissure: trace.surface for fissure, trace in traces.items()})
    # A lung that fluid presses is small for that reason.
    room_ml = {side: sample.volume_ml(side) + (effusion_ml or {}).get(side, 0) for side in Side}
    clear = [] if hu is None else clear_lungs(np.flip(hu, axes), sample)
    lost = lost_lobes(room_ml, {fissure: trace.seen_share for fissure, trace in traces.items()}, calibration, clear)
    return FoundLobes(
        np.ascontiguousarray(np.flip(labels, axes)), lost, model.sha256, traces, sample, calibration, axes
    )


def _require_two_lungs(sample: LungSample) -> None:
    if not are_tall(sample.labels > 0, sample.steps[0]):
        raise LobesNotFound("too_little_lung", "The scan shows too little of the lungs to tell their lobes apart.")
    smaller, larger = sorted(Side, key=sample.volume_ml)
    if sample.volume_ml(smaller) < LEAST_SHARE_OF_OTHER_LUNG * sample.volume_ml(larger):
        sentence = "The {side} lung is missing or very small, so no lobes are outlined."
        raise LobesNotFound("one_lung", sentence, side=smaller.name.lower())
    spans = np.ravel([np.ptp(points, axis=1) for points in sample.points.values()])
    if not all(LUNG_SPAN_MM[0] < span < LUNG_SPAN_MM[1] for span in spans):
        raise LobesNotFound(
            "impossible_size", "The lungs have no adult's size, so no lobes are outlined. Check the scan's spacing."
        )

"""Whether a lung seems to have lost a lobe. Its other lobes then swell, but not by all that was lost."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Hounsfield, Side
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.lobes.estimate import LungSample
from CovidScreenLib.segmentation.lobes.fissures import SEEN_FROM_SHARE, Fissure


@dataclass(frozen=True)
class LobeCalibration:
    """What a lobe model's training measured on left-out people, as its file keeps it."""

    shift_mm: dict[str, float]
    """By fissure: how far the estimate lies above or below it on average, in all but a tenth of left-out people."""
    local_mm: dict[str, float]
    """Likewise, at all but a tenth of its points."""
    usual_imbalance: float
    imbalance_deviation: float
    """Of `lost_lobe.imbalance`, in people with five lobes."""

    @classmethod
    def of(cls, model: ModelFile) -> LobeCalibration:
        with model.refusing_misfits():
            return cls(**model.settings["calibration"])


TOO_SMALL = 2.5
"""Standard deviations. Two of 40 people with five lobes differ by more, and so do most simulated lobectomies."""
TOO_SMALL_WITHOUT_ITS_FISSURE = 1.5
"""A fissure that should show and does not is a second sign, so less of a difference will do."""
PLAINLY_SEEN_SHARE = 0.45
"""A scan that shows this much of the other lung's oblique fissure should show some of this lung's, if it is clear."""
HAZY_FROM_HU, MOST_HAZY_SHARE = -600, 0.1
"""Vessels alone make up less of a lung. With more, disease or low inspiration may hide a fissure."""
_OBLIQUE = {Side.RIGHT: Fissure.RIGHT_OBLIQUE, Side.LEFT: Fissure.LEFT_OBLIQUE}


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

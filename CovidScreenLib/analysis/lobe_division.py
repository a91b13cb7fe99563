"""The lungs divided into lobes, whoever drew them."""

from dataclasses import dataclass, field

import numpy as np

from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.core.notices import Notice, joined
from CovidScreenLib.core.vocabulary import Labels, Lobe, Side
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.lobes.estimate import LobesNotFound
from CovidScreenLib.segmentation.lobes.finding import find_lobes

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Division:
    method: str
    labels: Labels | None
    """`Lobe` values, each within its own lung. None if no lobe can be named."""
    not_scored_because: str | None = None
    fissures: dict[str, str] | None = None
    """Whether each was seen or estimated. None for lobes that a user gave or corrected."""
    volume_ranges_ml: dict[Lobe, Span] = field(default_factory=dict)
    involvement_ranges_percent: dict[Lobe, Span] = field(default_factory=dict)
    """Like the volumes', from the uncertainty of the fissures alone."""
    model_sha256: str | None = None
    loss_suspected: tuple[Side, ...] = ()


OWN = "learned"


@dataclass(frozen=True)
class Setting:
    """What else is known of the chest that bears on its lobes."""

    continuity: Continuity
    orientation_flags: tuple[Output, ...]
    effusion_ml: dict[Side, float] | None
    """With any pleural air, since both press the lung."""


def own_lobes(inputs: Inputs, lungs: Labels, opacities: Labels, setting: Setting) -> Division:
    scan, missing = inputs.scan, inputs.edits.missing_lobes
    if inputs.lobe_model is None:
        return Division(OWN, None, Notice("no_lobe_model", "Lobes were not looked for."))
    if setting.continuity is Continuity.UNRELATED:
        sentence = "Lobes cannot be found in slices that do not continue one another."
        return Division(OWN, None, Notice("unrelated_slices", sentence))
    try:
        found = find_lobes(
            scan.hu, lungs, scan.spacing, setting.orientation_flags, setting.effusion_ml, model=inputs.lobe_model
        )
    except LobesNotFound as error:
        return Division(OWN, None, error.notice)
    labels, ranges = found.labels, found.ranges(opacities)
    declared = {lobe.side for lobe in missing}
    suspected = {side: sentence for side, sentence in found.lost_lobe.items() if side not in declared}
    for side in (*suspected, *declared):  # What is left has moved and swollen, and a wrong name is worse than none.
        left_over = [lobe for lobe in Lobe if lobe.side is side and lobe not in missing]
        for plane, sides in zip(labels, lungs, strict=True):
            np.putmask(plane, sides == side, left_over[0] if len(left_over) == 1 else 0)
    whole = set(Side) - declared - set(suspected)
    fissures = {str(own): "seen" if seen else "estimated" for own, seen in found.seen.items() if own.side in whole}
    ranges = {lobe: own for lobe, own in ranges.items() if lobe.side in whole}
    return Division(
        method=OWN,
        labels=labels if whole or labels.any() else None,
        not_scored_because=joined(suspected.values()),
        fissures=fissures or None,
        volume_ranges_ml={lobe: own.volume_ml for lobe, own in ranges.items()},
        involvement_ranges_percent={lobe: own.involvement_percent for lobe, own in ranges.items()},
        model_sha256=found.model_sha256,
        loss_suspected=tuple(suspected),
    )

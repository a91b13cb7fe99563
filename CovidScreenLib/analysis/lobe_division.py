"""The lungs divided into lobes, whoever drew them."""

from dataclasses import dataclass, field

import numpy as np

from CovidScreenLib.core.vocabulary import Labels, Lobe, Side
from CovidScreenLib.networks.segmenter_spec import Output
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.lobes.finding import LobesNotFound, find_lobes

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
    """Like the volumes', from doubt about the fissures alone."""
    model_sha256: str | None = None


OWN = "learned"


@dataclass(frozen=True)
class Setting:
    """What else is known of the chest that bears on its lobes."""

    continuity: Continuity
    contradictions: tuple[Output, ...]
    effusion_ml: dict[Side, float] | None


def own_lobes(scan: Scan, lungs: Labels, opacities: Labels, setting: Setting) -> Division:
    if setting.continuity is Continuity.UNRELATED:
        return Division(OWN, None, "Lobes cannot be found in slices that do not continue one another.")
    try:
        found = find_lobes(scan.hu, lungs, scan.spacing, setting.contradictions, setting.effusion_ml)
    except LobesNotFound as error:
        return Division(OWN, None, str(error))
    labels, ranges = found.labels, found.ranges(opacities)
    for side in found.lost_lobe:  # Which lobes are left is unknown, and a wrong name is worse than none.
        for plane, sides in zip(labels, lungs, strict=True):
            np.putmask(plane, sides == side, 0)
    fissures = {fissure: seen for fissure, seen in found.seen.items() if fissure.side not in found.lost_lobe}
    return Division(
        method=OWN,
        labels=labels if fissures else None,
        not_scored_because=" ".join(found.lost_lobe.values()) or None,
        fissures={str(fissure): "seen" if seen else "estimated" for fissure, seen in fissures.items()} or None,
        volume_ranges_ml={lobe: own.volume_ml for lobe, own in ranges.items()},
        involvement_ranges_percent={lobe: own.involvement_percent for lobe, own in ranges.items()},
        model_sha256=found.model_sha256,
    )

"""The change in each lung, region and lobe, and whether it is more than the measurement's error."""

import math
from enum import StrEnum
from typing import NamedTuple, TypedDict

import numpy as np

from CovidScreenLib.analysis.findings import Findings, Region
from CovidScreenLib.analysis.measurements import LOBES
from CovidScreenLib.analysis.regions import measure_regions
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.follow_up.legend import Change
from CovidScreenLib.follow_up.visit import Visit

LEAST_ERROR_POINTS = 0.5
"""Even true masks of a lung differ by this much when their voxels fall differently."""
MISPLACED_SHARE = 0.15
"""How much of an unchanged opacity the registration may show as new on one edge and resolved on the other."""


class Trend(StrEnum):
    INCREASED = "increased"
    DECREASED = "decreased"
    WITHIN_ERROR = "within error"
    NOT_COMPARABLE = "not comparable"


class RegionChange(TypedDict):
    lung: str
    region: str
    """Such as whole, upper (a third of the lung) or upper lobe."""
    earlier_percent: float
    later_percent: float
    change_points: float
    error_points: float
    trend: Trend
    earlier_ml: float
    later_ml: float
    new_ml: float
    persisting_ml: float
    resolved_ml: float
    """These three are volumes in the later visit's lungs."""
    earlier_ground_glass_ml: float | None
    later_ground_glass_ml: float | None
    earlier_consolidation_ml: float | None
    later_consolidation_ml: float | None
    earlier_score: int | None
    later_score: int | None
    """Of a lobe."""


class Share(NamedTuple):
    ml: float
    percent: float


def measure_changes(earlier: Findings, later: Visit, change_map: Labels, comparable: bool) -> list[RegionChange]:
    no_density = np.broadcast_to(np.int16(0), change_map.shape)

    def tallied(as_ground_glass: Change, as_consolidation: Change | None = None) -> list[Region]:
        labels = np.array([0, *((own is as_ground_glass) + 2 * (own is as_consolidation) for own in Change)], np.uint8)
        return measure_regions(no_density, later.lungs, labels[change_map], later.spacing)

    rows = []
    for now, gone in zip(tallied(Change.NEW, Change.PERSISTING), tallied(Change.RESOLVED), strict=True):
        lung, region = now["lung"], now["region"]
        parts = ((now, "ground_glass"), (now, "consolidation"), (gone, "ground_glass"))
        shares = [Share(row[f"{label}_ml"], row[f"{label}_percent"]) for row, label in parts]
        before, after = (visit.region(lung, region) for visit in (earlier, later.findings))
        rows.append(_change(earlier, before, later.findings, after, shares, comparable))
    return rows


def measure_lobe_changes(earlier: Findings, later: Visit, change_map: Labels, comparable: bool) -> list[RegionChange]:
    """Of the lobes that both visits name."""
    if later.lobes is None:
        return []
    before, after = _lobes_as_regions(earlier), _lobes_as_regions(later.findings)
    changed = change_map > 0
    lobes, changes, voxel_ml = later.lobes[changed], change_map[changed], math.prod(later.spacing) / 1000
    rows = []
    for part in LOBES:
        if part in before and part in after:
            volumes = np.bincount(changes[lobes == part.lobe], minlength=len(Change) + 1)[1:] * voxel_ml
            shares = [Share(round(ml, 1), 100 * ml / after[part]["volume_ml"]) for ml in volumes.tolist()]
            rows.append(_change(earlier, before[part], later.findings, after[part], shares, comparable))
    return rows


def _lobes_as_regions(findings: Findings) -> dict[str, Region]:
    regions = {}
    for row in findings.lobes["by_lobe"] if findings.lobes else []:
        lung, level = row["lobe"].split()
        if row["volume_ml"]:
            regions[row["lobe"]] = row | {"lung": lung, "region": f"{level} lobe"}
    return regions


def _change(
    earlier: Findings, before: Region, later: Findings, after: Region, shares: list[Share], comparable: bool
) -> RegionChange:
    """`shares` are the new, persisting and resolved parts of the later region."""
    first, second = before["involvement_percent"], after["involvement_percent"]
    new, persisting, resolved = shares
    # Unchanged disease takes up another share of a region that another breath has reshaped.
    rim = min(new.percent, resolved.percent, MISPLACED_SHARE * persisting.percent)
    by_breath = abs(persisting.percent + resolved.percent - first) + rim
    by_method = math.hypot(_range_error(earlier, before, second > first), _range_error(later, after, first > second))
    undetectable = max(_least_error(earlier, before), _least_error(later, after))
    change, error = round(second - first, 2), round(max(by_method, undetectable) + by_breath, 2)
    return RegionChange(
        lung=after["lung"],
        region=after["region"],
        earlier_percent=first,
        later_percent=second,
        change_points=change,
        error_points=error,
        trend=_trend(change, error) if comparable else Trend.NOT_COMPARABLE,
        earlier_ml=before["opacity_ml"],
        later_ml=after["opacity_ml"],
        new_ml=new.ml,
        persisting_ml=persisting.ml,
        resolved_ml=resolved.ml,
        earlier_ground_glass_ml=before["ground_glass_ml"],
        later_ground_glass_ml=after["ground_glass_ml"],
        earlier_consolidation_ml=before["consolidation_ml"],
        later_consolidation_ml=after["consolidation_ml"],
        earlier_score=before.get("score"),
        later_score=after.get("score"),
    )


def _trend(change: float, error: float) -> Trend:
    if abs(change) <= error:
        return Trend.WITHIN_ERROR
    return Trend.INCREASED if change > 0 else Trend.DECREASED


def _range_error(findings: Findings, region: Region, upwards: bool) -> float:
    """How far the range reaches towards the other visit.

    A lobe has its own. A region has its lung's, which grows with the root of the involvement.
    """
    if own := region.get("involvement_range_percent"):
        return abs(own[upwards] - region["involvement_percent"])
    percent = findings.involvement_percent[region["lung"]]
    if not findings.involvement_range_percent or not percent:
        return 0.0
    low, high = findings.involvement_range_percent[region["lung"]]
    return (high - percent if upwards else percent - low) * math.sqrt(region["involvement_percent"] / percent)


def _least_error(findings: Findings, region: Region) -> float:
    """The detection limit is a share of the whole lung, and all of that volume may lie in one region."""
    points, lung_ml = max(findings.detection_limit_percent, LEAST_ERROR_POINTS), findings.lung_volume_ml[region["lung"]]
    return min(100, points * lung_ml / region["volume_ml"]) if region["volume_ml"] else points

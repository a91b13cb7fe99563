"""The change in each lung and region, and whether it is more than the measurement's error."""

import math
from enum import StrEnum
from typing import TypedDict

import numpy as np

from CovidScreenLib.analysis.findings import Findings, Region
from CovidScreenLib.analysis.regions import measure_regions
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.export.wording import regions_of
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
    """The last three are volumes in the later visit's lungs."""


def measure_changes(earlier: Findings, later: Visit, change_map: Labels, comparable: bool) -> list[RegionChange]:
    no_density = np.broadcast_to(np.int16(0), change_map.shape)
    mapped = [
        measure_regions(no_density, later.lungs, (change_map == change).view(np.uint8), later.spacing)
        for change in Change
    ]
    before, after = regions_of(earlier), regions_of(later.findings)
    rows = []
    for new, persisting, resolved in zip(*mapped, strict=True):
        key = new["lung"], new["region"]
        first, second = before[key]["involvement_percent"], after[key]["involvement_percent"]
        # Unchanged disease takes up another share of a region that another breath has reshaped.
        gained, kept, lost = (part["involvement_percent"] for part in (new, persisting, resolved))
        by_breath = abs(kept + lost - first) + min(gained, lost, MISPLACED_SHARE * kept)
        visits = ((earlier, before[key], second > first), (later.findings, after[key], first > second))
        by_method = math.hypot(*(_range_error(*visit) for visit in visits))
        undetectable = max(_least_error(findings, region) for findings, region, _ in visits)
        change, error = round(second - first, 2), round(max(by_method, undetectable) + by_breath, 2)
        rows.append(
            RegionChange(
                lung=key[0],
                region=key[1],
                earlier_percent=first,
                later_percent=second,
                change_points=change,
                error_points=error,
                trend=_trend(change, error) if comparable else Trend.NOT_COMPARABLE,
                earlier_ml=before[key]["opacity_ml"],
                later_ml=after[key]["opacity_ml"],
                new_ml=new["opacity_ml"],
                persisting_ml=persisting["opacity_ml"],
                resolved_ml=resolved["opacity_ml"],
            )
        )
    return rows


def _trend(change: float, error: float) -> Trend:
    if abs(change) <= error:
        return Trend.WITHIN_ERROR
    return Trend.INCREASED if change > 0 else Trend.DECREASED


def _range_error(findings: Findings, region: Region, upwards: bool) -> float:
    """How far the lung's range reaches towards the other visit. Ranges grow with the root of the involvement."""
    percent = findings.involvement_percent[region["lung"]]
    if not findings.involvement_range_percent or not percent:
        return 0.0
    low, high = findings.involvement_range_percent[region["lung"]]
    return (high - percent if upwards else percent - low) * math.sqrt(region["involvement_percent"] / percent)


def _least_error(findings: Findings, region: Region) -> float:
    """The detection limit is a share of the whole lung, and all of that volume may lie in one region."""
    points, lung_ml = max(findings.detection_limit_percent, LEAST_ERROR_POINTS), findings.lung_volume_ml[region["lung"]]
    return min(100, points * lung_ml / region["volume_ml"]) if region["volume_ml"] else points

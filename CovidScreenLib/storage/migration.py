"""What an older `result.json` lacks. Scenes hold the same content, so they pass through here too."""

from typing import Any

from CovidScreenLib.analysis.measurements import Group, in_group
from CovidScreenLib.segmentation.accuracy import Accuracy


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0's. What it did not find out is null."""
    above_limit = max(content["involvement_percent"].values()) > content["detection_limit_percent"]
    unknown_of_a_lesion = dict.fromkeys(["confidence", "lobe", "type", "diameter_mm"])
    unknown_of_a_lesion |= {"confident": above_limit, "other_lobes": []}
    return content | {
        "effusion_ml": None,
        "smallest_lesions": None,
        "accuracy": Accuracy(content["detection_limit_percent"], _error_scale(content)).as_json(),
        "lesions": [lesion | unknown_of_a_lesion for lesion in content["lesions"]],
        "lobes": content["lobes"] and _lobes(content["lobes"]),
        "density": None,
        "acquisition": None,
        "doubt": None,
        "corrected": [],
        "format": 2,
        "source": content["source"] | {"series_option": None, "patient_check": None},
    }


def _lobes(lobes: dict[str, Any]) -> dict[str, Any]:
    extent = [measurement.key for measurement in in_group(Group.EXTENT)]
    unknown = dict.fromkeys([*extent, "involvement_range_percent", "volume_range_ml", "density"])
    rows = [{"lobe": row["lobe"], **unknown, **row} for row in lobes["by_lobe"]]
    return lobes | {"by_lobe": rows, "severity_score_range": None, "method": "user", "fissures": None}


def _error_scale(content: dict[str, Any]) -> float | None:
    """From the widest of the ranges that it gave. Lungs with no opacity at all do not show it."""
    percents, ranges = content["involvement_percent"], content["involvement_range_percent"]
    lung = max(percents, key=percents.get)
    if not (ranges and percents[lung]):
        return None
    low, high = ranges[lung]
    error = high - percents[lung] if high < 100 else percents[lung] - low
    return round(error / percents[lung] ** 0.5, 2)

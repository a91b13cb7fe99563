"""What an older `result.json` lacks. Scenes hold the same content, so they pass through here too."""

from typing import Any

from CovidScreenLib.analysis.measurements import Group, in_group
from CovidScreenLib.segmentation.accuracy import Accuracy

CODES_OF_OLD_WARNINGS = {"No DICOM objects were written.": "no_dicom", "The 3D-CNN favours": "grader_disagrees"}
"""By how they begin. Only these are ever taken out of a result again."""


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


def from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0, which measured no density, measured a user's lobes and did not keep them."""
    has_lobes = content["density"] and content["lobes"] and content["lobes"]["by_lobe"]
    unknown = ["pneumothorax_ml", "nodules", "possible_lung_ml", "assessment", "overruled", "not_graded_notice"]
    return (
        content
        | dict.fromkeys(unknown)
        | {
            "format": 3,
            "source": {"fingerprint": None, "shifted_time": None} | content["source"],
            "notices": [{"code": _code_of(sentence), "text": sentence} for sentence in content["warnings"]],
            "mask_names": ["lungs", "opacities", "lobes"] if has_lobes else ["lungs", "opacities"],
            "lobes": content["lobes"] and content["lobes"] | {"lobe_loss_suspected": []},
            "network_probabilities": content["probabilities"],
            "decided_by_network": False,
            "confident_from": 0.7,
            "missing_lobes": [],
            "confirmed_lps_mm": [],
            "possible_lung_checked": False,
        }
    )


def _code_of(sentence: str) -> str:
    return next((code for start, code in CODES_OF_OLD_WARNINGS.items() if sentence.startswith(start)), "uncoded")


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

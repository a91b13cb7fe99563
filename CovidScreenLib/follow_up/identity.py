"""Whether two visits are of one patient."""

from typing import Any

from CovidScreenLib.core.notices import Refusal

NOT_CHECKED = (
    "The patient's identity was not checked: that needs two results from DICOM that names the patient. "
    "Make sure that both visits are of one patient."
)


def check_identity(earlier_source: dict[str, Any], later_source: dict[str, Any]) -> bool:
    """Refuses two patients, and returns False where the sources cannot tell."""
    first, second = earlier_source["patient_check"], later_source["patient_check"]
    if not (first and second):
        return False
    if first != second:
        raise Refusal(
            "The two results are of different patients, by their DICOM headers. Compare one patient's visits."
        )
    return True

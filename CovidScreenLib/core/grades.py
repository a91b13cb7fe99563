"""The many names of a grade, and a lobe's points in the CT severity score."""

import re
import unicodedata

from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade

GRADE_NAMES = {
    Grade.NOR.value: ("nor", "ct0", "0", "normal", "healthy"),
    Grade.MILD.value: ("mincp", "ct1", "1", "mild"),
    Grade.MODERATE.value: ("moncp", "ct2", "2", "moderate"),
    Grade.SEVERE.value: ("sencp", "ct3", "ct4", "3", "4", "severe", "critical"),
    ANY_DISEASE: ("ncp", "covid", "covid19"),
}
KNOWN_GRADES = "NOR, MiNCP, MoNCP, SeNCP, CT-0 to CT-4, or NCP for disease of any grade"
NUMBERS_READ_AS = "0 is NOR, 1 MiNCP, 2 MoNCP, and 3 and 4 SeNCP"


def grade_named(text: str) -> str | None:
    whole = re.sub(r"^'?0*(\d)([.,]0+)?$", r"\1", unicodedata.normalize("NFKC", text).strip())
    plain = re.sub(r"(?<=[a-z])[\W_]+", "", whole.casefold())
    return next((grade for grade, names in GRADE_NAMES.items() if plain in names), None)


def lobe_score(percent: float, detection_limit_percent: float = 0.0) -> int:
    """By the bands of Pan et al., Radiology 2020."""
    if percent == 0 or percent < detection_limit_percent:
        return 0
    return 1 + (percent >= 5) + (percent > 25) + (percent >= 50) + (percent > 75)

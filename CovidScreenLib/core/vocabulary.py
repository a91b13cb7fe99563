"""The closed vocabularies that every layer shares, and the many names of a grade."""

import re
import unicodedata
from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Hounsfield = NDArray[np.int16]
Labels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Spacing = tuple[float, float, float]
"""Millimetres between voxels, in the arrays' order: z, y, x."""

PIXEL_MM = 1.5
"""Of the working grid."""
AIR_HU = -1024
GROUND_GLASS_ABOVE_HU, CONSOLIDATION_ABOVE_HU = -650, -350
"""Where a density alone must name the type of an opacity."""
DEVICES = ("auto", "cpu", "cuda", "mps")
ANY_DISEASE = "NCP"
"""Pneumonia of any grade: the class of a 3D-CNN that has only two."""
RESEARCH_NOTICE = (
    "Research software, not for diagnosis. Other pneumonias look alike, and NOR does not rule infection out."
)


class Side(IntEnum):
    RIGHT = 1
    LEFT = 2


class Opacity(IntEnum):
    GROUND_GLASS = 1
    CONSOLIDATION = 2


class OtherFinding(IntEnum):
    """None of these counts as pneumonia."""

    EFFUSION = 1
    PLEURAL_AIR = 2
    NODULE = 3
    """Or a mass."""
    POSSIBLE_LUNG = 4
    """Tissue beside the lung mask that may be lung without air, and that withholds the grade."""


PLEURAL = (OtherFinding.EFFUSION, OtherFinding.PLEURAL_AIR)
"""They lie outside the lung."""


class Grade(StrEnum):
    NOR = "NOR"
    MILD = "MiNCP"
    MODERATE = "MoNCP"
    SEVERE = "SeNCP"


class Lobe(IntEnum):
    """Listed as radiologists report them, and numbered as in `lobes.nii.gz`, which follows lungmask."""

    RIGHT_UPPER = 3
    RIGHT_MIDDLE = 4
    RIGHT_LOWER = 5
    LEFT_UPPER = 1
    LEFT_LOWER = 2

    @property
    def side(self) -> Side:
        return Side.RIGHT if self >= Lobe.RIGHT_UPPER else Side.LEFT

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


NUMBERINGS = {
    tool: dict(enumerate(sorted(Lobe), first))
    for tool, first in (("lungmask", 1), ("TotalSegmentator 2", 10), ("TotalSegmentator 1", 13))
}


PRIVATE_SCHEME = "99COVIDSCREEN"


class Code(NamedTuple):
    scheme: str
    value: str
    meaning: str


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

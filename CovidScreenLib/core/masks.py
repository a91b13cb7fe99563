"""The segments, as every export and the Slicer scene name, colour and code them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from CovidScreenLib.core.vocabulary import Code, Lobe, Opacity, Side

if TYPE_CHECKING:
    from CovidScreenLib.analysis.findings import Findings

PRODUCT = "CovidScreen"


class AlgorithmType(StrEnum):
    """How a segment was drawn, in DICOM's terms."""

    AUTOMATIC = "AUTOMATIC"
    SEMIAUTOMATIC = "SEMIAUTOMATIC"
    MANUAL = "MANUAL"


ANATOMY = Code("SCT", "91723000", "Anatomical Structure")
SLICER_ANATOMY = Code("SCT", "123037004", "Anatomical Structure")
"""DICOM's former code for it, under which Slicer's own list still files the lung."""
ALTERED = Code("SCT", "49755003", "Morphologically Altered Structure")
LUNG = Code("SCT", "39607008", "Lung")
UPPER_LOBE, LOWER_LOBE = Code("SCT", "45653009", "Upper lobe of lung"), Code("SCT", "90572001", "Lower lobe of lung")
MIDDLE_LOBE = Code("SCT", "72481006", "Middle lobe of right lung")
RIGHT, LEFT = Code("SCT", "24028007", "Right"), Code("SCT", "7771000", "Left")
GROUND_GLASS = Code("DCM", "112120", "Ground glass opacity")
CONSOLIDATION = Code("SCT", "95436008", "Lung consolidation")
SLICER_CONTEXT = "Segmentation category and type - 3D Slicer General Anatomy list"
OWN_CONTEXT = "Segmentation category and type - CovidScreen"
REGION_CONTEXT = "Anatomic codes - DICOM master list"


@dataclass(frozen=True)
class Segment:
    id: str
    name: str
    label: Side | Opacity | Lobe
    colour: tuple[float, float, float]
    category: Code
    type: Code
    modifier: Code | None = None

    @property
    def is_lung(self) -> bool:
        return isinstance(self.label, Side)

    @property
    def mask(self) -> str:
        return {Side: "lungs", Opacity: "opacities", Lobe: "lobes"}[type(self.label)]

    @property
    def terminology(self) -> str:
        """Slicer's serialised terminology entry."""
        context, region = (
            (SLICER_CONTEXT, None) if self.is_lung else (OWN_CONTEXT, LUNG if self.mask == "opacities" else None)
        )
        category = SLICER_ANATOMY if self.category == ANATOMY else self.category
        codes = ["^".join(code) if code else "^^" for code in (category, self.type, self.modifier, region, None)]
        return "~".join([context, *codes[:3], REGION_CONTEXT, *codes[3:]])


SEGMENTS = (
    Segment("right_lung", "Right lung", Side.RIGHT, (0.2, 0.5, 1.0), ANATOMY, LUNG, RIGHT),
    Segment("left_lung", "Left lung", Side.LEFT, (0.2, 0.8, 0.4), ANATOMY, LUNG, LEFT),
    Segment("ground_glass", "Ground glass", Opacity.GROUND_GLASS, (1.0, 0.8, 0.0), ALTERED, GROUND_GLASS),
    Segment("consolidation", "Consolidation", Opacity.CONSOLIDATION, (1.0, 0.2, 0.2), ALTERED, CONSOLIDATION),
)
LOBE_SEGMENTS = (
    Segment("right_upper_lobe", "Right upper lobe", Lobe.RIGHT_UPPER, (0.35, 0.8, 1.0), ANATOMY, UPPER_LOBE, RIGHT),
    Segment("right_middle_lobe", "Right middle lobe", Lobe.RIGHT_MIDDLE, (0.75, 0.5, 1.0), ANATOMY, MIDDLE_LOBE),
    Segment("right_lower_lobe", "Right lower lobe", Lobe.RIGHT_LOWER, (0.15, 0.35, 0.9), ANATOMY, LOWER_LOBE, RIGHT),
    Segment("left_upper_lobe", "Left upper lobe", Lobe.LEFT_UPPER, (0.55, 0.95, 0.6), ANATOMY, UPPER_LOBE, LEFT),
    Segment("left_lower_lobe", "Left lower lobe", Lobe.LEFT_LOWER, (0.0, 0.6, 0.45), ANATOMY, LOWER_LOBE, LEFT),
)


def method_of(segment: Segment, findings: "Findings") -> str:
    if segment.mask == "lobes":
        return findings.lobes["method"] if findings.lobes else "user"
    return findings.methods[segment.mask]


def algorithm_type(segment: Segment, findings: "Findings") -> AlgorithmType:
    if findings.edited and (segment.mask in findings.corrected or not findings.corrected):
        return AlgorithmType.SEMIAUTOMATIC
    return AlgorithmType.MANUAL if method_of(segment, findings) == "user" else AlgorithmType.AUTOMATIC

"""A result's masks, and the one table from which every file, export and scene names, colours and codes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from CovidScreenLib.core.vocabulary import PRIVATE_SCHEME, Code, Labels, Lobe, Opacity, OtherFinding, Side

PRODUCT = "CovidScreen"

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
PLEURA = Code("SCT", "3120008", "Pleura")
EFFUSION, PNEUMOTHORAX = Code("SCT", "60046008", "Pleural effusion"), Code("SCT", "36118008", "Pneumothorax")
NODULE = Code("SCT", "27925004", "Nodule")
POSSIBLE_LUNG = Code(PRIVATE_SCHEME, "POSSIBLE_LUNG", "Tissue that may be lung")


class AlgorithmType(StrEnum):
    """How a segment was drawn, in DICOM's terms."""

    AUTOMATIC = "AUTOMATIC"
    SEMIAUTOMATIC = "SEMIAUTOMATIC"
    MANUAL = "MANUAL"


@dataclass(frozen=True)
class Segment:
    """One label of a mask."""

    id: str
    name: str
    label: Side | Opacity | Lobe | OtherFinding
    colour: tuple[float, float, float]
    category: Code
    type: Code
    modifier: Code | None = None
    region: Code | None = None

    @property
    def is_lung(self) -> bool:
        return isinstance(self.label, Side)

    @property
    def mask(self) -> str:
        return next(kind.name for kind in MASKS if isinstance(self.label, kind.labels))

    @property
    def terminology(self) -> str:
        """Slicer's serialised terminology entry."""
        category = SLICER_ANATOMY if self.category == ANATOMY else self.category
        codes = ["^".join(code) if code else "^^" for code in (category, self.type, self.modifier, self.region, None)]
        return "~".join([SLICER_CONTEXT if self.is_lung else OWN_CONTEXT, *codes[:3], REGION_CONTEXT, *codes[3:]])


LUNG_SEGMENTS = (
    Segment("right_lung", "Right lung", Side.RIGHT, (0.2, 0.5, 1.0), ANATOMY, LUNG, RIGHT),
    Segment("left_lung", "Left lung", Side.LEFT, (0.2, 0.8, 0.4), ANATOMY, LUNG, LEFT),
)
OPACITY_SEGMENTS = (
    Segment("ground_glass", "Ground glass", Opacity.GROUND_GLASS, (1.0, 0.8, 0.0), ALTERED, GROUND_GLASS, None, LUNG),
    Segment(
        "consolidation", "Consolidation", Opacity.CONSOLIDATION, (1.0, 0.2, 0.2), ALTERED, CONSOLIDATION, None, LUNG
    ),
)
LOBE_SEGMENTS = (
    Segment("right_upper_lobe", "Right upper lobe", Lobe.RIGHT_UPPER, (0.35, 0.8, 1.0), ANATOMY, UPPER_LOBE, RIGHT),
    Segment("right_middle_lobe", "Right middle lobe", Lobe.RIGHT_MIDDLE, (0.75, 0.5, 1.0), ANATOMY, MIDDLE_LOBE),
    Segment("right_lower_lobe", "Right lower lobe", Lobe.RIGHT_LOWER, (0.15, 0.35, 0.9), ANATOMY, LOWER_LOBE, RIGHT),
    Segment("left_upper_lobe", "Left upper lobe", Lobe.LEFT_UPPER, (0.55, 0.95, 0.6), ANATOMY, UPPER_LOBE, LEFT),
    Segment("left_lower_lobe", "Left lower lobe", Lobe.LEFT_LOWER, (0.0, 0.6, 0.45), ANATOMY, LOWER_LOBE, LEFT),
)
OTHER_SEGMENTS = (
    Segment("effusion", "Pleural effusion", OtherFinding.EFFUSION, (0.0, 0.85, 0.85), ALTERED, EFFUSION, None, PLEURA),
    Segment(
        "pleural_air", "Pleural air", OtherFinding.PLEURAL_AIR, (0.7, 0.6, 1.0), ALTERED, PNEUMOTHORAX, None, PLEURA
    ),
    Segment("nodule", "Nodule or mass", OtherFinding.NODULE, (1.0, 0.3, 0.9), ALTERED, NODULE, None, LUNG),
    Segment("possible_lung", "Uncertain tissue", OtherFinding.POSSIBLE_LUNG, (1.0, 0.55, 0.1), ALTERED, POSSIBLE_LUNG),
)
SEGMENTS = (*LUNG_SEGMENTS, *OPACITY_SEGMENTS)
"""Those that every segmentation has, even if they are empty."""


@dataclass(frozen=True)
class MaskKind:
    name: str
    """Its field in `Masks`, and the stem of its file."""
    labels: type[IntEnum]
    segments: tuple[Segment, ...]
    layer: int | None
    """In a segmentation; masks that never overlap share one. None if it is kept apart from the others."""

    @property
    def file(self) -> str:
        return f"{self.name}.nii.gz"


MASKS = (
    MaskKind("lungs", Side, LUNG_SEGMENTS, layer=0),
    MaskKind("opacities", Opacity, OPACITY_SEGMENTS, layer=1),
    MaskKind("lobes", Lobe, LOBE_SEGMENTS, layer=None),
    MaskKind("other_findings", OtherFinding, OTHER_SEGMENTS, layer=1),
)
MASK_NAMED = {kind.name: kind for kind in MASKS}


@dataclass(frozen=True, eq=False)
class Masks:
    """Arrays on one grid, with a field for each of MASKS."""

    lungs: Labels
    opacities: Labels
    lobes: Labels | None = None
    """None if no lobe can be named."""
    other_findings: Labels | None = None
    """None in results from before release 0.2.0."""

    def __getitem__(self, name: str) -> Labels:
        if name not in MASK_NAMED or (labels := getattr(self, name)) is None:
            raise KeyError(name)
        return labels

    def items(self) -> Iterator[tuple[str, Labels]]:
        """Those that are there."""
        return ((kind.name, labels) for kind in MASKS if (labels := getattr(self, kind.name)) is not None)

    def map(self, change: Callable[[Labels], Labels]) -> "Masks":
        return Masks(**{name: change(labels) for name, labels in self.items()})

    def segments(self) -> list[Segment]:
        """Those of a segmentation of these masks: SEGMENTS, and any other that marks something."""
        layered = [(MASK_NAMED[name], labels) for name, labels in self.items() if MASK_NAMED[name].layer is not None]
        return [
            segment
            for kind, labels in layered
            for segment in kind.segments
            if segment in SEGMENTS or any(segment.label.value in plane for plane in labels if plane.any())
        ]

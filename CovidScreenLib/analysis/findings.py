"""What an analysis found: the content of `result.json`, and the arrays behind it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from CovidScreenLib.core.vocabulary import Grade, Labels
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.accuracy import FoundLesion

if TYPE_CHECKING:  # It would bring the networks into Slicer's own process.
    from CovidScreenLib.segmentation.doubt import Doubt

MOST_LESIONS, SMALLEST_ML = 30, 0.1
"""Of the opacities that a result lists."""
MOSTLY = 0.75
"""The share of one type that gives an opacity its name."""

Region = dict[str, Any]
"""`lung` (right, left or total), `region`, and the table's measurements of extent."""
LobeRow = dict[str, Any]
"""`lobe` (such as right upper), the table's measurements of extent with their ranges, `score` and `density`."""
Density = dict[str, float | None]
"""The table's measurements of density."""


class LobeFindings(TypedDict):
    by_lobe: list[LobeRow]
    """Of the lobes that can be named."""
    severity_score: int | None
    """0 to 25, or None, and then `not_scored_because` is a sentence."""
    severity_score_range: list[int] | None
    not_scored_because: str | None
    method: str
    """learned or user."""
    fissures: dict[str, str] | None
    """Whether each was seen or estimated. None for lobes that a user gave or corrected."""


class Acquisition(TypedDict):
    """All but the two spacings are None unless DICOM headers tell."""

    slice_thickness_mm: float | None
    slice_spacing_mm: float
    pixel_mm: float
    kernel: str | None
    scanner: str | None
    contrast: bool | None


class Lesion(TypedDict):
    lung: str
    volume_ml: float
    position_lps_mm: list[float]
    """A point inside the lesion."""
    confidence: float | None
    """The chance that a reader would outline it. None if the method gives none."""
    confident: bool
    """Whether it rules NOR out."""
    lobe: str | None
    """The one that holds most of it."""
    other_lobes: list[str]
    type: str | None
    """ground glass, consolidation or mixed. Like the diameter, None in results of release 0.1.0."""
    diameter_mm: float | None
    """Its longest extent within an axial slice."""


@dataclass(frozen=True, eq=False)
class Findings:
    """Each field is the key of that name in `result.json`."""

    grade: Grade | None
    not_graded_because: str | None
    grade_meaning: str | None
    """The grade in words; for NOR it says what the method can find."""
    detection_limit_percent: float
    """0 for a method that judges each opacity by itself, and has `smallest_lesions` instead."""
    smallest_lesions: list[FoundLesion] | None
    accuracy: dict[str, Any]
    """The `Accuracy` of the method that drew the opacities, which holds for corrections of them too."""
    involvement_percent: dict[str, float]
    """By right, left and total, as are the two fields below."""
    involvement_range_percent: dict[str, list[float]] | None
    lung_volume_ml: dict[str, float]
    effusion_ml: dict[str, int] | None
    """By right and left. None if it was not looked for."""
    possible_grades: list[Grade]
    """Every grade that the range reaches."""
    probabilities: dict[str, float] | None
    probabilities_provenance: str | None
    warnings: list[str]
    regions: list[Region]
    lesions: list[Lesion]
    """Connected opacities, the confident ones first, and then by size."""
    lobes: LobeFindings | None
    density: dict[str, Density] | None
    """By right, left and total. Like `lobes` and `acquisition`, None only in results of release 0.1.0."""
    acquisition: Acquisition | None
    doubt: "Doubt | None"
    methods: dict[str, str]
    """By lungs and opacities: the method that drew them, or `user` for a mask that was given."""
    models: dict[str, str]
    """The SHA-256 of each model used: segmenter, grader, lobes, and anatomy if another model's found the effusion."""
    edited: bool
    corrected: list[str]
    """Which of lungs, opacities and lobes were edited. Release 0.1.0 did not record it."""
    source: dict[str, Any]
    """The description, series_uid, series_option, patient_check and shifted_time of what was read."""
    version: str


@dataclass(frozen=True, eq=False)
class Analysis(Findings):
    """The findings with the scan and its masks, all on the scan's grid."""

    scan: Scan
    lungs: Labels
    opacities: Labels
    lobe_labels: Labels | None = None
    """`Lobe` values, for the lobes in `lobes["by_lobe"]`."""


def acquisition_of(scan: Scan) -> Acquisition:
    """An image file may store its axes in any order, so its slices are taken to be the axial ones."""
    pixel_mm, _, slice_mm = (scan.input_grid if scan.source.dicom_files else scan.grid).spacing
    return Acquisition(
        slice_thickness_mm=scan.source.slice_thickness_mm,
        slice_spacing_mm=round(slice_mm, 3),
        pixel_mm=round(pixel_mm, 3),
        kernel=scan.source.kernel,
        scanner=scan.source.scanner,
        contrast=scan.source.contrast,
    )


def effusion_in_words(effusion_ml: dict[str, int] | None) -> str | None:
    sides = [f"{volume} mL on the {side}" for side, volume in (effusion_ml or {}).items() if volume]
    return f"about {' and '.join(sides)}" if sides else None

"""What an analysis found: the content of `result.json`, and the arrays behind it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from CovidScreenLib.core.masks import AlgorithmType, Masks, Segment
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Grade, Labels
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.accuracy import FoundLesion

if TYPE_CHECKING:  # It would bring the networks into Slicer's own process.
    from CovidScreenLib.segmentation.segmenting import Uncertainty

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
    lobe_loss_suspected: list[str]
    """The lungs, right or left, that seem to have lost a lobe. Their lobes are not named."""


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
    """The probability that a reader would outline it. None if the method gives none."""
    confident: bool
    """Whether it rules NOR out."""
    lobe: str | None
    """The one that holds most of it."""
    other_lobes: list[str]
    type: str | None
    """ground glass, consolidation or mixed. Like the diameter, None in results of release 0.1.0."""
    diameter_mm: float | None
    """Its longest extent within an axial slice."""


class Nodule(TypedDict):
    kind: str
    """nodule or mass."""
    lung: str
    lobe: str | None
    diameter_mm: float
    """Its longest extent within an axial slice."""
    volume_ml: float
    position_lps_mm: list[float]


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Each field is the key of that name in `result.json`."""

    grade: Grade | None
    """The reader's, if `assessment` has one."""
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
    """By right and left. None if it was not looked for, as with the two fields below."""
    pneumothorax_ml: dict[str, int] | None
    nodules: list[Nodule] | None
    """The largest first. They count in neither involvement nor score."""
    possible_lung_ml: dict[str, int] | None
    """What is drawn as tissue that may be lung, by right and left. None if none is."""
    possible_grades: list[Grade]
    """Every grade that the range reaches."""
    probabilities: dict[str, float] | None
    """The 3D-CNN's for NOR, and the masks' among the other grades. The grade is the likeliest."""
    network_probabilities: dict[str, float] | None
    """The 3D-CNN's own."""
    decided_by_network: bool
    """Whether the 3D-CNN, and not the masks, decided between pneumonia and none."""
    confident_from: float
    """The confidence from which an opacity counts as pneumonia."""
    probabilities_provenance: str | None
    warnings: list[Notice]
    regions: list[Region]
    lesions: list[Lesion]
    """Connected opacities, the confident ones first, and then by size."""
    lobes: LobeFindings | None
    density: dict[str, Density] | None
    """By right, left and total. Like `lobes` and `acquisition`, None only in results of release 0.1.0."""
    acquisition: Acquisition | None
    doubt: "Uncertainty | None"
    methods: dict[str, str]
    """By lungs and opacities: the method that drew them, or `user` for a mask that was given."""
    models: dict[str, str]
    """The SHA-256 of each model used: segmenter, grader, lobes, and anatomy if another model's found the effusion."""
    edited: bool
    corrected: list[str]
    """The names of the masks that were edited. Release 0.1.0 did not record it."""
    mask_names: list[str]
    """The masks that the result has."""
    missing_lobes: list[str]
    """Those that a reader declared removed, such as right upper."""
    confirmed_lps_mm: list[list[float]]
    """A point in each opacity that a reader called pneumonia."""
    possible_lung_checked: bool
    """Whether a reader has answered for the tissue that may be lung, so that none is looked for again."""
    assessment: dict[str, Any] | None
    """The reader's own word, as an `Assessment` stores it."""
    overruled: dict[str, Any] | None
    """The fields that the reader's grade took the place of."""
    source: dict[str, Any]
    """The description, series_uid, series_option, patient_check and shifted_time of what was read."""
    version: str

    def __repr__(self) -> str:
        from CovidScreenLib.analysis.wording import in_short

        return in_short(self)

    @property
    def impression(self) -> list[str]:
        """The result in a few sentences, as a report leads with it."""
        from CovidScreenLib.analysis.impression import impression

        return impression(self)

    def region(self, lung: str, region: str) -> Region:
        return next(row for row in self.regions if (row["lung"], row["region"]) == (lung, region))

    @property
    def notices(self) -> list[dict[str, Any]]:
        """The code and values of each of `warnings`."""
        return [Notice.from_json(warning).as_json() for warning in self.warnings]

    @property
    def measured_grade(self) -> Grade | None:
        """CovidScreen's own, whatever the reader's is."""
        grade = self.overruled["grade"] if self.overruled else self.grade
        return grade and Grade(grade)

    @property
    def severity_score(self) -> int | None:
        return self.lobes["severity_score"] if self.lobes else None

    @property
    def has_readers_work(self) -> bool:
        return self.edited or bool(self.missing_lobes or self.assessment)

    @property
    def has_users_lobes(self) -> bool:
        """Given or corrected. Our own are found again whenever the lungs change."""
        return self.lobes is not None and (self.lobes["method"] == "user" or "lobes" in self.corrected)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings):
    """The findings with the scan and its masks, all on the scan's grid."""

    scan: Scan
    masks: Masks

    @property
    def lungs(self) -> Labels:
        return self.masks.lungs

    @property
    def opacities(self) -> Labels:
        return self.masks.opacities

    @property
    def lobe_labels(self) -> Labels | None:
        """`Lobe` values, for the lobes in `lobes["by_lobe"]`."""
        return self.masks.lobes

    @property
    def other_findings(self) -> Labels | None:
        return self.masks.other_findings


def method_of(segment: Segment, findings: Findings) -> str:
    if segment.mask == "lobes":
        return findings.lobes["method"] if findings.lobes else "user"
    return findings.methods.get(segment.mask, "learned")


def algorithm_type(segment: Segment, findings: Findings) -> AlgorithmType:
    if findings.edited and (segment.mask in findings.corrected or not findings.corrected):
        return AlgorithmType.SEMIAUTOMATIC
    return AlgorithmType.MANUAL if method_of(segment, findings) == "user" else AlgorithmType.AUTOMATIC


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


def rounded_ml(ml: int) -> int:
    """A volume that is drawn on a coarse grid is not known to the millilitre."""
    return round(ml, -1) if ml >= 10 else ml


def effusion_in_words(effusion_ml: dict[str, int] | None) -> str | None:
    sides = [f"{rounded_ml(volume)} mL on the {side}" for side, volume in (effusion_ml or {}).items() if volume]
    return f"about {' and '.join(sides)}" if sides else None

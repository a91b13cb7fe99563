"""The columns of cohort.csv: what each means, and where in a result it is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.measurements import LOBES, LUNGS, MEASUREMENTS, Measurement, Part
from CovidScreenLib.analysis.regions import REGION_WORDS
from CovidScreenLib.core.vocabulary import Grade


class Kind(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"


@dataclass(frozen=True)
class Column:
    name: str
    description: str
    read: Callable[[Findings], object] | None = None
    """None for what the batch or the review fills in."""
    kind: Kind = Kind.TEXT
    unit: str = ""


def _number(name: str, unit: str, description: str, read: Callable[[Findings], object] | None = None) -> Column:
    return Column(name, description, read, Kind.NUMBER, unit)


def _inside(field: str, key: str) -> Callable[[Findings], object]:
    return lambda findings: (getattr(findings, field) or {}).get(key)


def _worse_lung_percent(findings: Findings) -> float | None:
    sides = [side for side in (Part.RIGHT, Part.LEFT) if findings.lung_volume_ml[side]]
    return max((findings.involvement_percent[side] for side in sides), default=None)


def _nodule_count(findings: Findings) -> int | None:
    return None if findings.nodules is None else len(findings.nodules)


def _largest_nodule_mm(findings: Findings) -> float | None:
    return max((nodule["diameter_mm"] for nodule in findings.nodules or ()), default=None)


def _measured(parts: tuple[Part, ...]) -> Iterator[Column]:
    for measurement in MEASUREMENTS:
        for part in parts:
            if part in measurement.parts:
                yield from _with_its_range(measurement, part)


def _with_its_range(measurement: Measurement, part: Part) -> Iterator[Column]:
    key, unit = measurement.key.removeprefix("involvement_"), measurement.unit.symbol
    name = key if len(measurement.parts) == 1 else f"{part.in_columns}_{key}"
    yield _number(name, unit, f"{part.label}. {measurement.description}", partial(measurement.value, part=part))

    def end_of_range(index: int, findings: Findings) -> float | None:
        ends = measurement.range(findings, part)
        return ends and ends[index]

    if measurement.range_key and (part.lobe or measurement.key != "volume_ml"):
        for index, end in enumerate(("low", "high")):
            yield _number(f"{name}_{end}", unit, f"The {end} end of the range of {name}", partial(end_of_range, index))


def _of_regions() -> Iterator[Column]:
    def involvement(lung: Part, region: str, findings: Findings) -> float | None:
        return findings.region(lung, region)["involvement_percent"] if findings.lung_volume_ml[lung] else None

    for region, words in REGION_WORDS.items():
        for lung in LUNGS:
            description = f"{lung.label}. The opaque share of {words}. This is a zone, not a lobe"
            yield _number(f"{lung}_{region}_percent", "%", description, partial(involvement, lung, region))


def _fissure(name: str, findings: Findings) -> str | None:
    fissures = findings.lobes["fissures"] if findings.lobes else None
    return fissures.get(name) if fissures else None


_VERDICT = (
    Column("case", "The case's name, which is also that of its result folder"),
    Column("status", "analysed or refused"),
    Column("grade", "NOR, MiNCP, MoNCP or SeNCP, by the worse lung. Empty if there is none", lambda own: own.grade),
    Column("reason", "Why the case was refused, or not graded", lambda own: own.not_graded_because),
    Column("impression", "The report's impression, as sentences", lambda own: " ".join(own.impression)),
)
IDENTITY = (
    Column("patient_id", "The DICOM Patient ID. Read it as text, or 007 becomes 7"),
    Column("accession_number", "The DICOM Accession Number. Read it as text too"),
    Column("study_date", "The DICOM Study Date, as YYYY-MM-DD", kind=Kind.DATE),
    _number("age_years", "years", "Whole years at the study: the DICOM Patient's Age, or else from the birth date"),
    Column("sex", "The DICOM Patient's Sex: F, M or O"),
)
_REVIEW = (
    Column(
        "review",
        "unreviewed, accepted, rejected, corrected, or outdated (marked, but the scan or masks have changed since). "
        "A rejected case has no grade",
    ),
    Column("review_note", "What the reviewer noted"),
    Column("reviewed_by", "Who took the last step of the review"),
    Column("reviewed_at", "When, in ISO 8601 with the time zone"),
    _number(
        "review_priority",
        "",
        "0 to 100: the higher, the likelier the masks or the grade are wrong. A rank, not a probability",
    ),
    Column("review_reason", "What weighs most in the priority"),
)
_READER = (
    Column("reader_grade", "The reader's own grade, which is then also under grade", _inside("assessment", "grade")),
    Column("reader_grade_reason", "Their reason for it", _inside("assessment", "reason")),
    Column("measured_grade", "CovidScreen's grade of the masks as they are now", lambda own: own.measured_grade),
    Column("reader_comment", "The reader's comment in the report", _inside("assessment", "comment")),
    _number("co_rads", "", "The reader's CO-RADS category, 0 to 6", _inside("assessment", "co_rads")),
    Column(
        "rsna_category", "The reader's: typical, indeterminate, atypical or negative", _inside("assessment", "rsna")
    ),
    Column("missing_lobes", "Those that the reader declared removed", lambda own: ", ".join(own.missing_lobes)),
)
_NODULES = (
    _number("nodule_count", "", "Nodules and masses. Empty if they were not looked for", _nodule_count),
    _number("largest_nodule_mm", "mm", "The diameter of the largest nodule or mass", _largest_nodule_mm),
)
_CERTAINTY = (
    Column(
        "possible_grades",
        "Every grade that the range or an indeterminate opacity allows, separated by spaces",
        lambda own: " ".join(own.possible_grades),
    ),
    _number(
        "detection_limit_percent",
        "%",
        "What the opacity method may mark of a healthy lung. 0 for one that judges each opacity by itself",
        lambda own: own.detection_limit_percent,
    ),
    *(
        _number(f"probability_{grade}", "", f"The 3D-CNN's probability of {grade}", _inside("probabilities", grade))
        for grade in Grade
    ),
    Column("not_scored_because", "Why there is no CT severity score", _inside("lobes", "not_scored_because")),
    *(
        Column(f"{name.replace(' ', '_')}_fissure", "seen, or estimated from the lung's shape", partial(_fissure, name))
        for name in ("right oblique", "horizontal", "left oblique")
    ),
    Column("warnings", "The result's warnings, as sentences"),
)
_ACQUISITION = tuple(
    Column(key, description, _inside("acquisition", key), kind, unit)
    for key, kind, unit, description in (
        ("slice_thickness_mm", Kind.NUMBER, "mm", "The DICOM Slice Thickness. Other formats do not hold it"),
        ("slice_spacing_mm", Kind.NUMBER, "mm", "The distance from one slice to the next"),
        ("pixel_mm", Kind.NUMBER, "mm", "The size of a pixel within a slice"),
        ("kernel", Kind.TEXT, "", "The DICOM Convolution Kernel"),
        ("scanner", Kind.TEXT, "", "The DICOM Manufacturer and Model Name"),
        ("contrast", Kind.BOOLEAN, "", "Whether the DICOM headers record a contrast agent. Anonymisers may remove it"),
    )
)
_PROVENANCE = (
    Column("lung_method", "What drew the lungs: learned, unsupervised, paper or user", _inside("methods", "lungs")),
    Column("opacity_method", "What drew the opacities: learned, spcnn or user", _inside("methods", "opacities")),
    Column("lobe_method", "What drew the lobes: learned or user", _inside("lobes", "method")),
    Column("edited", "Whether any mask was corrected by hand", lambda own: own.edited, Kind.BOOLEAN),
    Column("corrected", "Which masks, separated by spaces", lambda own: " ".join(own.corrected)),
    *(
        Column(f"{role}_sha256", f"The SHA-256 of {model}, if it was used", _inside("models", role))
        for role, model in (("segmenter", "the segmenter"), ("lobes", "the lobes' model"), ("grader", "the 3D-CNN"))
    ),
    Column("version", "The version that analysed the case", lambda own: f"CovidScreen {own.version}"),
    Column("input", "The scan's path within the cohort's folder. Without --identify, *3fa stands for a hidden name"),
    Column("series_uid", "The DICOM Series Instance UID", _inside("source", "series_uid")),
)
COLUMNS = {
    column.name: column
    for column in (
        *_VERDICT,
        *IDENTITY,
        _number("worse_lung_percent", "%", "The higher of right_percent and left_percent", _worse_lung_percent),
        *_REVIEW,
        *_READER,
        *_measured(LUNGS),
        *_NODULES,
        *_CERTAINTY,
        *_ACQUISITION,
        *_PROVENANCE,
        *_of_regions(),
        *_measured(LOBES),
    )
}

"""The findings as a TID 1500 measurement report: a group for each segment, one for both lungs and one for each lobe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.measurements import BY_KEY, MEASUREMENTS, PERCENT, Group, Measurement, Part, parts_of
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.masks import LOBE_SEGMENTS, LUNG, OPACITY_SEGMENTS, PRODUCT, Segment
from CovidScreenLib.core.vocabulary import PRIVATE_SCHEME, RESEARCH_NOTICE, Code
from CovidScreenLib.export.dicom.series import NewSeries, concept, new_series
from CovidScreenLib.export.dicom.sources import Sources
from CovidScreenLib.export.wording import GRADE_NOTE, findings_paragraph, review_in_words

DETECTION_LIMIT = Code(PRIVATE_SCHEME, "LIMIT", "Detection limit of involvement")
GRADE = Code(PRIVATE_SCHEME, "GRADE", "Severity grade")
AUTOMATIC_GRADE = Code(PRIVATE_SCHEME, "AUTOMATIC_GRADE", "Severity grade before review")
CO_RADS = Code(PRIVATE_SCHEME, "CO_RADS", "CO-RADS category, by the reader")
RSNA = Code(PRIVATE_SCHEME, "RSNA", "RSNA COVID-19 category, by the reader")
NOT_GRADED = Code(PRIVATE_SCHEME, "NONE", "Not graded")
OF_A_PART = [own for own in MEASUREMENTS if own.headline or own.group is not Group.EXTENT]
FIRST_KEYS = ("volume_ml", "involvement_percent", "mean_hu")
"""Every group begins with these, as far as it has them. In a group about ground glass, its volume is plainly Volume."""
OVERVIEW = "Overview of both lungs"


@dataclass(frozen=True)
class NumericItem:
    name: Code
    value: float
    unit: Code
    derivation: Code | None = None


@dataclass(frozen=True)
class MeasurementGroup:
    template: sr.MeasurementsAndQualitativeEvaluations | sr.VolumetricROIMeasurementsAndQualitativeEvaluations
    """highdicom's group, with what it is about and no numbers."""
    numbers: list[NumericItem]
    remarks: Sequence[Dataset] = ()


def build_measurements(analysis: Analysis, sources: Sources, segmentation: hd.seg.Segmentation) -> Dataset:
    segments = analysis.masks.segments()
    groups = [_segment_group(analysis, number, segment, segmentation) for number, segment in enumerate(segments, 1)]
    groups.append(_grade_group(analysis, in_ascii=bool(sources.undeclared_text)))
    groups += [_lobe_group(analysis, part) for part in parts_of(analysis) if part.lobe]
    groups.insert(0, _overview(_of_part(analysis, Part.BOTH), groups))
    device = sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(entropy_srcs=[PRODUCT, __version__]), name=PRODUCT)
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[group.template for group in groups],
        title=codes.DCM.ImagingMeasurementReport,
    )
    evidence = [*sources.images, segmentation]
    document = sr.EnhancedSR(evidence=evidence, content=report, is_complete=True, **new_series(NewSeries.MEASUREMENTS))
    # highdicom copies, converts and searches all that it is given, which takes longer than making it.
    for container, group in zip(document.ContentSequence[-1].ContentSequence, groups, strict=True):
        container.ContentSequence.extend([*map(_item, group.numbers), *group.remarks])
    return document


def _overview(both_lungs: list[NumericItem], groups: list[MeasurementGroup]) -> MeasurementGroup:
    """Slicer names a table's columns after the first group, and fills them by position from all the others.

    So the first group ends before the first position at which any two groups hold different things.
    """
    columns = []
    for position, number in enumerate(both_lungs):
        if any(group.numbers[position].name != number.name for group in groups if position < len(group.numbers)):
            break
        columns.append(number)
    return MeasurementGroup(_about(OVERVIEW, LUNG), columns)


def _about(name: str, site: Code, side: Code | None = None) -> sr.MeasurementsAndQualitativeEvaluations:
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), name),
        finding_sites=[sr.FindingSite(concept(site), laterality=side and concept(side))],
        algorithm_id=sr.AlgorithmIdentification(PRODUCT, __version__),
    )


def _segment_group(
    analysis: Analysis, number: int, segment: Segment, segmentation: hd.seg.Segmentation
) -> MeasurementGroup:
    description = segmentation.get_segment_description(number)
    source_series = sr.SourceSeriesForSegmentation(segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID)
    template = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(description.tracking_uid, description.tracking_id),
        referenced_segment=sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, number, source_series=source_series
        ),
        finding_category=concept(segment.category),
        finding_type=concept(segment.type),
        finding_sites=[
            sr.FindingSite(concept(segment.region or LUNG), laterality=segment.modifier and concept(segment.modifier))
        ],
        algorithm_id=sr.AlgorithmIdentification(PRODUCT, __version__),
    )
    return MeasurementGroup(template, _of_segment(analysis, segment))


def _grade_group(analysis: Analysis, in_ascii: bool) -> MeasurementGroup:
    numbers = _of_part(analysis, Part.BOTH)
    if analysis.smallest_lesions is None:
        numbers.append(NumericItem(DETECTION_LIMIT, analysis.detection_limit_percent, PERCENT.code))
    remarks = [item for pair in _evaluations(analysis) for item in sr.QualitativeEvaluation(*map(concept, pair))]
    for name, texts in ((codes.DCM.Impression, analysis.impression), (codes.DCM.Comment, _comments(analysis))):
        for words in texts:
            encodable = words.encode("ascii" if in_ascii else "utf-8", "backslashreplace").decode()
            remarks.append(sr.TextContentItem(name, encodable, "CONTAINS"))
    return MeasurementGroup(_about(Part.BOTH.label, LUNG), numbers, remarks)


def _evaluations(analysis: Analysis) -> list[tuple[Code, Code]]:
    def coded(value: str | None) -> Code:
        return Code(PRIVATE_SCHEME, str(value), str(value)) if value else NOT_GRADED

    evaluations, theirs = [(GRADE, coded(analysis.grade))], analysis.assessment or {}
    if analysis.overruled:
        evaluations.append((AUTOMATIC_GRADE, coded(analysis.measured_grade)))
    if theirs.get("co_rads") is not None:
        evaluations.append((CO_RADS, coded(f"CO-RADS {theirs['co_rads']}")))
    if theirs.get("rsna"):
        evaluations.append((RSNA, coded(theirs["rsna"])))
    return evaluations


def _lobe_group(analysis: Analysis, part: Part) -> MeasurementGroup:
    lobe = next(segment for segment in LOBE_SEGMENTS if segment.label is part.lobe)
    return MeasurementGroup(_about(part.label, lobe.type, lobe.modifier), _of_part(analysis, part))


def _comments(analysis: Analysis) -> list[str]:
    comments = [
        analysis.not_graded_because,
        analysis.grade_meaning,
        *analysis.warnings,
        findings_paragraph(analysis),
        GRADE_NOTE if analysis.grade else None,
        analysis.lobes["not_scored_because"] if analysis.lobes else None,
        review_in_words(analysis),
        fissures_in_words(analysis),
        density_caveat(analysis),
        RESEARCH_NOTICE,
    ]
    return list(dict.fromkeys(filter(None, comments)))


def _of_part(analysis: Analysis, part: Part) -> list[NumericItem]:
    """What all parts have comes first, and the ranges, which only some have, last."""
    ordered = dict.fromkeys([*(BY_KEY[key] for key in FIRST_KEYS), *OF_A_PART])
    numbers, ranges = [], []
    for measurement in ordered:
        if (value := measurement.value(analysis, part)) is not None:
            numbers.append(_number(measurement, value))
        if measurement.range_text(analysis, part) and (ends := measurement.range(analysis, part)):
            ranges += [_end_of_range(measurement, *end) for end in zip(("low", "high"), ends, strict=True)]
    return numbers + ranges


def _of_segment(analysis: Analysis, segment: Segment) -> list[NumericItem]:
    if segment.is_lung:
        return _of_part(analysis, Part[segment.label.name])
    if segment not in OPACITY_SEGMENTS:
        voxels = np.count_nonzero(analysis.masks[segment.mask] == segment.label.value)
        return [_number(BY_KEY["volume_ml"], round(voxels * math.prod(analysis.scan.spacing) / 1000, 1))]
    values = {own.unit: own.value(analysis, Part.BOTH) for own in MEASUREMENTS if own.of_type is segment.label}
    first = [BY_KEY[key] for key in FIRST_KEYS]
    return [_number(named_as, value) for named_as in first if (value := values[named_as.unit]) is not None]


def _number(measurement: Measurement, value: float) -> NumericItem:
    return NumericItem(measurement.code, value, measurement.unit.code, measurement.derivation)


def _end_of_range(measurement: Measurement, end: str, value: float) -> NumericItem:
    """Under a name of its own, so that a program that looks a measurement up by name finds one value."""
    code = f"{measurement.key.partition('_')[0]}_{end}".upper()
    name = Code(PRIVATE_SCHEME, code, f"{measurement.code.meaning}, {end} end of range")
    return NumericItem(name, value, measurement.unit.code)


def _item(number: NumericItem) -> Dataset:
    derivation = number.derivation and concept(number.derivation)
    (item,) = sr.Measurement(concept(number.name), number.value, concept(number.unit), derivation=derivation)
    return item

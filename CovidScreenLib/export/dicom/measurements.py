"""The findings as a TID 1500 measurement report: a group for each segment, one for both lungs and one for each lobe."""

import highdicom as hd
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.measurements import BY_KEY, MEASUREMENTS, PERCENT, Group, Measurement, Part, parts_of
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.vocabulary import PRIVATE_SCHEME, RESEARCH_NOTICE
from CovidScreenLib.export.dicom.series import NewSeries, concept, new_series
from CovidScreenLib.export.segments import LOBE_SEGMENTS, LUNG, PRODUCT, SEGMENTS, Segment
from CovidScreenLib.export.wording import GRADE_NOTE, findings_paragraph

DETECTION_LIMIT = sr.CodedConcept("LIMIT", PRIVATE_SCHEME, "Detection limit of involvement")
GRADE = sr.CodedConcept("GRADE", PRIVATE_SCHEME, "Severity grade")
NOT_GRADED = sr.CodedConcept("NONE", PRIVATE_SCHEME, "Not graded")
OF_A_PART = [own for own in MEASUREMENTS if own.headline or own.group is not Group.EXTENT]
_OF_A_SEGMENT = {BY_KEY[key].unit: BY_KEY[key] for key in ("volume_ml", "involvement_percent", "mean_hu")}
"""In a group that is about ground glass, its volume is plainly Volume, and so on."""


def build_measurements(analysis: Analysis, images: list[Dataset], segmentation: hd.seg.Segmentation) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(entropy_srcs=[PRODUCT, __version__]), name=PRODUCT)
    groups = [_segment_group(analysis, number, segment, segmentation) for number, segment in enumerate(SEGMENTS, 1)]
    lobes = [_lobe_group(analysis, part) for part in parts_of(analysis) if part.lobe]
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[*groups, _grade_group(analysis), *lobes],
        title=codes.DCM.ImagingMeasurementReport,
    )
    return sr.EnhancedSR(
        evidence=[*images, segmentation], content=report, is_complete=True, **new_series(NewSeries.MEASUREMENTS)
    )


def _segment_group(
    analysis: Analysis, number: int, segment: Segment, segmentation: hd.seg.Segmentation
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    description = segmentation.get_segment_description(number)
    source_series = sr.SourceSeriesForSegmentation(segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(description.tracking_uid, description.tracking_id),
        referenced_segment=sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, number, source_series=source_series
        ),
        finding_category=concept(segment.category),
        finding_type=concept(segment.type),
        finding_sites=[sr.FindingSite(concept(LUNG), laterality=segment.modifier and concept(segment.modifier))],
        algorithm_id=sr.AlgorithmIdentification(PRODUCT, __version__),
        measurements=_of_part(analysis, Part[segment.label.name]) if segment.is_lung else _of_type(analysis, segment),
    )


def _grade_group(analysis: Analysis) -> sr.MeasurementsAndQualitativeEvaluations:
    measurements = _of_part(analysis, Part.BOTH)
    if analysis.smallest_lesions is None:
        measurements.append(sr.Measurement(DETECTION_LIMIT, analysis.detection_limit_percent, concept(PERCENT.code)))
    grade = (
        sr.CodedConcept(analysis.grade.value, PRIVATE_SCHEME, analysis.grade.value) if analysis.grade else NOT_GRADED
    )
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), Part.BOTH.label),
        finding_sites=[sr.FindingSite(concept(LUNG))],
        algorithm_id=sr.AlgorithmIdentification(PRODUCT, __version__),
        measurements=measurements,
        qualitative_evaluations=[sr.QualitativeEvaluation(GRADE, grade)],
    )
    for comment in _comments(analysis):
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    return group


def _lobe_group(analysis: Analysis, part: Part) -> sr.MeasurementsAndQualitativeEvaluations:
    lobe = next(segment for segment in LOBE_SEGMENTS if segment.label is part.lobe)
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), part.label),
        finding_sites=[sr.FindingSite(concept(lobe.type), laterality=lobe.modifier and concept(lobe.modifier))],
        measurements=_of_part(analysis, part),
    )


def _comments(analysis: Analysis) -> list[str]:
    comments = [
        analysis.not_graded_because,
        analysis.grade_meaning,
        *analysis.warnings,
        findings_paragraph(analysis),
        GRADE_NOTE if analysis.grade else None,
        analysis.lobes["not_scored_because"] if analysis.lobes else None,
        fissures_in_words(analysis),
        density_caveat(analysis),
        RESEARCH_NOTICE,
    ]
    return list(dict.fromkeys(filter(None, comments)))


def _of_part(analysis: Analysis, part: Part) -> list[sr.Measurement]:
    items = []
    for measurement in OF_A_PART:
        if (value := measurement.value(analysis, part)) is not None:
            items.append(_item(measurement, value))
        if measurement.range_text(analysis, part) and (ends := measurement.range(analysis, part)):
            items += [_end_of_range(measurement, *end) for end in zip(("low", "high"), ends, strict=True)]
    return items


def _of_type(analysis: Analysis, segment: Segment) -> list[sr.Measurement]:
    values = {own.unit: own.value(analysis, Part.BOTH) for own in MEASUREMENTS if own.of_type is segment.label}
    return [_item(named_as, value) for unit, named_as in _OF_A_SEGMENT.items() if (value := values[unit]) is not None]


def _item(measurement: Measurement, value: float) -> sr.Measurement:
    derivation = measurement.derivation and concept(measurement.derivation)
    return sr.Measurement(concept(measurement.code), value, concept(measurement.unit.code), derivation=derivation)


def _end_of_range(measurement: Measurement, end: str, value: float) -> sr.Measurement:
    """Under a name of its own, so that a program that looks a measurement up by name finds one value."""
    code = f"{measurement.key.partition('_')[0]}_{end}".upper()
    name = sr.CodedConcept(code, PRIVATE_SCHEME, f"{measurement.code.meaning}, {end} end of range")
    return sr.Measurement(name, value, concept(measurement.unit.code))

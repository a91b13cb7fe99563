"""Inputs to an Analysis: masks, measurements, the checks on them, and the grade."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from CovidScreenLib.analysis.coverage import Coverage, check_coverage
from CovidScreenLib.analysis.findings import Analysis, Region, acquisition_of, effusion_in_words
from CovidScreenLib.analysis.grade import GradeEvidence, Opinion, Verdict, confident_from, decide, meaning_of
from CovidScreenLib.analysis.grader_channels import opinion_of
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.image_quality import emphysema_void_because
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.lesions import (
    Component,
    Lesions,
    confidences_of,
    find_components,
    lesions_in_lobes,
    list_nodules,
)
from CovidScreenLib.analysis.lobes import Division, Scoring, Setting, given_lobes, measure_lobes, own_lobes
from CovidScreenLib.analysis.plausibility import check_plausibility, is_pressed
from CovidScreenLib.analysis.regions import measure_regions
from CovidScreenLib.analysis.wording import listed
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.masks import Masks
from CovidScreenLib.core.notices import Notice, joined
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.core.threads import one_blas_thread, threads
from CovidScreenLib.core.vocabulary import Grade, Labels, OtherFinding, Side
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.anatomy import upright_axes
from CovidScreenLib.segmentation.other_findings import volumes_by_side
from CovidScreenLib.segmentation.segmenting import Segmentation, segment

UNRELATED_SLICES = Notice(
    "unrelated_slices", "The slices do not continue one another: they are out of order, or are not of one scan."
)
TURNED = Notice(
    "turned",
    "By its header, the chest is turned by a quarter, so the right and left lung cannot be told apart. "
    "Check the orientation in the scan's header.",
)


@dataclass(frozen=True, eq=False)
class _Counts:
    """All that takes a pass over the voxels."""

    coverage: Coverage
    division: Division
    regions: list[Region]
    histogram: Histogram
    components: list[Component]
    opinion: Opinion | None
    warnings: list[Notice]

    def by_lung(self, key: str) -> dict[str, float]:
        return {region["lung"]: region[key] for region in self.regions if region["region"] == "whole"}


def analyze_scan(inputs: Inputs, progress: Progress = silent) -> Analysis:
    found = segment(inputs.scan, inputs.methods, inputs.options.device, portion(progress, 0, 0.8))
    return measure(inputs, found, progress)


@one_blas_thread()
def measure(inputs: Inputs, found: Segmentation, progress: Progress = silent) -> Analysis:
    progress(0.8, "Measuring")
    counts = _count(inputs, found)
    lesions, evidence = _weigh_opacities(inputs, found, counts)
    verdict = _grade(inputs, found, counts, evidence)
    masks = _final_masks(found, counts.division, verdict)
    withheld = not_scored(inputs, verdict.not_graded_because, counts.coverage)
    scoring = Scoring(verdict.grade, found.accuracy, lesions.sure_lobes, withheld, verdict.possible_grades)
    other = _other_findings(inputs.scan, found, masks)
    warnings = [*inputs.scan.warnings, *found.warnings, *verdict.warnings, *_of_pleura(other), *counts.warnings]
    analysis = Analysis(
        **_grade_fields(inputs, evidence, verdict),
        doubt=found.uncertainty,
        **_extent_fields(found, counts),
        **other,
        lesions=lesions.listed,
        lobes=measure_lobes(counts.division, counts.histogram, scoring),
        warnings=list(dict.fromkeys(warnings)),
        **_provenance(inputs, found, counts.division, verdict),
        **inputs.edits.as_findings(),
        assessment=None,
        overruled=None,
        mask_names=[name for name, _ in masks.items()],
        scan=inputs.scan,
        masks=masks,
    )
    progress(1, "Done")
    return analysis


def divide(inputs: Inputs, masks: Masks, setting: Setting) -> Division:
    if inputs.lobes is None:
        return own_lobes(inputs, masks.lungs, masks.opacities, setting)
    return given_lobes(inputs.lobes, masks.lungs, masks.opacities, inputs.scan.spacing)


def count_densities(scan: Scan, masks: Masks, lobes: Labels | None, warnings: list[Notice]) -> Histogram:
    """If the emphysema figures are withheld, the cause is added to `warnings`."""
    histogram = Histogram.of(scan.hu, masks.lungs, masks.opacities, lobes, scan.spacing)
    if cause := emphysema_void_because(scan.hu, masks.lungs, scan.spacing):
        warnings.append(cause)
    return replace(histogram, shows_emphysema=cause is None)


def not_scored(inputs: Inputs, not_graded_because: str | None, coverage: Coverage) -> str | None:
    if missing := [lobe.words for lobe in inputs.edits.missing_lobes]:
        sentence = "The {lobes} missing, so the 25-point score does not apply."
        return Notice("missing_lobe", sentence, lobes=f"{listed(missing)} {'lobes are' if missing[1:] else 'lobe is'}")
    return not_graded_because or coverage.not_scored_because


def _count(inputs: Inputs, found: Segmentation) -> _Counts:
    scan, lungs, opacities = inputs.scan, found.lungs, found.opacities
    grading, warnings = None, list[Notice]()
    with threads() as pool:
        dividing = pool.submit(
            divide, inputs, found, Setting(found.continuity, found.orientation_flags, found.pleural_ml)
        )
        coverage = check_coverage(scan.hu, lungs, scan.spacing, scan.source)
        if inputs.grader and not coverage.not_graded_because:
            grading = pool.submit(opinion_of, inputs, found, warnings)
        upright = partial(np.flip, axis=upright_axes(found.orientation_flags))
        regions = pool.submit(measure_regions, upright(scan.hu), upright(lungs), upright(opacities), scan.spacing)
        components = pool.submit(find_components, opacities, scan.grid)
        pool.submit(lambda: scan.fingerprint)  # Cached for the result's provenance.
        division = dividing.result()
        histogram = pool.submit(count_densities, scan, found, division.labels, warnings)
    opinion = grading.result() if grading else None
    return _Counts(coverage, division, regions.result(), histogram.result(), components.result(), opinion, warnings)


def _weigh_opacities(inputs: Inputs, found: Segmentation, counts: _Counts) -> tuple[Lesions, GradeEvidence]:
    involvement = counts.by_lung("involvement_percent")
    worse = max(involvement["right"], involvement["left"])
    above_limit = worse > found.accuracy.detection_limit_percent
    confirmed = [inputs.scan.grid.voxel_at(position) for position in inputs.edits.confirmed_lps_mm]
    confidences = confidences_of(found, counts.components, confirmed, inputs.earlier_lesions)
    least = inputs.confident_from
    if counts.opinion and counts.opinion.decides:
        least = confident_from(counts.opinion, worse, max(confidences.values(), default=least))
    lesions = lesions_in_lobes(found, counts.components, counts.division.labels, above_limit, confidences, least)
    confident = any(lesion["confident"] for lesion in lesions.listed) or (above_limit and not found.confidence_at)
    corrected = "opacities" in inputs.edits.corrected
    return lesions, GradeEvidence(worse, lesions.listed, confident, least, found.accuracy, counts.opinion, corrected)


def _grade(inputs: Inputs, found: Segmentation, counts: _Counts, evidence: GradeEvidence) -> Verdict:
    """`decide`'s verdict, unless the scan or its masks cannot bear it."""
    scan, coverage = inputs.scan, counts.coverage
    turned = TURNED if Output.TURNED in found.orientation_flags else None
    unrelated = UNRELATED_SLICES if found.continuity is Continuity.UNRELATED else None
    if reason := joined(scan.defects) or turned or coverage.not_graded_because or unrelated:
        return Verdict(not_graded_because=reason, warnings=list(coverage.warnings))

    verdict, volume_ml = decide(evidence), counts.by_lung("volume_ml")
    if verdict.grade is None:
        return replace(verdict, warnings=list(coverage.warnings))
    involvement = counts.by_lung("involvement_percent")
    checked = check_plausibility(scan, found, involvement, volume_ml, verdict.grade)
    warnings, reason = [*coverage.warnings, *checked.warnings], checked.not_graded_because
    smaller = Side.RIGHT if volume_ml["right"] < volume_ml["left"] else Side.LEFT
    if coverage.unequal_lungs and smaller not in {lobe.side for lobe in inputs.edits.missing_lobes}:
        if verdict.grade is Grade.NOR and not is_pressed(smaller, found, volume_ml):
            sentence = "No pneumonia was found, but the chest is not normal. {sizes}"
            reason = reason or Notice("unequal_lungs", sentence, sizes=coverage.unequal_lungs)
        else:
            warnings.append(coverage.unequal_lungs)
    if reason:
        return Verdict(not_graded_because=reason, warnings=warnings)
    return replace(verdict, warnings=[*warnings, *verdict.warnings])


def _final_masks(found: Segmentation, division: Division, verdict: Verdict) -> Masks:
    masks = replace(found.map(lambda labels: labels), lobes=division.labels)
    if verdict.not_graded_because and Notice.from_json(verdict.not_graded_because).code == "possible_lung":
        return replace(masks, other_findings=found.with_possible_lung_drawn())
    return masks


def _grade_fields(inputs: Inputs, evidence: GradeEvidence, verdict: Verdict) -> dict[str, Any]:
    accuracy, grader = evidence.accuracy, inputs.grader if verdict.probabilities else None
    return {
        "grade": verdict.grade,
        "not_graded_because": verdict.not_graded_because,
        "grade_meaning": meaning_of(verdict.grade, accuracy) if verdict.grade else None,
        "possible_grades": verdict.possible_grades,
        "probabilities": verdict.probabilities,
        "network_probabilities": evidence.opinion.probabilities if evidence.opinion and grader else None,
        "probabilities_provenance": grader.provenance.get("summary") if grader else None,
        "detection_limit_percent": accuracy.detection_limit_percent,
        "smallest_lesions": list(accuracy.smallest_lesions) if accuracy.calibration else None,
        "accuracy": accuracy.as_json(),
        "decided_by_network": bool(grader and evidence.opinion and evidence.opinion.decides),
        "confident_from": evidence.confident_from,
    }


def _extent_fields(found: Segmentation, counts: _Counts) -> dict[str, Any]:
    involvement = counts.by_lung("involvement_percent")
    ranges = {lung: found.accuracy.range_of(percent) for lung, percent in involvement.items()}
    return {
        "involvement_percent": involvement,
        "involvement_range_percent": ranges if found.accuracy.error_scale else None,
        "lung_volume_ml": counts.by_lung("volume_ml"),
        "regions": counts.regions,
        "density": counts.histogram.density(),
    }


def _other_findings(scan: Scan, found: Segmentation, masks: Masks) -> dict[str, Any]:
    volumes_ml = volumes_by_side(masks["other_findings"], masks.lungs, scan.spacing)
    drawn = {own: {side.name.lower(): round(ml) for side, ml in by_side.items()} for own, by_side in volumes_ml.items()}
    looked_for = {finding: drawn[finding] for finding in found.other_ml}
    possible_lung_ml = drawn[OtherFinding.POSSIBLE_LUNG]
    return {
        "effusion_ml": looked_for.get(OtherFinding.EFFUSION),
        "pneumothorax_ml": looked_for.get(OtherFinding.PLEURAL_AIR),
        "nodules": list_nodules(masks, scan.grid) if OtherFinding.NODULE in looked_for else None,
        "possible_lung_ml": possible_lung_ml if any(possible_lung_ml.values()) else None,
    }


def _of_pleura(other: dict[str, Any]) -> list[Notice]:
    sentence = "{finding}: {amount}. It counts as neither lung nor opacity."
    return [
        Notice(code, sentence, finding=finding, amount=amount)
        for code, finding in (("effusion", "Pleural effusion"), ("pneumothorax", "Pleural air"))
        if (amount := effusion_in_words(other[f"{code}_ml"]))
    ]


def _provenance(inputs: Inputs, found: Segmentation, division: Division, verdict: Verdict) -> dict[str, Any]:
    scan, used = (
        inputs.scan,
        {"segmenter": inputs.segmenter, "grader": inputs.grader if verdict.probabilities else None},
    )
    if found.probabilities.anatomy is not None and inputs.methods.anatomy is not inputs.segmenter:
        used["anatomy"] = inputs.methods.anatomy
    hashes = {role: model.sha256 for role, model in used.items() if model}
    return {
        "methods": {"lungs": inputs.methods.lungs.name, "opacities": inputs.methods.opacities.name},
        "models": hashes | {"lobes": division.model_sha256} if division.model_sha256 else hashes,
        "acquisition": acquisition_of(scan),
        "source": {
            "description": scan.source.description,
            "fingerprint": scan.fingerprint,
            "series_uid": scan.source.series_uid,
            "series_option": scan.source.series_option,
            "patient_check": scan.source.patient_check,
            "shifted_time": scan.source.shifted_time,
        },
        "version": __version__,
    }

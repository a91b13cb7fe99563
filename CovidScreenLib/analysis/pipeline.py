"""Inputs to an Analysis: masks, measurements, the checks on them, and the grade."""

from dataclasses import dataclass, field, replace

from CovidScreenLib.analysis.coverage import Coverage, check_coverage
from CovidScreenLib.analysis.findings import Analysis, Lesion, acquisition_of, effusion_in_words
from CovidScreenLib.analysis.given_lobes import given_lobes
from CovidScreenLib.analysis.grade import disagreement, grade_of, meaning_of, possible_grades
from CovidScreenLib.analysis.grader_channels import grade_probabilities
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.lesions import find_pieces, lesions_in_lobes
from CovidScreenLib.analysis.lobe_division import OWN, Division, Setting, own_lobes
from CovidScreenLib.analysis.plausibility import check_plausibility
from CovidScreenLib.analysis.regions import measure_regions
from CovidScreenLib.analysis.severity_score import Scoring, measure_lobes
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.core.threads import one_blas_thread, threads
from CovidScreenLib.core.vocabulary import Grade, Labels
from CovidScreenLib.networks.segmenter_spec import Output
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.segmenting import Masks, segment

UNRELATED_SLICES = "The slices do not continue one another: they are out of order, or are not of one scan."
TURNED = (
    "By its header, the chest is turned by a quarter, so the right and left lung cannot be told apart. "
    "Check the orientation in the scan's header."
)


@dataclass(frozen=True)
class _Verdict:
    grade: Grade | None = None
    not_graded_because: str | None = None
    possible_grades: list[Grade] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def analyze_scan(inputs: Inputs, progress: Progress = silent) -> Analysis:
    masks = segment(inputs.scan, inputs.methods, inputs.options.device, portion(progress, 0, 0.8))
    return measure(inputs, masks, progress)


@one_blas_thread()
def measure(inputs: Inputs, masks: Masks, progress: Progress = silent) -> Analysis:
    progress(0.8, "Measuring")
    scan, accuracy, outside = inputs.scan, masks.accuracy, masks.outside
    setting = Setting(masks.continuity, masks.contradictions, outside.effusion_ml if outside else None)
    with threads() as pool:
        dividing = pool.submit(divide, inputs, masks.lungs, masks.opacities, setting)
        coverage = check_coverage(scan.hu, masks.lungs, scan.spacing)
        grading = None if coverage.not_graded_because else pool.submit(_probabilities, inputs, masks)
        measuring = pool.submit(measure_regions, scan.hu, masks.lungs, masks.opacities, scan.spacing)
        separating = pool.submit(find_pieces, masks.opacities, scan.grid)
        division = dividing.result()
        counting = pool.submit(Histogram.of, scan.hu, masks.lungs, masks.opacities, division.labels, scan.spacing)
    regions, histogram = measuring.result(), counting.result()

    whole = {region["lung"]: region for region in regions if region["region"] == "whole"}
    involvement = {lung: region["involvement_percent"] for lung, region in whole.items()}
    volume_ml = {lung: region["volume_ml"] for lung, region in whole.items()}
    above_limit = max(involvement.values()) > accuracy.detection_limit_percent
    lesions = lesions_in_lobes(masks, separating.result(), division.labels, above_limit)
    confident = any(lesion["confident"] for lesion in lesions.listed) if masks.confidence_at else above_limit

    verdict = _verdict(scan, masks, coverage, involvement, volume_ml, lesions.listed, confident)
    withheld = verdict.not_graded_because or coverage.not_scored_because
    lobes = measure_lobes(division, histogram, Scoring(verdict.grade, accuracy, lesions.sure_lobes, withheld))
    effusion_ml = {side.name.lower(): round(ml) for side, ml in outside.effusion_ml.items()} if outside else None
    warnings = [*scan.warnings, *masks.warnings, *verdict.warnings]
    if effusion := effusion_in_words(effusion_ml):
        warnings.append(f"Pleural effusion: {effusion}. It counts as neither lung nor opacity.")
    probabilities = None
    if verdict.grade and grading:
        probabilities, of_the_device = grading.result()
        warnings += of_the_device
        if probabilities and (warning := disagreement(verdict.grade, probabilities)):
            warnings.append(warning)

    ranges = {lung: accuracy.range_of(percent) for lung, percent in involvement.items()}
    analysis = Analysis(
        grade=verdict.grade,
        not_graded_because=verdict.not_graded_because,
        grade_meaning=meaning_of(verdict.grade, accuracy) if verdict.grade else None,
        detection_limit_percent=accuracy.detection_limit_percent,
        smallest_lesions=list(accuracy.smallest_lesions) if accuracy.calibration else None,
        accuracy=accuracy.as_json(),
        involvement_percent=involvement,
        involvement_range_percent=ranges if accuracy.error_scale else None,
        lung_volume_ml=volume_ml,
        effusion_ml=effusion_ml,
        possible_grades=verdict.possible_grades,
        probabilities=probabilities,
        probabilities_provenance=inputs.grader.provenance.get("summary") if inputs.grader and probabilities else None,
        warnings=list(dict.fromkeys(warnings)),
        regions=regions,
        lesions=lesions.listed,
        lobes=lobes,
        density=histogram.density(),
        acquisition=acquisition_of(scan),
        doubt=masks.doubt,
        methods=inputs.method_names,
        models=_models_used(inputs, masks, division, graded=bool(probabilities)),
        edited=inputs.edited,
        corrected=inputs.corrected,
        source={
            "description": scan.source.description,
            "fingerprint": scan.fingerprint,
            "series_uid": scan.source.series_uid,
            "series_option": scan.source.series_option,
            "patient_check": scan.source.patient_check,
            "shifted_time": scan.source.shifted_time,
        },
        version=__version__,
        scan=scan,
        lungs=masks.lungs,
        opacities=masks.opacities,
        lobe_labels=division.labels,
    )
    progress(1, "Done")
    return analysis


def divide(inputs: Inputs, lungs: Labels, opacities: Labels, setting: Setting) -> Division:
    """Into the user's lobes if there are any. Corrected lobes keep the name of whatever first drew them."""
    if not inputs.wants_lobes:
        return Division(OWN, None, "Lobes were not looked for.")
    if inputs.lobes is None:
        return own_lobes(inputs.scan, lungs, opacities, setting)
    division, earlier = given_lobes(inputs.lobes, lungs, opacities, inputs.scan.spacing), inputs.earlier
    if "lobes" in inputs.corrected and earlier and earlier.lobes:
        return replace(division, method=earlier.lobes["method"], model_sha256=earlier.models.get("lobes"))
    return division


def _models_used(inputs: Inputs, masks: Masks, division: Division, graded: bool) -> dict[str, str]:
    used = {"segmenter": inputs.segmenter, "grader": inputs.grader if graded else None}
    if masks.outside and inputs.methods.anatomy is not inputs.segmenter:
        used["anatomy"] = inputs.methods.anatomy
    hashes = {role: model.sha256 for role, model in used.items() if model}
    return hashes | {"lobes": division.model_sha256} if division.model_sha256 else hashes


def _verdict(
    scan: Scan,
    masks: Masks,
    coverage: Coverage,
    involvement: dict[str, float],
    volume_ml: dict[str, float],
    lesions: list[Lesion],
    confident: bool,
) -> _Verdict:
    unrelated = UNRELATED_SLICES if masks.continuity is Continuity.UNRELATED else None
    turned = TURNED if Output.TURNED in masks.contradictions else None
    if reason := " ".join(scan.defects) or turned or coverage.not_graded_because or unrelated:
        return _Verdict(not_graded_because=reason, warnings=list(coverage.warnings))

    worse = max(involvement["right"], involvement["left"])
    grade = grade_of(worse, confident)
    doubts = check_plausibility(scan.hu, masks, scan.spacing, involvement, volume_ml, grade)
    warnings, reason = [*coverage.warnings, *doubts.warnings], doubts.not_graded_because
    if coverage.unequal_lungs and grade is Grade.NOR:
        reason = reason or f"No opacity was found, but the chest is not normal. {coverage.unequal_lungs}"
    elif coverage.unequal_lungs:
        warnings.append(coverage.unequal_lungs)
    if reason:
        return _Verdict(not_graded_because=reason, warnings=warnings)

    possible = possible_grades(worse, confident, bool(lesions), masks.accuracy)
    if grade is Grade.NOR and lesions:
        warnings.append(_of_doubtful(lesions))
    elif len(possible) > 1:
        low, high = masks.accuracy.range_of(worse)
        warnings.append(
            f"The worse lung's range, {low:.1f} to {high:.1f}%, spans a grade boundary: "
            f"the grade could be {' or '.join(possible)}."
        )
    return _Verdict(grade, None, possible, warnings)


def _of_doubtful(lesions: list[Lesion]) -> str:
    place = f"{lesions[0]['lobe']} lobe" if lesions[0]["lobe"] else f"{lesions[0]['lung']} lung"
    largest = f"{lesions[0]['volume_ml']:g} mL in the {place}"
    if len(lesions) == 1:
        return f"A doubtful opacity of {largest} is marked. If it is real, the grade is MiNCP."
    return (
        f"{len(lesions)} doubtful opacities are marked, the largest of {largest}. If one is real, the grade is MiNCP."
    )


def _probabilities(inputs: Inputs, masks: Masks) -> tuple[dict[str, float] | None, list[str]]:
    """The 3D-CNN's, and any warnings from running it."""
    warnings: list[str] = []
    if inputs.grader is None:
        return None, warnings
    return grade_probabilities(inputs.grader, inputs.scan, masks, inputs.options.device, warnings), warnings

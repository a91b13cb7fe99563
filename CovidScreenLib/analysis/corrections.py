"""The one way to apply a reader's correction to a result, for the panel, the review and Python alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.analysis.findings import MOST_LESIONS, Analysis, Findings, Lesion, acquisition_of
from CovidScreenLib.analysis.grade import in_agreement
from CovidScreenLib.analysis.grader_channels import opinion_of
from CovidScreenLib.analysis.inputs import Edits, Inputs
from CovidScreenLib.analysis.lesions import Lesions, describe, find_components, list_nodules, lobes_reached
from CovidScreenLib.analysis.lobes import Scoring, Setting, measure_lobes
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan, count_densities, divide, not_scored
from CovidScreenLib.analysis.relabelling import Relabel, marked_voxel_near, relabelled, without_overlaps
from CovidScreenLib.core.installation import SHIPPED_LOBES
from CovidScreenLib.core.masks import MASK_NAMED
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Grade, Labels, Lobe, OtherFinding, Side
from CovidScreenLib.networks.models import Models
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.classical.methods import CLASSICAL_LUNGS, Spcnn
from CovidScreenLib.segmentation.given import Corrected, GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.other_findings import ReadersFindings
from CovidScreenLib.segmentation.protocol import Chest, LungMethod
from CovidScreenLib.segmentation.segmenting import Methods, Segmentation, segment


@dataclass(frozen=True, eq=False)
class Correction:
    """One step of a reader's. It adds to those before it."""

    masks: Mapping[str, Labels] = field(default_factory=dict)
    """Those that the reader changed, by name, on the result's own grid."""
    missing_lobes: Collection[Lobe] | None = None
    """All that the patient lacks. None leaves what was declared before."""
    confirmed_lps_mm: Sequence[Sequence[float]] = ()
    """A point in each opacity that the reader calls pneumonia, however unsure the method was."""
    given_lobes: Labels | None = None
    """Another tool's lobes, in place of the result's. That is no edit."""
    scan_has_changed: bool = False


def relabelling(earlier: Analysis, position_lps_mm: Sequence[float], to: Relabel) -> Correction:
    """The correction that calls the marked region at a point something else."""
    scan, before = earlier.scan, dict(earlier.masks.items())
    index = np.linalg.solve(scan.grid.steps, np.subtract(position_lps_mm, scan.grid.origin))[::-1]
    after = relabelled(earlier.masks, scan.hu, scan.spacing, index, to)
    changed = {name: labels for name, labels in after.items() if labels is not before.get(name)}
    if to is not Relabel.PNEUMONIA:
        return Correction(changed)
    inside = scan.grid.position(np.array(marked_voxel_near(earlier.masks, scan.spacing, index)))
    return Correction(changed, confirmed_lps_mm=[inside.round(2).tolist()])


def apply_correction(
    earlier: Analysis, correction: Correction, models: Models, device: str = "auto", progress: Progress = silent
) -> Analysis:
    """Measure and grade again. What the reader left alone is as sure as it was, and their assessment stands.

    If only the lobes or the 3D-CNN are new, the result is not graded again: see `revisit`.
    """
    assessment, earlier = Assessment.from_json(earlier.assessment), assessed(earlier, None)
    _require_usable(correction, earlier)
    masks = without_overlaps(replace(earlier.masks, **correction.masks), correction.masks)
    changed = {*correction.masks, *(name for name, own in earlier.masks.items() if masks[name] is not own)}
    if correction.confirmed_lps_mm:  # It changes no voxel, but it is the reader's word on the opacities.
        changed.add("opacities")
    keeps_lobes = correction.given_lobes is None and ("lobes" in changed or earlier.has_users_lobes)
    lobes = masks.lobes if keeps_lobes else correction.given_lobes
    edits = _edits(earlier, correction, changed, keeps_lobes and lobes is not None)

    now = replace(earlier, masks=masks)
    methods, segmenter = methods_behind(now, models)
    methods = replace(methods, readers_findings=_readers_findings(now, edits))
    inputs = Inputs(now.scan, methods, Options(device=device), segmenter, models.grader, models.lobes, lobes, edits)
    earlier_lesions = [] if correction.scan_has_changed else earlier.lesions
    inputs = replace(inputs, confident_from=earlier.confident_from, earlier_lesions=earlier_lesions)
    declares = edits.as_findings()["missing_lobes"] != earlier.missing_lobes
    if changed - {"lobes"} or declares or correction.scan_has_changed:
        result = _with_the_masks_origin(analyze_scan(inputs, progress), earlier)
    else:
        result = revisit(now, inputs)
    return assessed(_with_the_lobes_origin(result, earlier), assessment)


def _require_usable(correction: Correction, earlier: Analysis) -> None:
    for name, labels in correction.masks.items():
        if labels.shape != earlier.scan.hu.shape:
            sentence = "The {mask} have the shape {shape}, but the result's arrays, [z, y, x], have {needed}."
            shapes = {"shape": str(labels.shape), "needed": str(earlier.scan.hu.shape)}
            raise Refusal("mask_shape", sentence, mask=name.replace("_", " "), **shapes)
    if "lungs" in correction.masks and not correction.masks["lungs"].any():
        raise Refusal("empty_lungs", "The corrected lung mask is empty.")
    for side in Side:
        if {lobe for lobe in Lobe if lobe.side is side} <= set(correction.missing_lobes or ()):
            sentence = "With all its lobes missing there is no {side} lung. Erase it from the lung mask instead."
            raise Refusal("all_lobes_missing", sentence, side=side.name.lower())


def _edits(earlier: Analysis, correction: Correction, changed: set[str], keeps_lobes: bool) -> Edits:
    """Lobes that are found afresh, or given anew, hold no correction any more."""
    ever = {*changed, *earlier.corrected} - (set() if keeps_lobes else {"lobes"})
    unrecorded = earlier.edited and not earlier.corrected  # Release 0.1.0 did not record which, so no list is whole.
    missing = correction.missing_lobes
    if missing is None:
        missing = [lobe for lobe in Lobe if lobe.words in earlier.missing_lobes]
    answers_for_possible_lung = earlier.possible_lung_ml is not None and "other_findings" in changed
    return Edits(
        edited=bool(ever) or unrecorded,
        corrected=[] if unrecorded else [name for name in MASK_NAMED if name in ever],
        missing_lobes=[lobe for lobe in Lobe if lobe in missing],
        confirmed_lps_mm=[*earlier.confirmed_lps_mm, *map(list, correction.confirmed_lps_mm)],
        possible_lung_checked=earlier.possible_lung_checked or answers_for_possible_lung,
    )


def _readers_findings(now: Analysis, edits: Edits) -> ReadersFindings:
    """A result that had no such mask showed the reader nothing, so they have not denied its effusion.

    Its nodules are among its opacities, where they stay.
    """
    labels = np.zeros_like(now.lungs) if now.other_findings is None else now.other_findings
    settled = set(OtherFinding) if "other_findings" in now.mask_names else {OtherFinding.NODULE}
    if not edits.possible_lung_checked:
        settled -= {OtherFinding.POSSIBLE_LUNG}
        labels = labels * (labels != OtherFinding.POSSIBLE_LUNG.value) if now.possible_lung_ml else labels
    figures = {
        OtherFinding.EFFUSION: now.effusion_ml,
        OtherFinding.PLEURAL_AIR: now.pneumothorax_ml,
        OtherFinding.NODULE: now.nodules,
    }
    return ReadersFindings(labels, settled, [finding for finding, own in figures.items() if own is not None])


def _with_the_masks_origin(result: Analysis, earlier: Findings) -> Analysis:
    """Corrected masks keep the names of the methods and the segmenter that drew them, even if that one is gone."""
    models, drawn_by = result.models, earlier.models.get("segmenter")
    if drawn_by and models.get("segmenter", drawn_by) != drawn_by:
        models = {"anatomy": models["segmenter"]} | models | {"segmenter": drawn_by}
    decided = earlier.decided_by_network and result.grade is not None and "opacities" not in result.corrected
    return replace(result, methods=earlier.methods, models=models, decided_by_network=decided)


def _with_the_lobes_origin(result: Analysis, earlier: Findings) -> Analysis:
    """Corrected lobes keep the name of whatever first drew them."""
    if "lobes" not in result.corrected or not (result.lobes and earlier.lobes):
        return result
    model = {"lobes": earlier.models["lobes"]} if "lobes" in earlier.models else {}
    return replace(result, lobes=result.lobes | {"method": earlier.lobes["method"]}, models=result.models | model)


def revisit(earlier: Analysis, inputs: Inputs) -> Analysis:
    """A result whose scan, lungs and opacities have not changed, with another 3D-CNN or other lobes.

    It is not graded again. Another version, or another segmenter, might judge the same masks otherwise, and the grade
    would then change although nobody had changed anything.
    """
    analysis = replace(earlier, warnings=[*earlier.warnings, *inputs.scan.warnings], **inputs.edits.as_findings())
    if inputs.lobes is not None or not _has_our_lobes(earlier, inputs):
        analysis = _with_lobes(analysis, inputs)
    if earlier.grade and inputs.grader and inputs.grader.sha256 != earlier.models.get("grader"):
        masks = segment(earlier.scan, inputs.methods, inputs.options.device)
        analysis = _with_grader(analysis, earlier.grade, inputs.grader, inputs, masks)
    return replace(analysis, warnings=list(dict.fromkeys(analysis.warnings)))


def methods_behind(result: Analysis, models: Models) -> tuple[Methods, ModelFile | None]:
    """Methods that give a result's masks with the probabilities that it does not store, and their segmenter.

    The methods that first drew the masks run again, so that what a reader left alone is as sure as it was.
    """
    stored, learned = (GivenLungs(result.lungs), GivenOpacities(result.opacities)), Learned(models.segmenter)
    drawn_by = result.methods["opacities"]
    if result.edited and drawn_by == GivenOpacities.name and result.detection_limit_percent > 0:
        drawn_by = Learned.name  # Release 0.1.0 named the user as the method of whatever they had corrected.
    if drawn_by == GivenOpacities.name and result.methods["lungs"] == GivenLungs.name:
        return Methods(*stored, models.anatomy), None
    lung_methods: dict[str, LungMethod] = {Learned.name: learned, **CLASSICAL_LUNGS}
    lungs = lung_methods.get(result.methods["lungs"], stored[0])
    both = Corrected(stored, (lungs, learned if drawn_by == Learned.name else Spcnn()), Accuracy.of(result.accuracy))
    is_learned = Learned.name in (drawn_by, result.methods["lungs"])
    opacities = stored[1] if drawn_by == GivenOpacities.name else both
    return Methods(both, opacities, models.anatomy), models.segmenter if is_learned else None


def _has_our_lobes(earlier: Analysis, inputs: Inputs) -> bool:
    """Those of an earlier shipped model stand, but not against a model that the user gives."""
    if earlier.lobes is None or earlier.has_users_lobes:
        return False
    model = inputs.lobe_model
    if model and model.path != SHIPPED_LOBES and model.sha256 != earlier.models.get("lobes"):
        return False
    return earlier.lobe_labels is not None or not earlier.lobes["by_lobe"]


def _with_grader(earlier: Analysis, grade: Grade, grader: ModelFile, inputs: Inputs, masks: Segmentation) -> Analysis:
    warnings = [warning for warning in earlier.warnings if Notice.from_json(warning).code != "grader_disagrees"]
    opinion = opinion_of(inputs, masks, warnings)
    worse = max(earlier.involvement_percent["right"], earlier.involvement_percent["left"])
    return replace(
        earlier,
        probabilities=in_agreement(opinion, grade, worse, Accuracy.of(earlier.accuracy)),
        network_probabilities=opinion.probabilities,
        probabilities_provenance=grader.provenance.get("summary"),
        models=earlier.models | {"grader": grader.sha256},
        warnings=warnings,
    )


def _with_lobes(earlier: Analysis, inputs: Inputs) -> Analysis:
    scan = earlier.scan
    chest = Chest(scan, inputs.methods.anatomy)
    anatomy = chest.anatomy if inputs.lobes is None else None
    effusion_ml = {Side[name.upper()]: float(ml) for name, ml in (earlier.effusion_ml or {}).items()}
    setting = Setting(chest.volume.continuity, anatomy.orientation_flags if anatomy else (), effusion_ml or None)
    division = divide(inputs, earlier.masks, setting)
    warnings = list(earlier.warnings)
    histogram = count_densities(scan, earlier.masks, division.labels, warnings)
    lesions = _lesions_in(earlier, division.labels)
    coverage = check_coverage(scan.hu, earlier.lungs, scan.spacing, scan.source)
    withheld = not_scored(inputs, earlier.not_graded_because, coverage)
    scoring = Scoring(
        earlier.grade, Accuracy.of(earlier.accuracy), lesions.sure_lobes, withheld, earlier.possible_grades
    )
    models = earlier.models | {"lobes": division.model_sha256}
    masks = replace(earlier.masks, lobes=division.labels)
    return replace(
        earlier,
        lobes=measure_lobes(division, histogram, scoring),
        masks=masks,
        mask_names=[name for name, _ in masks.items()],
        nodules=earlier.nodules and list_nodules(masks, scan.grid),
        lesions=lesions.listed,
        density=histogram.density(),
        warnings=warnings,
        acquisition=earlier.acquisition or acquisition_of(scan),
        models={role: sha256 for role, sha256 in models.items() if sha256},
    )


def _lesions_in(earlier: Analysis, lobes: Labels | None) -> Lesions:
    """The list's own confidence stands. The confident come first, so those past its end are like its last."""
    components, listed = find_components(earlier.opacities, earlier.scan.grid), list[Lesion]()
    unlisted_are_sure = len(earlier.lesions) == MOST_LESIONS and earlier.lesions[-1]["confident"]
    is_sure = dict.fromkeys(components, unlisted_are_sure)
    for lesion in earlier.lesions:
        listed.append(lesion.copy())
        voxel = earlier.scan.grid.voxel_at(lesion["position_lps_mm"])
        if component := next((component for component in components if component.holds(voxel)), None):
            listed[-1].update(describe(component, earlier.opacities, lobes))
            is_sure[component] = lesion["confident"]
    has_confidence = any(lesion["confidence"] is not None for lesion in earlier.lesions)
    return Lesions(listed, lobes_reached(filter(is_sure.get, components), lobes) if has_confidence else None)

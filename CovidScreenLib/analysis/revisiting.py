"""A result whose scan, lungs and opacities have not changed, with another 3D-CNN or other lobes.

It is not graded again. Another version, or another segmenter, might judge the same masks otherwise, and the grade
would then change although nobody had changed anything.
"""

from dataclasses import replace

from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.analysis.findings import MOST_LESIONS, Analysis, Lesion, acquisition_of
from CovidScreenLib.analysis.grade import disagreement
from CovidScreenLib.analysis.grader_channels import grade_probabilities
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.lesions import Lesions, describe, find_pieces, lobes_reached
from CovidScreenLib.analysis.lobe_division import Setting
from CovidScreenLib.analysis.pipeline import divide
from CovidScreenLib.analysis.severity_score import Scoring, measure_lobes
from CovidScreenLib.core.vocabulary import Grade, Labels, Side
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.given import Corrected, GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.protocol import Chest
from CovidScreenLib.segmentation.segmenting import Masks, Methods, segment


def revisit(earlier: Analysis, inputs: Inputs) -> Analysis:
    # Here `edited_from` only names a method, since the lungs and opacities are as they were.
    options = replace(inputs.options, corrected=inputs.options.corrected or ())
    inputs = replace(inputs, options=options, earlier=earlier)
    analysis = replace(earlier, warnings=[*earlier.warnings, *inputs.scan.warnings])
    if inputs.lobes is not None or not _has_our_lobes(earlier):
        analysis = _with_lobes(analysis, inputs)
    if earlier.grade and inputs.grader and inputs.grader.sha256 != earlier.models.get("grader"):
        masks = masks_behind(earlier, inputs)
        analysis = _with_grader(analysis, earlier.grade, inputs.grader, masks, inputs.options.device)
    return replace(analysis, warnings=list(dict.fromkeys(analysis.warnings)))


def masks_behind(earlier: Analysis, inputs: Inputs) -> Masks:
    """A result's masks with the chances that it does not store: the methods' own, wherever they draw the same."""
    stored, methods = (GivenLungs(earlier.lungs), GivenOpacities(earlier.opacities)), inputs.methods
    lungs = stored[0] if earlier.methods["lungs"] == GivenLungs.name else methods.lungs
    opacities = methods.opacities if earlier.methods["opacities"] == Learned.name else stored[1]
    both = Corrected(stored, (lungs, opacities), Accuracy.of(earlier.accuracy))
    masks = segment(earlier.scan, Methods(both, both, methods.anatomy), inputs.options.device)
    return replace(masks, lungs=earlier.lungs)


def _has_our_lobes(earlier: Analysis) -> bool:
    lobes = earlier.lobes
    if lobes is None or lobes["method"] == "user" or "lobes" in earlier.corrected:
        return False
    return earlier.lobe_labels is not None or not lobes["by_lobe"]


def _with_grader(earlier: Analysis, grade: Grade, grader: ModelFile, masks: Masks, device: str) -> Analysis:
    outdated = earlier.probabilities and disagreement(grade, earlier.probabilities)
    warnings = [warning for warning in earlier.warnings if warning != outdated]
    probabilities = grade_probabilities(grader, earlier.scan, masks, device, warnings)
    if warning := disagreement(grade, probabilities):
        warnings.append(warning)
    return replace(
        earlier,
        probabilities=probabilities,
        probabilities_provenance=grader.provenance.get("summary"),
        models=earlier.models | {"grader": grader.sha256},
        warnings=warnings,
    )


def _with_lobes(earlier: Analysis, inputs: Inputs) -> Analysis:
    scan, lungs, opacities = earlier.scan, earlier.lungs, earlier.opacities
    chest = Chest(scan, inputs.methods.anatomy)
    anatomy = chest.anatomy if inputs.lobes is None else None
    effusion_ml = {Side[name.upper()]: float(ml) for name, ml in (earlier.effusion_ml or {}).items()}
    setting = Setting(chest.volume.continuity, anatomy.contradictions if anatomy else (), effusion_ml or None)
    division = divide(inputs, lungs, opacities, setting)
    histogram = Histogram.of(scan.hu, lungs, opacities, division.labels, scan.spacing)
    lesions = _lesions_in(earlier, division.labels)
    withheld = earlier.not_graded_because or check_coverage(scan.hu, lungs, scan.spacing).not_scored_because
    scoring = Scoring(earlier.grade, Accuracy.of(earlier.accuracy), lesions.sure_lobes, withheld)
    models = earlier.models | {"lobes": division.model_sha256}
    return replace(
        earlier,
        lobes=measure_lobes(division, histogram, scoring),
        lobe_labels=division.labels,
        lesions=lesions.listed,
        density=histogram.density(),
        acquisition=earlier.acquisition or acquisition_of(scan),
        models={role: sha256 for role, sha256 in models.items() if sha256},
        edited=inputs.edited,
        corrected=inputs.corrected,
    )


def _lesions_in(earlier: Analysis, lobes: Labels | None) -> Lesions:
    """The list's own confidence stands. The confident come first, so those past its end are like its last."""
    pieces, listed = find_pieces(earlier.opacities, earlier.scan.grid), list[Lesion]()
    unlisted_are_sure = len(earlier.lesions) == MOST_LESIONS and earlier.lesions[-1]["confident"]
    is_sure = dict.fromkeys(pieces, unlisted_are_sure)
    for lesion in earlier.lesions:
        listed.append(lesion.copy())
        voxel = earlier.scan.grid.voxel_at(lesion["position_lps_mm"])
        if piece := next((piece for piece in pieces if piece.holds(voxel)), None):
            listed[-1].update(describe(piece, earlier.opacities, lobes))
            is_sure[piece] = lesion["confident"]
    has_confidence = any(lesion["confidence"] is not None for lesion in earlier.lesions)
    return Lesions(listed, lobes_reached(filter(is_sure.get, pieces), lobes) if has_confidence else None)

"""A result whose scan, lungs and opacities have not changed, with another 3D-CNN or other lobes.

It is not graded again. Another version, or another segmenter, might judge the same masks otherwise, and the grade
would then change although nobody had changed anything.
"""

from dataclasses import replace

from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.analysis.findings import MOST_LESIONS, Analysis, Lesion, acquisition_of
from CovidScreenLib.analysis.grade import in_agreement
from CovidScreenLib.analysis.grader_channels import opinion_of
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.lesions import Lesions, describe, find_components, list_nodules, lobes_reached
from CovidScreenLib.analysis.lobe_division import Setting
from CovidScreenLib.analysis.pipeline import count_densities, divide, not_scored
from CovidScreenLib.analysis.severity_score import Scoring, measure_lobes
from CovidScreenLib.core.installation import SHIPPED_LOBES
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Grade, Labels, Side
from CovidScreenLib.networks.models import Models
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.classical.methods import CLASSICAL_LUNGS, Spcnn
from CovidScreenLib.segmentation.given import Corrected, GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.protocol import Chest, LungMethod
from CovidScreenLib.segmentation.segmenting import Methods, Segmentation, segment


def revisit(earlier: Analysis, inputs: Inputs) -> Analysis:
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
    if drawn_by == GivenOpacities.name:
        return Methods(*stored, models.anatomy), None
    lung_methods: dict[str, LungMethod] = {Learned.name: learned, **CLASSICAL_LUNGS}
    lungs = lung_methods.get(result.methods["lungs"], stored[0])
    both = Corrected(stored, (lungs, learned if drawn_by == Learned.name else Spcnn()), Accuracy.of(result.accuracy))
    is_learned = Learned.name in (drawn_by, result.methods["lungs"])
    return Methods(both, both, models.anatomy), models.segmenter if is_learned else None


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
    scoring = Scoring(earlier.grade, Accuracy.of(earlier.accuracy), lesions.sure_lobes, withheld)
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

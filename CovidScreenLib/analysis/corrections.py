"""The one way to apply a reader's correction to a result, for the panel, the review and Python alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.analysis.inputs import Edits, Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.analysis.relabelling import Relabel, marked_voxel_near, relabelled, without_overlaps
from CovidScreenLib.analysis.revisiting import methods_behind, revisit
from CovidScreenLib.core.masks import MASK_NAMED
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Labels, Lobe, OtherFinding, Side
from CovidScreenLib.networks.models import Models
from CovidScreenLib.segmentation.other_findings import ReadersFindings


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
    return Correction(changed | {"opacities": after.opacities}, confirmed_lps_mm=[inside.round(2).tolist()])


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
    keeps_lobes = correction.given_lobes is None and ("lobes" in changed or earlier.has_users_lobes)
    lobes = masks.lobes if keeps_lobes else correction.given_lobes
    edits = _edits(earlier, correction, changed, keeps_lobes and lobes is not None)

    now = replace(earlier, masks=masks)
    methods, segmenter = methods_behind(now, models)
    methods = replace(methods, readers_findings=_readers_findings(now, edits))
    inputs = Inputs(now.scan, methods, Options(device=device), segmenter, models.grader, models.lobes, lobes, edits)
    inputs = replace(inputs, confident_from=earlier.confident_from)
    declares = edits.as_findings()["missing_lobes"] != earlier.missing_lobes
    if changed - {"lobes"} or declares or correction.confirmed_lps_mm or correction.scan_has_changed:
        result = replace(analyze_scan(inputs, progress), methods=earlier.methods)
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
    """A result that had no such mask showed the reader nothing, so they have not denied its effusion."""
    labels = np.zeros_like(now.lungs) if now.other_findings is None else now.other_findings
    settled = set(OtherFinding) if "other_findings" in now.mask_names else set()
    if not edits.possible_lung_checked:
        settled -= {OtherFinding.POSSIBLE_LUNG}
        labels = labels * (labels != OtherFinding.POSSIBLE_LUNG.value) if now.possible_lung_ml else labels
    figures = {
        OtherFinding.EFFUSION: now.effusion_ml,
        OtherFinding.PLEURAL_AIR: now.pneumothorax_ml,
        OtherFinding.NODULE: now.nodules,
    }
    return ReadersFindings(labels, settled, [finding for finding, own in figures.items() if own is not None])


def _with_the_lobes_origin(result: Analysis, earlier: Findings) -> Analysis:
    """Corrected lobes keep the name of whatever first drew them."""
    if "lobes" not in result.corrected or not (result.lobes and earlier.lobes):
        return result
    model = {"lobes": earlier.models["lobes"]} if "lobes" in earlier.models else {}
    return replace(result, lobes=result.lobes | {"method": earlier.lobes["method"]}, models=result.models | model)

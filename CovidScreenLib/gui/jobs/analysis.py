"""The jobs that analyse a volume, and those that take its result further."""

from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray

from CovidScreenLib import api
from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.analysis.given_lobes import given_lobes
from CovidScreenLib.analysis.grader_channels import grader_input, reversed_axes
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.revisiting import masks_behind, revisit
from CovidScreenLib.core.installation import trouble_with_torch
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.jobs.scans import grid_of, image_of, on_volume, scan_of, with_reading
from CovidScreenLib.gui.protocol.contents import Case, Keywords, Masks, Measured, Occupancy, Segmented, VolumeData
from CovidScreenLib.gui.protocol.requests import Analyze, Export, InspectFolder, MapAttention, Measure
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import regrid
from CovidScreenLib.segmentation.segmenting import segment
from CovidScreenLib.storage.results import MASKS, RESULT, ResultFolder, findings_as_json, findings_from_json


def analyze(request: Analyze, progress: Progress) -> Segmented:
    volume = request.volume
    result = api.analyze_inputs(_read(volume, request.options, progress), (), progress)
    lungs, opacities = (on_volume(mask, result.scan, volume) for mask in (result.lungs, result.opacities))
    return Segmented(Masks(lungs, opacities, _lobes_on(volume, result)), findings_as_json(result))


def measure(request: Measure, progress: Progress) -> Measured:
    case, options = request.case, request.options | {"corrected": tuple(request.corrected)}
    if request.keeps_lobes and case.masks.lobes is not None:
        options["lobes"] = grid_of(case.volume).image(case.masks.lobes)
    if request.is_unchanged:
        result = revisit(restored(case), _read(case.volume, options, progress))
    else:
        options |= _as_options(case.volume, case.masks)
        inputs = _read(case.volume, options, progress, findings_from_json(case.findings))
        result = api.analyze_inputs(inputs, (), progress)
    return Measured(findings_as_json(result), _lobes_on(case.volume, result))


def attention(request: MapAttention, progress: Progress) -> NDArray:
    progress(0.2, "Finding where the 3D-CNN looked")
    if trouble := trouble_with_torch():
        raise Refusal(f"Grad-CAM needs PyTorch, but {trouble}.")
    case, options = request.case, replace(Options(**request.options), lobes=None)
    inputs = api.read(image_of(case.volume), options, silent)
    if inputs.grader is None or inputs.grader.sha256 != case.findings["models"].get("grader"):
        raise Refusal("The 3D-CNN that gave these probabilities is no longer here. Click Recompute first.")
    from CovidScreenLib.networks.attention import grader_attention

    result, grader = restored(case), TrainedGrader(inputs.grader)
    masks = masks_behind(result, inputs)
    prepared = grader_input(grader.spec, result.scan, masks)
    heat = grader_attention(grader, prepared, result.lungs, options.device, reversed_axes(grader.spec, masks))
    return on_volume(heat, result.scan, case.volume)


def restored(case: Case) -> api.Result:
    """A result from what the scene keeps of it: the segments as they were painted, and not as they were measured."""
    findings, grid = findings_from_json(case.findings), grid_of(case.volume)
    if findings.edited and findings.corrected != ["lobes"]:
        inputs = _read(case.volume, _as_options(case.volume, case.masks), silent)
        scan, masks = inputs.scan, segment(inputs.scan, inputs.methods, inputs.options.device, silent)
        lungs, opacities = masks.lungs, masks.opacities
    else:
        scan = scan_of(case.volume)
        lungs, opacities = (regrid(mask, grid, scan.grid) for mask in (case.masks.lungs, case.masks.opacities))
    lobes = None
    if case.masks.lobes is not None and findings.lobes and findings.lobes["by_lobe"]:
        lobes = regrid(case.masks.lobes, grid, scan.grid)
        if "lobes" in findings.corrected or findings.lobes["method"] == "user":
            lobes = given_lobes(lobes, lungs, opacities, scan.spacing).labels
    return api.Result(**vars(findings), scan=scan, lungs=lungs, opacities=opacities, lobe_labels=lobes)


def _lobes_on(volume: VolumeData, result: Analysis) -> Labels | None:
    return None if result.lobe_labels is None else on_volume(result.lobe_labels, result.scan, volume)


def _read(volume: VolumeData, options: Keywords, progress: Progress, earlier: Findings | None = None) -> Inputs:
    """The image gets back what the reader found in its files."""
    inputs = api.read(image_of(volume), Options(**options), progress, earlier)
    return replace(inputs, scan=with_reading(inputs.scan, volume))


def _as_options(volume: VolumeData, masks: Masks) -> Keywords:
    grid = grid_of(volume)
    return {"lungs": grid.image(masks.lungs), "opacities": grid.image(masks.opacities)}


def inspect(request: InspectFolder, progress: Progress) -> Occupancy:
    """Refuses what no consent allows."""
    folder = Path(request.folder)
    destination = ResultFolder(folder, overwrite=True, inputs=_scans_named_like_masks(folder))
    claims = destination.require_consent()
    return Occupancy(has_result=(folder / RESULT).exists(), at_stake=destination.in_words(claims) if claims else None)


def write(request: Export, progress: Progress) -> str | None:
    progress(0.2, "Writing the result")
    result = replace(restored(request.case), input_files=_scans_named_like_masks(Path(request.folder)))
    return result.save(request.folder, **request.outputs)


def _scans_named_like_masks(folder: Path) -> tuple[Path, ...]:
    """A volume of the scene need not know its file, so any CT in a mask's place counts as the input."""
    return tuple(folder / name for name in MASKS if _is_a_ct(folder / name))


def _is_a_ct(path: Path) -> bool:
    try:
        read_scan(path)
    except Refusal:
        return False
    return True

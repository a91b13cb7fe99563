"""The jobs that analyse or classify a volume, and those that take its result further."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

import CovidScreenLib
from CovidScreenLib import api
from CovidScreenLib.analysis.corrections import Correction, methods_behind
from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.grader_channels import grader_input, reversed_axes
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.lobes import given_lobes
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.classification.pictures import CODES_THAT_SAY_NOTHING, MODALITY_OF_CODE, read_picture
from CovidScreenLib.core.installation import trouble_with_torch
from CovidScreenLib.core.masks import Masks
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.jobs.scans import grid_of, image_of, on_volume, scan_of, with_reading
from CovidScreenLib.gui.protocol.contents import (
    Classified,
    Keywords,
    Occupancy,
    Origin,
    SceneCase,
    Segmented,
    Told,
    VolumeData,
)
from CovidScreenLib.gui.protocol.requests import Analyze, Classify, Export, InspectFolder, MapAttention, Recompute
from CovidScreenLib.inputs import lobes_named
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.models import Models
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.scans.masks import read_lobes
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Grid, regrid
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.segmenting import Methods, segment
from CovidScreenLib.segmentation.sides import are_swapped
from CovidScreenLib.storage.results import MASKS, RESULT, ResultFolder, findings_as_json, findings_from_json


def analyze(request: Analyze, progress: Progress) -> Segmented:
    volume = request.volume
    result = api.analyze_inputs(_read(volume, request.options, progress), (), progress)
    return Segmented(masks_on(volume, result), findings_as_json(result))


def measure(request: Recompute, progress: Progress) -> Segmented:
    case, options = request.case, Options(**request.options)
    earlier, chosen = _painted(case), None
    if set(request.corrected) <= {"lobes"} and not request.volume_has_changed:
        earlier = _as_measured(earlier)
    if not request.keeps_lobes:
        chosen = None if options.lobes is None else read_lobes(options.lobes, earlier.scan)
        if earlier.has_users_lobes:
            earlier = replace(earlier, masks=replace(earlier.masks, lobes=None))
    painted = {name: labels for name, labels in earlier.masks.items() if name in request.corrected}
    correction = correction_of(painted, request.told)
    correction = replace(correction, given_lobes=chosen, scan_has_changed=request.volume_has_changed)
    result = earlier.apply(correction, model=options.model, device=options.device, progress=progress)
    return Segmented(masks_on(case.volume, result), findings_as_json(result))


def correction_of(painted: dict[str, Labels], told: Told) -> Correction:
    missing = None if told.missing_lobes is None else lobes_named(told.missing_lobes)
    return Correction(painted, missing, told.confirmed_lps_mm)


def attention(request: MapAttention, progress: Progress) -> NDArray:
    progress(0.2, "Finding where the 3D-CNN looked")
    if trouble := trouble_with_torch():
        raise Refusal("no_torch", "Grad-CAM needs PyTorch, but {trouble}.", trouble=trouble)
    case, options = request.case, Options(**request.options)
    models = Models.read(options.model)
    if models.grader.sha256 != case.findings["models"].get("grader"):
        raise Refusal(
            "model_not_found", "The 3D-CNN that gave these probabilities is no longer here. Click Recompute first."
        )
    from CovidScreenLib.networks.attention import grader_attention

    result, grader = restored(case), TrainedGrader(models.grader)
    masks = segment(result.scan, methods_behind(result, models)[0], options.device)
    prepared = grader_input(grader.spec, result.scan, masks)
    lungs = masks.with_the_headers_sides().lungs
    heat = grader_attention(grader, prepared, lungs, options.device, reversed_axes(grader.spec, masks))
    return on_volume(heat, result.scan, case.volume)


def _painted(case: SceneCase) -> api.Result:
    """A result with its segments as they are in the scene."""
    scan, grid, findings = scan_of(case.volume), grid_of(case.volume), findings_from_json(case.findings)
    drawn = {name: own for name, own in case.masks.items() if name in findings.mask_names or own.any()}
    masks = Masks(**drawn).map(lambda labels: regrid(labels, grid, scan.grid))
    return api.Result(**vars(findings), scan=scan, masks=masks)


def _as_measured(result: api.Result) -> api.Result:
    """What was painted as opacity is lung too."""
    if not result.edited or result.corrected == ["lobes"]:
        return result
    measured = segment(result.scan, Methods(GivenLungs(result.lungs), GivenOpacities(result.opacities)))
    if are_swapped(result.lungs):  # With no anatomy to go by, `segment` gives the header's sides.
        measured = measured.with_sides_swapped()
    return replace(result, masks=replace(result.masks, lungs=measured.lungs, opacities=measured.opacities))


def restored(case: SceneCase) -> api.Result:
    """A result from what the scene keeps of it. Painted lobes end with the lungs."""
    result = _as_measured(_painted(case))
    masks = result.masks
    if not (result.lobes and result.lobes["by_lobe"]):
        masks = replace(masks, lobes=None)
    elif masks.lobes is not None and result.has_users_lobes:
        masks = replace(masks, lobes=given_lobes(masks.lobes, masks.lungs, masks.opacities, result.scan.spacing).labels)
    return replace(result, masks=masks)


def masks_on(volume: VolumeData, result: Analysis) -> Masks:
    return result.masks.map(lambda labels: on_volume(labels, result.scan, volume))


def _read(volume: VolumeData, options: Keywords, progress: Progress) -> Inputs:
    """The image gets back what the reader found in its files."""
    inputs = api.read(image_of(volume), Options(**options), progress)
    return replace(inputs, scan=with_reading(inputs.scan, volume))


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


def classify(request: Classify, progress: Progress) -> Classified:
    volume, options = request.volume, request.options
    if request.origin and (modality := _modality(request.origin)):
        options = options | {"modality": modality}
    result = CovidScreenLib.classify(image_of(volume), request.model, overlays=True, progress=progress, **options)
    if result.attention is None:  # The scene keeps the classification on its heat map, so it needs a blank one.
        heat = np.zeros(grid_of(volume).size[::-1], np.float32)
    else:
        heat = regrid(sitk.GetArrayFromImage(result.attention), Grid.of(result.attention), grid_of(volume))
    of_the_files = [*volume.reading["warnings"], *volume.reading["defects"]] if volume.reading else []
    return Classified(
        heat=heat,
        probabilities=result.probabilities,
        provenance=result.provenance,
        warnings=list(dict.fromkeys([*map(Notice.from_json, of_the_files), *result.warnings])),
        most_suspicious_lps_mm=result.most_suspicious.position_lps_mm if result.most_suspicious else None,
        curve=[score.suspicion for score in result.curve],
        curve_lps_mm=[score.position_lps_mm for score in result.curve],
    )


def _modality(origin: Origin) -> str | None:
    """A volume node does not say whether it is an X-ray, but the DICOM that it came from does."""
    files, modality = origin.files, origin.modality
    if files and is_dicom_file(Path(files[0])):
        return read_picture(Path(files[0])).modality
    if modality not in (*MODALITY_OF_CODE, *CODES_THAT_SAY_NOTHING):
        raise Refusal(
            "not_ct", "The image has the modality {modality}: it is neither a CT nor an X-ray.", modality=modality
        )
    return MODALITY_OF_CODE.get(modality)

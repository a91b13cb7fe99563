"""A reader's changes to a result's masks, measured."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CovidScreenLib import api
from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.options import OPACITY_METHODS, MaskSource, Options
from CovidScreenLib.analysis.revisiting import revisit
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.export.mask_files import LOBES, LUNGS, OPACITIES
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.storage.results import series_of

CLICK_REACH_MM = 3
"""A click on an opacity's outline may land just outside it."""


def measure_correction(
    earlier: api.Result,
    folder: Path,
    scan: Path,
    changed: dict[str, MaskSource],
    models: Sequence[Path],
    progress: Progress,
) -> api.Result:
    """`changed` has masks by lungs, opacities and lobes. The others are the folder's."""
    masks: dict[str, MaskSource] = {"lungs": folder / LUNGS, "opacities": folder / OPACITIES}
    if earlier.lobe_labels is not None and _has_the_users_lobes(earlier):
        masks["lobes"] = folder / LOBES
    masks |= changed
    drawn_by = _drawn_by(earlier)
    options = Options(
        lungs=masks["lungs"],
        opacities=masks["opacities"],
        lobes=masks.get("lobes"),
        model=_models_used(earlier, models, drawn_by),
        series=series_of(earlier),
        edited_from=drawn_by,
        corrected=tuple(changed),
    )
    inputs = api.read(scan, options, progress, earlier=earlier)
    if set(changed) == {"lobes"}:
        return api.Result(**vars(revisit(earlier, inputs)))
    return api.analyze_inputs(inputs, (), progress)


def without_opacity_at(result: api.Result, position_lps_mm: Sequence[float]) -> sitk.Image:
    """The opacities, less the connected one at that point."""
    grid = result.scan.grid
    centre = np.linalg.solve(grid.steps, np.subtract(position_lps_mm, grid.origin))[::-1]
    opaque = np.argwhere(result.opacities)
    distances = np.linalg.norm(np.maximum(np.abs(opaque - centre) - 0.5, 0) * result.scan.spacing, axis=1)
    if not (distances <= CLICK_REACH_MM).any():
        raise Refusal("There is no opacity at that point.")
    pieces = ndimage.label(result.opacities)[0]
    return grid.image(result.opacities * (pieces != pieces[tuple(opaque[distances.argmin()])]))


def _has_the_users_lobes(findings: Findings) -> bool:
    """Our own are found again, in the corrected lungs."""
    return "lobes" in findings.corrected or findings.lobes is None or findings.lobes["method"] != "learned"


def _drawn_by(findings: Findings) -> str:
    method = findings.methods["opacities"]
    if method in OPACITY_METHODS:
        return method
    was_corrected_in_the_first_release = findings.edited and findings.detection_limit_percent > 0
    return "learned" if was_corrected_in_the_first_release else "user"


def _models_used(findings: Findings, candidates: Sequence[Path], drawn_by: str) -> tuple[Path, ...]:
    """Those of the batch's own models that are still there, and made this result."""
    models = [read_model(path, "grader", "segmenter") for path in candidates if path.is_file()]
    return tuple(
        model.path
        for model in models
        if model.sha256 == findings.models.get(model.kind, model.sha256)
        if model.kind == "grader" or drawn_by == "learned"
    )

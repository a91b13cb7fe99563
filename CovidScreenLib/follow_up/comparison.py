"""Two visits to a `Comparison`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.measurements import BY_KEY, Part
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Labels, Side
from CovidScreenLib.export.wording import method_in_words
from CovidScreenLib.follow_up.changes import RegionChange, Trend, measure_changes
from CovidScreenLib.follow_up.identity import NOT_CHECKED, check_identity
from CovidScreenLib.follow_up.legend import Change
from CovidScreenLib.follow_up.registration import register_lungs
from CovidScreenLib.follow_up.visit import Visit
from CovidScreenLib.scans.scan import reoriented

LEAST_LUNG_DICE = 0.9
NOTABLE_BREATH_SHARE = 0.15
NOTABLE_THICKNESS_RATIO = 1.5
"""Makers' versions of one protocol, such as 1 and 1.25 mm, differ by less."""
_OF_A_VISIT = ("grade", "involvement_percent", "lung_volume_ml", "methods", "models", "edited", "source", "version")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each field but `change_map` is the key of that name in `comparison.json`."""

    summary: str
    change_points: dict[str, float]
    """Later minus earlier involvement, by right, left and total, as is `trend`."""
    trend: dict[str, Trend]
    opacity_ml: dict[str, float]
    """By new, persisting and resolved."""
    warnings: list[str]
    identity_checked: bool
    """Whether both sources name one patient. If not, a warning says so."""
    regions: list[RegionChange]
    lung_dice: float
    """The overlap of the lungs once registered."""
    earlier: dict[str, Any]
    later: dict[str, Any]
    change_map: sitk.Image
    """`Change` labels on the later visit's input grid."""


def map_changes(earlier: Visit, later: Visit) -> tuple[Labels, float]:
    """`Change` labels on the later visit's grid, and the Dice overlap of the registered lungs."""
    fixed, moving = later.grid.image(later.lungs), earlier.grid.image(earlier.lungs)
    was_opaque, shared, carried = np.zeros(later.lungs.shape, bool), 0.0, 0.0
    transforms = register_lungs(fixed, moving)
    for side in Side:
        lung_then = earlier.lungs == side
        if side not in transforms:
            carried += np.count_nonzero(lung_then) * np.prod(earlier.spacing) / np.prod(later.spacing)
            continue
        labels = earlier.grid.image(lung_then * (np.uint8(1) + (earlier.opacities > 0)))
        moved = sitk.GetArrayFromImage(sitk.Resample(labels, fixed, transforms[side], sitk.sitkNearestNeighbor))
        lung = later.lungs == side
        was_opaque |= lung & (moved == 2)
        shared, carried = shared + np.count_nonzero(moved[lung]), carried + np.count_nonzero(moved)
    change_map = np.where(was_opaque, np.uint8(Change.RESOLVED), np.uint8(0))
    is_opaque = later.opacities > 0
    change_map[is_opaque] = np.where(was_opaque[is_opaque], Change.PERSISTING, Change.NEW)
    return change_map, 2 * shared / (carried + np.count_nonzero(later.lungs))


def compare_visits(earlier: Visit, later: Visit, progress: Progress = silent) -> tuple[Comparison, Labels]:
    """Also gives the map on the later visit's `grid`."""
    identity_checked = check_identity(earlier.findings.source, later.findings.source)
    progress(0, "Registering the lungs")
    change_map, dice = map_changes(earlier, later)
    progress(0.8, "Measuring the change")
    obstacles = _obstacles(earlier.findings, later.findings, dice)
    regions = measure_changes(earlier.findings, later, change_map, comparable=not obstacles)
    whole = {row["lung"]: row for row in regions if row["region"] == "whole"}
    total = whole["total"]
    voxels, _ = reoriented(change_map, later.grid, later.input_grid.axes)
    comparison = Comparison(
        summary=_summary(whole, earlier.findings, later.findings),
        change_points={lung: row["change_points"] for lung, row in whole.items()},
        trend={lung: row["trend"] for lung, row in whole.items()},
        opacity_ml={"new": total["new_ml"], "persisting": total["persisting_ml"], "resolved": total["resolved_ml"]},
        warnings=obstacles + ([] if identity_checked else [NOT_CHECKED]) + _cautions(earlier.findings, later.findings),
        identity_checked=identity_checked,
        regions=regions,
        lung_dice=round(float(dice), 3),
        earlier={key: getattr(earlier.findings, key) for key in _OF_A_VISIT},
        later={key: getattr(later.findings, key) for key in _OF_A_VISIT},
        change_map=later.input_grid.image(np.ascontiguousarray(voxels)),
    )
    return comparison, change_map


def _obstacles(earlier: Findings, later: Findings, dice: float) -> list[str]:
    """Reasons to give no verdict at all."""
    obstacles = [
        f"The {name} visit was not graded, so the visits may not show the same lung. {visit.not_graded_because}"
        for name, visit in (("earlier", earlier), ("later", later))
        if visit.grade is None
    ]
    if dice < LEAST_LUNG_DICE:
        obstacles.append(
            f"The lungs do not match after registration (Dice {dice:.2f}). "
            "Check that both scans are of one patient, and both lung masks."
        )
    return obstacles


def _cautions(earlier: Findings, later: Findings) -> list[str]:
    cautions = [
        f"The {mask} were found by different methods "
        f"({method_in_words(method)}, then {method_in_words(later.methods[mask])})."
        for mask, method in earlier.methods.items()
        if method != later.methods[mask]
    ]
    if len({visit.models["segmenter"] for visit in (earlier, later) if "segmenter" in visit.models}) > 1:
        cautions.append("The visits were segmented by different models.")
    if earlier.version != later.version:
        cautions.append(f"The visits were analysed by different versions ({earlier.version}, then {later.version}).")
    if _was_corrected(earlier) != _was_corrected(later):
        cautions.append("The masks of only one visit were corrected by hand.")
    if cautions:
        cautions.append("That alone can look like a change. Analyse both visits in the same way.")
    cautions += _of_reconstruction(earlier, later)
    first, second = earlier.lung_volume_ml["total"], later.lung_volume_ml["total"]
    if abs(second - first) > NOTABLE_BREATH_SHARE * first:
        cautions.append(
            f"The lungs measure {first:.0f} mL and then {second:.0f} mL. "
            "A shallower breath makes lung denser, which can look like ground glass."
        )
    if earlier.source["series_uid"] and earlier.source["series_uid"] == later.source["series_uid"]:
        cautions.append("Both results are of the same DICOM series.")
    return cautions


def _was_corrected(visit: Findings) -> bool:
    """Corrected lobes change no lung's involvement."""
    return visit.edited and visit.corrected != ["lobes"]


def _of_reconstruction(earlier: Findings, later: Findings) -> list[str]:
    if not (earlier.acquisition and later.acquisition):
        return []
    differences = []
    kernels = [visit["kernel"] for visit in (earlier.acquisition, later.acquisition)]
    if all(kernels) and kernels[0] != kernels[1]:
        differences.append("kernel ({}, then {})".format(*kernels))
    first, second = (visit["slice_thickness_mm"] for visit in (earlier.acquisition, later.acquisition))
    if first and second and max(first, second) >= NOTABLE_THICKNESS_RATIO * min(first, second):
        differences.append(f"slice thickness ({first:g} mm, then {second:g} mm)")
    return [f"The scans differ in {' and '.join(differences)}, which can look like a change."] if differences else []


def _summary(whole: dict[str, RegionChange], earlier: Findings, later: Findings) -> str:
    sentences = []
    for lung in ("right", "left"):
        row = whole[lung]
        error = f"the measurement's error of {row['error_points']:.1f} points"
        verdict = {
            Trend.INCREASED: f"an increase beyond {error}",
            Trend.DECREASED: f"a decrease beyond {error}",
            Trend.WITHIN_ERROR: f"within {error}",
            Trend.NOT_COMPARABLE: "but the visits are not comparable",
        }[row["trend"]]
        sentences.append(
            f"Involvement of the {lung} lung went from {row['earlier_percent']:.1f}% to {row['later_percent']:.1f}% "
            f"({row['change_points']:+.1f} points), {verdict}."
        )
    if earlier.grade and later.grade:
        same = earlier.grade == later.grade
        sentences.append(f"The grade {'remains' if same else f'went from {earlier.grade} to'} {later.grade}.")
    first, second = (BY_KEY["severity_score"].value(visit, Part.BOTH) for visit in (earlier, later))
    if first is not None and second is not None and whole["total"]["trend"] is not Trend.NOT_COMPARABLE:
        course = "remains" if first == second else f"went from {first} to"
        sentences.append(f"The CT severity score {course} {second} of 25.")
    return " ".join(sentences)

"""A result folder, read back for a comparison, and what can be told of two visits without looking at their masks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.masks import MASK_NAMED
from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.vocabulary import Labels, Side, Spacing
from CovidScreenLib.export.wording import method_in_words
from CovidScreenLib.scans.dicom.identity import interval_between
from CovidScreenLib.scans.scan import Grid, Scan, reoriented
from CovidScreenLib.scans.volume import read_volume, refusing_unreadable
from CovidScreenLib.storage.results import read_findings

MASKS_AGREE_WITHIN_POINTS, MASKS_AGREE_WITHIN_SHARE = 0.5, 0.03
"""With the result's figures. A tilted scan's masks are stored on another grid than they were measured on."""
NOTABLE_BREATH_SHARE = 0.15
"""Of the lungs' volume. Two full breaths of one patient seldom differ by more."""
NOTABLE_THICKNESS_RATIO = 1.5
"""Makers' versions of one protocol, such as 1 and 1.25 mm, differ by less."""


@dataclass(frozen=True, eq=False)
class Visit:
    """The masks are `[z, y, x]` in LPS on `grid`; the folder stores them on `input_grid`."""

    findings: Findings
    lungs: Labels
    opacities: Labels
    grid: Grid
    input_grid: Grid
    lobes: Labels | None = None
    scan: Scan | None = None
    """If it was found. It serves the pictures and the patient's name, and no figure."""

    @property
    def spacing(self) -> Spacing:
        x, y, z = self.grid.spacing
        return z, y, x


def read_visit(folder: Path, with_lobes: bool = True) -> Visit:
    findings = read_findings(folder)
    names = ["lungs", "opacities", *(["lobes"] if with_lobes and "lobes" in findings.mask_names else [])]
    with refusing_unreadable(Private(folder)):
        stored = {name: read_volume(folder / MASK_NAMED[name].file) for name in names}
    stale = Refusal(
        "masks_changed",
        "The masks in {folder} are not those that its result.json measures.",
        shell="If you edited them, analyse the scan again into another folder, with --lungs FILE --opacities FILE.",
        folder=folder,
    )
    input_grid, masks = stored["lungs"].grid, {}
    for name, volume in stored.items():
        if volume.grid != input_grid or volume.voxels.max() > max(MASK_NAMED[name].labels):
            raise stale
        labels, grid = reoriented(volume.voxels, input_grid, np.eye(3))
        masks[name] = np.array(labels, np.uint8, order="C")
    visit = Visit(findings, masks["lungs"], masks["opacities"], grid, input_grid, masks.get("lobes"))
    if not visit.lungs.any():
        raise Refusal("no_lungs", "The result in {folder} has no lungs, so there is nothing to compare.", folder=folder)
    if not all(_agrees(visit, side) for side in Side):
        raise stale
    return visit


def check_identity(earlier: Findings, later: Findings) -> bool:
    """Refuses two patients, and returns False where the sources cannot tell."""
    first, second = (visit.source["patient_check"] for visit in (earlier, later))
    if first and second and first != second:
        sentence = "The two results are of different patients, by their DICOM headers. Compare one patient's visits."
        raise Refusal("different_patients", sentence)
    return bool(first and second)


def days_between(earlier: Findings, later: Findings) -> int | None:
    """By the DICOM headers of one patient. The wrong order is refused: it would reverse the trend."""
    first, second = (visit.source.get("shifted_time") for visit in (earlier, later))
    if first is None or second is None or first == second:  # An anonymiser may give every study one date.
        return None
    days, minutes = interval_between(first, second)
    if (days, minutes) < (0, 0):
        raise Refusal(
            "visits_reversed",
            "The visits are in the wrong order: by their DICOM headers, the one given as the earlier was made {when}.",
            shell="Swap them. If an anonymiser has scrambled the dates, give --ignore-dates.",
            panel="Show the later CT, and choose the earlier one to compare it with.",
            when=f"{days_in_words(-days)} after the other" if days else "later on the same day",
        )
    return days


def days_in_words(days: int) -> str:
    return "1 day" if days == 1 else f"{days} days"


def cautions(earlier: Findings, later: Findings) -> list[Notice]:
    """What can look like a change."""
    found = _of_analysis(earlier, later)
    if found:
        found.append(Notice("analyse_alike", "That alone can look like a change. Analyse both visits in the same way."))
    found += _of_reconstruction(earlier, later)
    first, second = earlier.lung_volume_ml["total"], later.lung_volume_ml["total"]
    if abs(second - first) > NOTABLE_BREATH_SHARE * first:
        sentence = (
            "The lungs measure {earlier_ml:.0f} mL and then {later_ml:.0f} mL. "
            "A smaller breath makes lung denser, which can look like ground glass."
        )
        found.append(Notice("other_inspiration", sentence, earlier_ml=first, later_ml=second))
    if earlier.source["series_uid"] and earlier.source["series_uid"] == later.source["series_uid"]:
        found.append(Notice("same_series", "Both results are of the same DICOM series."))
    return found


def _of_analysis(earlier: Findings, later: Findings) -> list[Notice]:
    found = []
    for mask in ("lungs", "opacities"):
        first, second = (method_in_words(visit.methods[mask]) for visit in (earlier, later))
        if first != second:
            sentence = "The {mask} were found by different methods ({earlier}, then {later})."
            found.append(Notice("other_method", sentence, mask=mask, earlier=first, later=second))
    if len({visit.models["segmenter"] for visit in (earlier, later) if "segmenter" in visit.models}) > 1:
        found.append(Notice("other_model", "The visits were segmented by different models."))
    if earlier.version != later.version:
        sentence = "The visits were analysed by different versions ({earlier}, then {later})."
        found.append(Notice("other_version", sentence, earlier=earlier.version, later=later.version))
    if _was_corrected(earlier) != _was_corrected(later):
        found.append(Notice("one_corrected", "The masks of only one visit were corrected by hand."))
    return found


def _was_corrected(visit: Findings) -> bool:
    """Corrected lobes change no lung's involvement."""
    return visit.edited and visit.corrected != ["lobes"]


def _of_reconstruction(earlier: Findings, later: Findings) -> list[Notice]:
    if not (earlier.acquisition and later.acquisition):
        return []
    differences = []
    kernels = [visit["kernel"] for visit in (earlier.acquisition, later.acquisition)]
    if all(kernels) and kernels[0] != kernels[1]:
        differences.append("kernel ({}, then {})".format(*kernels))
    first, second = (visit["slice_thickness_mm"] for visit in (earlier.acquisition, later.acquisition))
    if first and second and max(first, second) >= NOTABLE_THICKNESS_RATIO * min(first, second):
        differences.append(f"slice thickness ({first:g} mm, then {second:g} mm)")
    sentence = "The scans differ in {what}, which can look like a change."
    return [Notice("other_reconstruction", sentence, what=" and ".join(differences))] if differences else []


def _agrees(visit: Visit, side: Side) -> bool:
    labels, name = visit.opacities[visit.lungs == side.value], side.name.lower()
    percent, volume_ml = (
        100 * np.count_nonzero(labels) / max(1, labels.size),
        labels.size * np.prod(visit.spacing) / 1000,
    )
    stated_percent, stated_ml = visit.findings.involvement_percent[name], visit.findings.lung_volume_ml[name]
    return bool(
        abs(percent - stated_percent) <= MASKS_AGREE_WITHIN_POINTS
        and abs(volume_ml - stated_ml) <= 1 + MASKS_AGREE_WITHIN_SHARE * stated_ml
    )

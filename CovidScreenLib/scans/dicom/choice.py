"""Which of a folder's series is the chest CT, completed from its other passes so that none of it is left out."""

from dataclasses import dataclass, replace

import numpy as np

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.scans.dicom.content import Content
from CovidScreenLib.scans.dicom.headers import Frame
from CovidScreenLib.scans.dicom.pixels import read_slices
from CovidScreenLib.scans.dicom.series import SAME_POSITION_MM, Series, same_orientation
from CovidScreenLib.scans.gaps import lung_area_mm2
from CovidScreenLib.scans.volume import check_size

SAMPLE_STEP_MM, MOST_SAMPLES = 25, 40
"""About ten slices through the lungs tell their volume well enough to compare series."""
SHARE_OF_MOST_LUNG = 0.85
"""A series with less lung than this, beside the best, is cut short or in expiration. The rest differ by sampling."""
CHEST_ABOVE_ML = 500
"""Half of the smallest lungs that are graded."""
SAME_PLANE_ABOVE_COSINE = 0.7
"""Slices within 45 degrees of each other are the same view under another tilt, not a reformat."""
MOST_LISTED = 20
MOST_NAMED = 4
"""In a warning, which has to fit a report."""


@dataclass(frozen=True)
class Choice:
    series: Series
    warnings: tuple[Notice, ...]
    defects: tuple[Notice, ...]
    other_series: str | None


def choose_series(found: list[Series], wanted: str | None, name: str) -> Choice:
    """`wanted` is a UID or a series number; with `:2` after it, the second volume of that series and no more."""
    scans = _ct_of_one_patient(found, wanted, name)
    volumes = [series for series in scans if len(series.by_position) > 1] or scans
    chests = _showing_most_lung(volumes, name) if len(volumes) > 1 else volumes
    best = max(chests, key=_merit)
    others = [series for series in volumes if series is not best]
    chosen, joined = _join_passes(best, others)
    warnings, defects = [], []
    if joined:
        warnings.append(
            Notice(
                "passes_joined",
                "The series was scanned in overlapping passes, which were joined: {passes}. "
                "Breathing between them may have moved the lungs.",
                passes=_names([best, *joined]),
            )
        )
    if unused := [series for series in others if series not in joined]:
        warnings.append(
            Notice(
                "series_chosen",
                "Analysed {chosen}. The input also holds {others}.",
                chosen=chosen.name,
                others=_names(unused),
            )
        )
    if tilted := _tilted_passes(chosen, others):
        defects.append(
            Notice(
                "passes_tilted",
                "The slices' orientation changes within the series, so {passes} could not be joined to the rest. "
                "If one part holds the whole chest, analyse that part alone.",
                passes=_names(tilted),
            )
        )
    return Choice(chosen, tuple(warnings), tuple(defects), str(_listing([best, *others] if joined else others)) or None)


def _ct_of_one_patient(found: list[Series], wanted: str | None, name: str) -> list[Series]:
    if wanted is not None:
        matching = [series for series in found if _answers_to(series, wanted.strip())]
        if not matching:
            raise Refusal(
                "no_such_series",
                "{scan} has no series {wanted}. It holds: {series}.",
                scan=Private(name),
                wanted=Private(wanted, "of that number"),
                series=_listing(found),
            )
        found = matching
    scans = [series for series in found if not series.not_ct_because]
    if not scans:
        kinds = " and ".join(dict.fromkeys(str(series.not_ct_because) for series in found))
        raise Refusal(
            "no_ct",
            "{scan} holds no CT volume, only {kinds}.",
            scan=Private(name if wanted is None else f"Series {wanted}"),
            kinds=kinds,
        )
    if len(patients := {series.header.patient for series in scans}) > 1:
        raise Refusal(
            "several_patients",
            "{folder} holds scans of {count} patients.",
            shell="Choose one with --series UID: {series}.",
            panel="Load one of them with Slicer's DICOM module.",
            folder=Private(name),
            count=len(patients),
            series=_listing(scans),
        )
    return scans


def _answers_to(series: Series, wanted: str) -> bool:
    return any(wanted in (name, name + series.part_suffix) for name in (*series.uids, series.header.number))


def _listing(found: list[Series]) -> Private:
    """For whoever must choose one. Patients are numbered, never named."""
    patients = list(dict.fromkeys(series.header.patient for series in found))
    entries = [
        (f"patient {patients.index(series.header.patient) + 1}, " if len(patients) > 1 else "")
        + f"{series.name} ({series.not_ct_because or 'UID ' + series.header.series_uid + series.part_suffix})"
        for series in found
    ]
    return Private(_shortened(entries, MOST_LISTED), _names(found).stand_in)


def _names(found: list[Series]) -> Private:
    """For a reader, to whom a UID says nothing."""
    names = [series.name for series in found]
    return Private(_shortened([*names], MOST_NAMED), _shortened([str(name.stand_in) for name in names], MOST_NAMED))


def _shortened(entries: list[str], most: int) -> str:
    return "; ".join(entries[:most]) + (f"; and {len(entries) - most} more" if len(entries) > most else "")


def _showing_most_lung(volumes: list[Series], name: str) -> list[Series]:
    """By their pixels, because the abdomen of a chest and abdomen study is often labelled as chest too."""
    lung_ml = {series: _lung_ml(series) for series in volumes}
    most = max((ml or 0 for series, ml in lung_ml.items() if not series.is_projection), default=0)
    chests = [series for series, ml in lung_ml.items() if ml is None or ml > CHEST_ABOVE_ML]
    if len(studies := {(series.family or series.header).study_uid for series in chests}) > 1:
        raise Refusal(
            "several_studies",
            "{folder} holds {count} chest studies.",
            shell="Choose one with --series UID: {series}.",
            panel="Load one of them with Slicer's DICOM module.",
            folder=Private(name),
            count=len(studies),
            series=_listing(chests),
        )
    return [series for series, ml in lung_ml.items() if ml is None or ml >= SHARE_OF_MOST_LUNG * most]


def _lung_ml(series: Series) -> float | None:
    """None if it cannot be read. It then stays in the running, so that damage to the best series is not passed over."""
    count = int(np.clip(series.length_mm / SAMPLE_STEP_MM, 1, MOST_SAMPLES))
    heights = series.heights[0] + (np.arange(count) + 0.5) * series.length_mm / count
    frames = [series.frames[np.abs(series.heights - height).argmin()] for height in heights]
    try:
        check_size((*series.plane.size[:2], len(series.by_position)), series.name)
        areas = [
            lung_area_mm2(hu, frame.pixel_mm or (1, 1)) for hu, frame in zip(read_slices(frames), frames, strict=True)
        ]
    except Refusal:
        return None
    return float(np.mean(areas)) * series.length_mm / 1000


def _merit(series: Series) -> tuple[float, ...]:
    first, number = series.frames[0], series.header.number
    return (
        not series.is_projection,
        series.has_positions,
        series.is_axial,
        series.header.content is Content.CONVENTIONAL,
        first.image_type[0] != "DERIVED",
        len(series.by_position),
        -int(number) if number.isdecimal() else 0,
    )


def _join_passes(chosen: Series, others: list[Series]) -> tuple[Series, list[Series]]:
    """`chosen` with the slices that its series has beyond its two ends, and the passes that those came from.

    `chosen` stays whole, because each seam between two breaths may skip or repeat a little lung.
    """
    passes = [other for other in _other_passes(chosen, others) if same_orientation(chosen.frames[0], other.frames[0])]
    below, lower_passes = _beyond(chosen, passes, direction=-1)
    above, upper_passes = _beyond(chosen, passes, direction=1)
    used = list(dict.fromkeys([*lower_passes, *upper_passes]))
    return (replace(chosen, frames=[*reversed(below), *chosen.frames, *above], part=None) if used else chosen), used


def _tilted_passes(chosen: Series, others: list[Series]) -> list[Series]:
    """Those that reach beyond `chosen` but cannot be joined to it, because their slices lie at another angle."""
    margin = chosen.step_mm / 2
    found = []
    for other in _other_passes(chosen, others):
        normal = chosen.plane.axes[:, 2]
        is_same_view = abs(other.plane.axes[:, 2] @ normal) > SAME_PLANE_ABOVE_COSINE
        centre = other.plane.steps[:, :2] @ other.plane.size[:2] / 2
        heights = (other.origins + centre) @ normal
        reaches_beyond = heights.min() < chosen.heights[0] - margin or heights.max() > chosen.heights[-1] + margin
        if is_same_view and reaches_beyond and not same_orientation(chosen.frames[0], other.frames[0]):
            found.append(other)
    return found


def _other_passes(chosen: Series, others: list[Series]) -> list[Series]:
    same_series = [other for other in others if other.family == chosen.family and other.is_placed]
    return [other for other in same_series if chosen.is_placed and other.is_projection == chosen.is_projection]


def _beyond(chosen: Series, passes: list[Series], direction: int) -> tuple[list[Frame], list[Series]]:
    """Outwards from one end, always going on with the pass that resumes soonest and then reaches farthest."""
    outwards = direction * chosen.plane.axes[:, 2]
    end = float((chosen.origins @ outwards).max())
    heights = {other: other.origins @ outwards for other in passes}
    frames: list[Frame] = []
    used: list[Series] = []
    while True:
        edge = end + max(chosen.step_mm / 2, SAME_POSITION_MM)
        going_on = [other for other in passes if heights[other].max() > edge]
        if not going_on:
            return frames, used
        other = min(going_on, key=lambda other: (max(heights[other].min(), edge), -heights[other].max()))
        order = np.argsort(heights[other], kind="stable")
        frames += [other.frames[index] for index in order if heights[other][index] > edge]
        used.append(other)
        end = float(heights[other].max())

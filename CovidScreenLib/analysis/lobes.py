"""The lungs divided into lobes, by our method or by a user's, and each lobe's measurements and points.

The points add up to the 25-point CT severity score of Pan et al., Radiology 2020.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.findings import LobeFindings, LobeRow
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.measurements import density_of, extent_of
from CovidScreenLib.analysis.tally import Part, Tally
from CovidScreenLib.core.notices import Notice, joined
from CovidScreenLib.core.resampling import every
from CovidScreenLib.core.vocabulary import Grade, Labels, Lobe, Opacity, Side, Spacing, lobe_score
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.lobes.estimate import LobesNotFound
from CovidScreenLib.segmentation.lobes.finding import find_lobes
from CovidScreenLib.segmentation.morphology import nearest_label

Span = tuple[float, float]

OWN = "learned"

LEAST_SHARE_ON_OWN_SIDE = 0.8
"""Tools differ only along the junction lines. Much more on the other side means a mirrored or misnumbered mask."""
LEAST_SHARE_OF_CLEAR_LUNG_COVERED = 0.75
"""Lobe tools leave out opacities and the lung's rim, but not a quarter of the clear lung."""
SMALLEST_LOBE_ML = 10
"""Less is a few stray voxels of that label."""
COARSE_STEP_MM = 3
"""Enough to find the nearest lobe for lung that has none."""
_TOP_DOWN = (
    (Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE),
    (Lobe.RIGHT_UPPER, Lobe.RIGHT_LOWER),
    (Lobe.LEFT_UPPER, Lobe.LEFT_LOWER),
)


@dataclass(frozen=True, eq=False)
class Division:
    method: str
    labels: Labels | None
    """`Lobe` values, each within its own lung. None if no lobe can be named."""
    not_scored_because: str | None = None
    fissures: dict[str, str] | None = None
    """Whether each was seen or estimated. None for lobes that a user gave or corrected."""
    volume_ranges_ml: dict[Lobe, Span] = field(default_factory=dict)
    involvement_ranges_percent: dict[Lobe, Span] = field(default_factory=dict)
    """Like the volumes', from the uncertainty of the fissures alone."""
    model_sha256: str | None = None
    loss_suspected: tuple[Side, ...] = ()


@dataclass(frozen=True)
class Setting:
    """What else is known of the chest that bears on its lobes."""

    continuity: Continuity
    orientation_flags: tuple[Output, ...]
    effusion_ml: dict[Side, float] | None
    """With any pleural air, since both press the lung."""


def own_lobes(inputs: Inputs, lungs: Labels, opacities: Labels, setting: Setting) -> Division:
    scan, missing = inputs.scan, inputs.edits.missing_lobes
    if inputs.lobe_model is None:
        return Division(OWN, None, Notice("no_lobe_model", "Lobes were not looked for."))
    if setting.continuity is Continuity.UNRELATED:
        sentence = "Lobes cannot be found in slices that do not continue one another."
        return Division(OWN, None, Notice("unrelated_slices", sentence))
    try:
        found = find_lobes(
            scan.hu, lungs, scan.spacing, setting.orientation_flags, setting.effusion_ml, model=inputs.lobe_model
        )
    except LobesNotFound as error:
        return Division(OWN, None, error.notice)
    labels, ranges = found.labels, found.ranges(opacities)
    declared = {lobe.side for lobe in missing}
    suspected = {side: sentence for side, sentence in found.lost_lobe.items() if side not in declared}
    for side in (*suspected, *declared):  # What is left has moved and swollen, and a wrong name is worse than none.
        left_over = [lobe for lobe in Lobe if lobe.side is side and lobe not in missing]
        for plane, sides in zip(labels, lungs, strict=True):
            np.putmask(plane, sides == side, left_over[0] if len(left_over) == 1 else 0)
    whole = set(Side) - declared - set(suspected)
    fissures = {str(own): "seen" if seen else "estimated" for own, seen in found.seen.items() if own.side in whole}
    ranges = {lobe: own for lobe, own in ranges.items() if lobe.side in whole}
    return Division(
        method=OWN,
        labels=labels if whole or labels.any() else None,
        not_scored_because=joined(suspected.values()),
        fissures=fissures or None,
        volume_ranges_ml={lobe: own.volume_ml for lobe, own in ranges.items()},
        involvement_ranges_percent={lobe: own.involvement_percent for lobe, own in ranges.items()},
        model_sha256=found.model_sha256,
        loss_suspected=tuple(suspected),
    )


def given_lobes(lobes: Labels, lungs: Labels, opacities: Labels, spacing: Spacing) -> Division:
    voxel_ml = float(np.prod(spacing)) / 1000
    counts = _count(lobes, lungs, opacities)
    present = [lobe for lobe in Lobe if counts[:, lobe].sum() * voxel_ml >= SMALLEST_LOBE_ML]
    absent = " or ".join(lobe.words for lobe in Lobe if lobe not in present)
    lack = f"The lobe segmentation has no {absent} lobe in this scan." if absent else None
    if misplaced := _misplaced(counts, present):
        return Division("user", None, misplaced)
    uncovered = _uncovered(counts, {lobe.side for lobe in present})
    if uncovered or not present:
        return Division("user", None, lack or uncovered)
    if lack:
        return Division("user", _within_lungs(lobes, lungs, present), lack)
    return Division("user", _spread_over_lungs(lobes, lungs, spacing))


def _count(lobes: Labels, lungs: Labels, opacities: Labels) -> NDArray:
    """Voxels by `[slice, lobe, side, opacity]`, where 0 is none."""
    shape = (len(Lobe) + 1, len(Side) + 1, len(Opacity) + 1)
    counts = np.zeros((len(lobes), *shape), np.int64)
    for z in range(len(lobes)):
        inside = (lobes[z] | lungs[z]) > 0
        cells = np.ravel_multi_index((lobes[z][inside], lungs[z][inside], opacities[z][inside]), shape)
        counts[z] = np.bincount(cells, minlength=counts[z].size).reshape(shape)
    return counts


def _misplaced(counts: NDArray, present: list[Lobe]) -> str | None:
    for lobe in present:
        outside, *in_lungs = by_side = counts[:, lobe].sum(axis=(0, 2))
        if outside > sum(in_lungs):
            return f"Most of the {lobe.words} lobe lies outside the lungs: the lobes seem to be of another scan."
        if by_side[lobe.side] < LEAST_SHARE_ON_OWN_SIDE * sum(in_lungs):
            return (
                f"The {lobe.words} lobe lies in the other lung: the lobes are mirrored, or are not numbered "
                "as lungmask or TotalSegmentator number them."
            )
    height = {lobe: np.average(np.arange(len(counts)), weights=counts[:, lobe].sum(axis=(1, 2))) for lobe in present}
    for upper, lower in _TOP_DOWN:
        if upper in height and lower in height and height[upper] < height[lower]:
            return f"The {upper.words} lobe lies below the {lower.words} lobe: the lobes are misnamed or upside down."
    return None


def _uncovered(counts: NDArray, sides: set[Side]) -> str | None:
    """Lobe models leave dense disease out, so only clear lung has to be covered."""
    for side in sorted(sides):
        clear = counts[:, :, side, 0].sum(axis=0)
        if clear[1:].sum() < LEAST_SHARE_OF_CLEAR_LUNG_COVERED * clear.sum():
            return f"The lobes cover only {clear[1:].sum() / clear.sum():.0%} of the clear {side.name.lower()} lung."
    return None


def _spread_over_lungs(lobes: Labels, lungs: Labels, spacing: Spacing) -> Labels:
    """Give lung that has no lobe, or one of the other side, to the nearest lobe of its own side."""
    strides = [max(1, int(COARSE_STEP_MM / step)) for step in spacing]
    coarse = lobes[every(strides)]
    spread = np.zeros_like(lobes)
    for side in Side:
        is_own = np.array([False] + [lobe.side == side for lobe in sorted(Lobe)])
        nearest = nearest_label(coarse * is_own[coarse], np.multiply(strides, spacing))
        for z in range(len(lobes)):
            y, x = np.nonzero(lungs[z] == side)
            given = lobes[z, y, x]
            spread[z, y, x] = np.where(is_own[given], given, nearest[z // strides[0], y // strides[1], x // strides[2]])
    return spread


def _within_lungs(lobes: Labels, lungs: Labels, kept: list[Lobe]) -> Labels:
    side_of = np.array([0] + [lobe.side if lobe in kept else 0 for lobe in sorted(Lobe)], np.uint8)
    within = np.zeros_like(lobes)
    for z, sides in enumerate(lungs):
        within[z] = lobes[z] * ((side_of[lobes[z]] == sides) & (sides > 0))
    return within


@dataclass(frozen=True)
class Scoring:
    """What the score takes from the grading, so that the two agree."""

    grade: Grade | None
    accuracy: Accuracy
    sure_lobes: Collection[Lobe] | None = None
    """Those with a confident opacity. None if the method has no confidence in single opacities."""
    withheld_because: str | None = None
    possible_grades: Collection[Grade] = ()

    def counts(self, lobe: Lobe, percent: float) -> bool:
        """Confidence decides only between no point and one. A larger share is in the involvement, so it scores."""
        if self.grade is Grade.NOR:
            return False
        return self.sure_lobes is None or lobe in self.sure_lobes or lobe_score(percent) > 1


def measure_lobes(division: Division, histogram: Histogram, scoring: Scoring) -> LobeFindings:
    tallies = {lobe: histogram.tally(Part(lobe.words)) for lobe in Lobe}
    rows = {lobe: _row(lobe, tally, division, scoring) for lobe, tally in tallies.items() if tally.count()}
    absent = " or ".join(lobe.words for lobe in Lobe if lobe not in rows)
    reason = scoring.withheld_because or division.not_scored_because or (absent and f"No {absent} lobe was found.")
    return LobeFindings(
        by_lobe=list(rows.values()),
        severity_score=None if reason else sum(row["score"] for row in rows.values()),
        severity_score_range=None if reason else _score_range(rows, division, scoring),
        not_scored_because=reason or None,
        method=division.method,
        fissures=division.fissures,
        lobe_loss_suspected=[side.name.lower() for side in division.loss_suspected],
    )


def _row(lobe: Lobe, tally: Tally, division: Division, scoring: Scoring) -> LobeRow:
    accuracy, row = scoring.accuracy, extent_of(tally)
    percent = row["involvement_percent"] or tally.percent(*Opacity)  # A small opacity may round to 0.
    low, high = division.involvement_ranges_percent.get(lobe, (percent, percent))
    has_range = accuracy.error_scale or lobe in division.involvement_ranges_percent
    volumes = division.volume_ranges_ml.get(lobe)
    return {
        "lobe": lobe.words,
        **row,
        "involvement_range_percent": [accuracy.range_of(low)[0], accuracy.range_of(high)[1]] if has_range else None,
        "volume_range_ml": [round(end, 1) for end in volumes] if volumes else None,
        "score": lobe_score(percent, accuracy.detection_limit_percent) if scoring.counts(lobe, percent) else 0,
        "density": density_of(tally),
    }


def _score_range(rows: dict[Lobe, LobeRow], division: Division, scoring: Scoring) -> list[int] | None:
    """With every lobe at the low end of its range, and then with every lobe, indeterminate or not, at the high end."""
    if not all(row["involvement_range_percent"] for row in rows.values()):
        return None
    if set(scoring.possible_grades) == {Grade.NOR}:
        return [0, 0]
    limit, lowest, highest = scoring.accuracy.detection_limit_percent, 0, 0
    for lobe, row in rows.items():
        low, high = row["involvement_range_percent"]
        wherever_the_fissures_lie = division.involvement_ranges_percent.get(lobe, (1, 1))[0] > 0
        surely_involved = scoring.sure_lobes is not None and wherever_the_fissures_lie
        lowest += min(row["score"], max(lobe_score(low, limit), int(surely_involved)))
        highest += max(row["score"], lobe_score(high, limit))
    return [max(lowest, int(bool(scoring.sure_lobes) and scoring.grade is not Grade.NOR)), highest]

"""Each lobe's measurements, and the 25-point CT severity score of Pan et al., Radiology 2020."""

from collections.abc import Collection
from dataclasses import dataclass

from CovidScreenLib.analysis.findings import LobeFindings, LobeRow
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.lobe_division import Division
from CovidScreenLib.analysis.measurements import density_of, extent_of
from CovidScreenLib.analysis.tally import Part, Tally
from CovidScreenLib.core.vocabulary import Grade, Lobe, Opacity, lobe_score
from CovidScreenLib.segmentation.accuracy import Accuracy


@dataclass(frozen=True)
class Scoring:
    """What the score takes from the grading, so that the two agree."""

    grade: Grade | None
    accuracy: Accuracy
    sure_lobes: Collection[Lobe] | None = None
    """Those with a confident opacity. None if the method has no confidence in single opacities."""
    withheld_because: str | None = None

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
    limit, lowest, highest = scoring.accuracy.detection_limit_percent, 0, 0
    for lobe, row in rows.items():
        low, high = row["involvement_range_percent"]
        wherever_the_fissures_lie = division.involvement_ranges_percent.get(lobe, (1, 1))[0] > 0
        surely_involved = scoring.sure_lobes is not None and wherever_the_fissures_lie
        lowest += min(row["score"], max(lobe_score(low, limit), int(surely_involved)))
        highest += max(row["score"], lobe_score(high, limit))
    return [max(lowest, int(bool(scoring.sure_lobes) and scoring.grade is not Grade.NOR)), highest]

"""What holding a batch against its readers found."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from CovidScreenLib.cohort.agreement import FORMAT
from CovidScreenLib.cohort.agreement.comparison import RaterComparison, Statistic
from CovidScreenLib.cohort.agreement.joining import Cause, LeftOut
from CovidScreenLib.core.installation import __version__

MOST_CASES_NAMED = 8
_SHARES = (Statistic.AGREEMENT, Statistic.SENSITIVITY, Statistic.SPECIFICITY)
_DIFFERENCES = (Statistic.BIAS, Statistic.LOWER_LIMIT, Statistic.UPPER_LIMIT)
_LABELS = {
    Statistic.AGREEMENT: "Agreement",
    Statistic.WEIGHTED_KAPPA: "Kappa, quadratic weights",
    Statistic.LINEAR_KAPPA: "Kappa, linear weights",
    Statistic.KAPPA: "Kappa, unweighted",
    Statistic.SENSITIVITY: "Sensitivity for disease",
    Statistic.SPECIFICITY: "Specificity",
    Statistic.ICC: "ICC, absolute agreement",
    Statistic.BIAS: "Bias",
    Statistic.LOWER_LIMIT: "Lower limit of agreement",
    Statistic.UPPER_LIMIT: "Upper limit of agreement",
}


@dataclass(frozen=True)
class Agreement:
    readings: str
    """The table's file name."""
    automatic: bool
    """Whether the results were taken as they were before any review."""
    readers: dict[str, RaterComparison]
    """Each against CovidScreen, by column name."""
    between_readers: list[RaterComparison]
    left_out: list[LeftOut]
    corrected: list[str]
    """Among the compared cases."""
    notes: list[str]

    @property
    def cases(self) -> int:
        return len({case for comparison in self.readers.values() for case in comparison.pairs})

    @property
    def disagreements(self) -> dict[str, str]:
        """A sentence for each case on which a reader differs from CovidScreen, the worst first."""
        sentences: dict[str, list[str]] = defaultdict(list)
        gravity: dict[str, list[tuple[bool, float]]] = defaultdict(list)
        for reader, comparison in self.readers.items():
            scale = comparison.scale
            for case, (read, ours) in comparison.pairs.items():
                if not scale.agree(read, ours):
                    sentences[case].append(f"{reader}: {scale.text(read)}; CovidScreen: {scale.text(ours)}.")
                    is_missed = ours == 0 and scale.begins_with_no_disease  # A wrong NOR is the worst error.
                    gravity[case].append((is_missed, abs(read - ours) / scale.highest))
        order = sorted(gravity, key=lambda case: sorted(gravity[case], reverse=True), reverse=True)
        return {case: " ".join(sentences[case]) for case in order}

    def as_json(self, results: str) -> dict[str, Any]:
        """`results` is the way to the batch from the folder that holds this."""
        return {
            "format": FORMAT,
            "version": __version__,
            "results": results,
            "readings": self.readings,
            "scored": "automatic" if self.automatic else "reviewed",
            "cases": self.cases,
            "readers": {name: comparison.as_json() for name, comparison in self.readers.items()},
            "between_readers": [
                {"readers": [pair.first.name, pair.second.name], **pair.as_json()} for pair in self.between_readers
            ],
            "disagreements": [{"case": case, "reason": reason} for case, reason in self.disagreements.items()],
            "left_out": [asdict(entry) for entry in self.left_out],
            "corrected": self.corrected,
            "notes": self.notes,
        }


def summary_of(agreement: Agreement) -> str:
    paragraphs = []
    for comparison in comparisons_of(agreement):
        rows = [f"  {label:<28}{value:>6}  {interval}".rstrip() for label, value, interval in rows_of(comparison)]
        paragraphs.append([title_of(comparison), *rows, *(f"  {gap}" for gap in gaps_of(comparison))])
    paragraphs.append([counts_of(agreement), *left_out_of(agreement)])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def comparisons_of(agreement: Agreement) -> list[RaterComparison]:
    return [*agreement.readers.values(), *agreement.between_readers]


def title_of(comparison: RaterComparison) -> str:
    cases = len(comparison.pairs)
    raters = f"{comparison.second.name} against {comparison.first.name}"
    return f"{raters}: {comparison.scale.words}, {cases} case{'' if cases == 1 else 's'}"


def rows_of(comparison: RaterComparison) -> list[list[str]]:
    """Each statistic's label, value and interval."""
    rows = []
    for statistic, estimate in comparison.estimates.items():
        label = _LABELS[statistic]
        if statistic is Statistic.AGREEMENT and comparison.scale.tolerance:
            label += f" within {comparison.scale.tolerance:g} points"
        value = "-" if estimate.value is None else number_of(statistic, estimate.value)
        ends = [number_of(statistic, end) for end in estimate.interval or ()]
        rows.append([label, value, f"({' to '.join(ends)})" if ends else ""])
    return rows


def number_of(statistic: Statistic, value: float) -> str:
    if statistic in _SHARES:
        return f"{value:.1%}" if 0 < min(value, 1 - value) <= 0.005 else f"{value:.0%}"  # Nearly all is not 100%.
    if statistic in _DIFFERENCES:
        return f"{value:+z.1f}"
    return f"{value:z.3f}" if 0.995 <= value < 1 else f"{value:z.2f}"


def gaps_of(comparison: RaterComparison) -> list[str]:
    """Why figures are missing."""
    reasons = (estimate.missing_because for estimate in comparison.estimates.values())
    return [f"Not given: {reason[0].lower()}{reason[1:]}" for reason in dict.fromkeys(reasons) if reason]


def counts_of(agreement: Agreement) -> str:
    return (
        f"Cases compared: {agreement.cases}{', as they were before any review' * agreement.automatic}. "
        f"A reader and CovidScreen disagree on {len(agreement.disagreements)}. "
        "In brackets are 95% intervals."
    )


def left_out_of(agreement: Agreement) -> list[str]:
    groups: dict[tuple[Cause, str | None], list[str]] = {}
    for entry in agreement.left_out:
        groups.setdefault((entry.cause, entry.reader), []).append(entry.case or f"line {entry.line}")
    sentences = []
    for (cause, reader), cases in groups.items():
        more = f" and {len(cases) - MOST_CASES_NAMED} more" if len(cases) > MOST_CASES_NAMED else ""
        sentences.append(
            f"Left out{f' for {reader}' if reader else ''}, {cause}: {', '.join(cases[:MOST_CASES_NAMED])}{more}."
        )
    return sentences

"""What a review needs from outside its folder: the scans, and the batch behind an agreement."""

from pathlib import Path
from typing import Any

from CovidScreenLib.cohort.agreement import AGREEMENT, FORMAT
from CovidScreenLib.core.files import real_path
from CovidScreenLib.core.formats import read_json
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.batch_index import IndexEntry, is_batch_output
from CovidScreenLib.storage.stored import StoredResult
from CovidScreenLib.storage.trails import follow

Reasons = dict[str, str | None]
"""Why each case is listed, by its name."""


def own_scan(folder: Path) -> Path | None:
    """That of a result outside a batch, if it has not moved."""
    trail = StoredResult(folder).provenance.scan
    return next(map(real_path, follow(trail, folder)), None) if trail else None


def cohort_of(scans: str | Path | None, entry: IndexEntry) -> str | Path | None:
    """One case of a batch may be given its own scan in place of the cohort's folder."""
    trail = entry.scan or entry.input
    if scans is not None and (depth := len(Path(trail).parts)):
        for above in real_path(scans).parents[depth - 1 : depth]:
            if real_path(scans) in follow(trail, above):
                return above
    return scans


def disagreements_in(folder: Path) -> tuple[Path, Reasons]:
    """From the output of `agree`: its batch, and the cases that disagree."""

    def parse(content: dict[str, Any]) -> tuple[Path, Reasons] | None:
        reasons: dict[str, list[str]] = {}
        for disagreement in content["disagreements"]:
            reasons.setdefault(disagreement["case"], []).append(disagreement["reason"])
        out = next(filter(is_batch_output, follow(content["results"], folder) if content["results"] else ()), None)
        return (real_path(out), {name: " ".join(own) for name, own in reasons.items()}) if out else None

    if found := read_json(folder / AGREEMENT, FORMAT, parse):
        return found
    sentence = "The batch that {folder} is about was not found. Run agree again, on the same drive as the batch."
    raise Refusal("batch_not_found", sentence, folder=folder)

"""A scan to be scored, with what is known of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.training.data.cache import Notify
from CovidScreenLib.training.segmenter.cases import Case, has_unrelated_slices, slice_patient


class Hardship(StrEnum):
    """What was simulated in a clear chest."""

    COARSENED = "coarsened"
    AIRLESS = "airless lobe"
    HAZE = "even haze"
    EFFUSION = "effusion"
    THICKNESS = "slice thickness"


@dataclass(frozen=True, eq=False)
class Subject:
    case: Case
    patient: str
    scan: Scan
    lungs: Labels | None
    opacities: Labels | None
    single_slice: bool = False
    hardship: Hardship | None = None
    variant: str = ""
    """Words that tell it from the case's other subjects."""
    effusion_ml: float | None = None


def subjects_of(case: Case) -> Iterator[Subject]:
    """The case, or each slice of a stack of unrelated ones."""
    scan, lungs, opacities = case.read()
    if not has_unrelated_slices(lungs):
        yield Subject(case, case.patient, scan, lungs, opacities)
        return
    grid = replace(scan.grid, size=(*scan.grid.size[:2], 1))
    for z in range(len(scan.hu)):
        masks = [None if mask is None else mask[z : z + 1] for mask in (lungs, opacities)]
        yield Subject(
            case, slice_patient(case.patient, z), Scan(scan.hu[z : z + 1], grid, grid), masks[0], masks[1], True
        )


def readable_subjects(cases: Sequence[Case], progress: Progress, notify: Notify) -> Iterator[list[Subject]]:
    """Each case's, for scoring. A case that cannot be read is named and skipped."""
    for done, case in enumerate(cases):
        progress(done / len(cases), f"Scoring {case.name}")
        try:
            yield list(subjects_of(case))
        except Refusal as refusal:
            notify(f"Skipped: {refusal}")

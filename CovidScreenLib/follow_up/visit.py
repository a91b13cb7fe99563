"""A result folder, read back for a comparison."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Labels, Opacity, Side, Spacing
from CovidScreenLib.scans.scan import Grid, reoriented
from CovidScreenLib.scans.volume import read_volume, refusing_unreadable
from CovidScreenLib.storage.results import LUNGS, OPACITIES, RESULT, read_findings

MASKS_AGREE_WITHIN_POINTS = 0.5
MASKS_AGREE_WITHIN_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Visit:
    """The masks are `[z, y, x]` in LPS on `grid`; the folder stores them on `input_grid`."""

    findings: Findings
    lungs: Labels
    opacities: Labels
    grid: Grid
    input_grid: Grid

    @property
    def spacing(self) -> Spacing:
        x, y, z = self.grid.spacing
        return z, y, x


def read_visit(folder: Path) -> Visit:
    findings = read_findings(folder)
    with refusing_unreadable(str(folder)):
        lungs, opacities = read_volume(folder / LUNGS), read_volume(folder / OPACITIES)
    stale = Refusal(
        f"The masks in {folder} are not those that its {RESULT} measures. "
        "If you edited them, analyse the scan again into another folder, with --lungs FILE --opacities FILE."
    )
    if lungs.grid != opacities.grid or lungs.voxels.max() > max(Side) or opacities.voxels.max() > max(Opacity):
        raise stale
    (lung_labels, grid), (opacity_labels, _) = (
        reoriented(each.voxels, each.grid, np.eye(3)) for each in (lungs, opacities)
    )
    arrays = (np.array(labels, np.uint8, order="C") for labels in (lung_labels, opacity_labels))
    visit = Visit(findings, next(arrays), next(arrays), grid, lungs.grid)
    if not visit.lungs.any():
        raise Refusal(f"The result in {folder} has no lungs, so there is nothing to compare.")
    if not all(_agrees(visit, side) for side in Side):
        raise stale
    return visit


def _agrees(visit: Visit, side: Side) -> bool:
    labels = visit.opacities[visit.lungs == side]
    percent, volume_ml = (
        100 * np.count_nonzero(labels) / max(1, labels.size),
        labels.size * np.prod(visit.spacing) / 1000,
    )
    stated = visit.findings.involvement_percent[side.name.lower()], visit.findings.lung_volume_ml[side.name.lower()]
    return bool(
        abs(percent - stated[0]) <= MASKS_AGREE_WITHIN_POINTS
        and abs(volume_ml - stated[1]) <= 1 + MASKS_AGREE_WITHIN_SHARE * stated[1]
    )

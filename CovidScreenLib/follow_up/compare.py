"""Compare two result folders of one patient."""

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.follow_up.changes import RegionChange
from CovidScreenLib.follow_up.comparison import Comparison, compare_visits
from CovidScreenLib.follow_up.legend import Change
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.scans.volume import read_volume
from CovidScreenLib.storage import recognition
from CovidScreenLib.storage.folder import OutputFolder

FORMAT = 2


def compare(
    earlier: str | Path, later: str | Path, out: str | Path, progress: Progress = silent, *, overwrite: bool = False
) -> Comparison:
    """Write the change between two result folders to `out`. `comparison.json` comes last, once the rest is whole."""
    from CovidScreenLib.follow_up.report import write_comparison_report

    folder = ComparisonFolder(Path(out), overwrite=overwrite)
    folder.check()
    progress(0, "Reading the results")
    first, second = read_visit(Path(earlier)), read_visit(Path(later))
    comparison, change_map = compare_visits(first, second, portion(progress, 0.1, 0.9))
    progress(0.9, "Writing the comparison")
    content = {"format": FORMAT} | {key: value for key, value in vars(comparison).items() if key != "change_map"}
    with folder.writing() as staging:
        write_compressed(comparison.change_map, staging / CHANGE_MAP)
        write_table(staging / TABLE, list(RegionChange.__annotations__), comparison.regions)
        write_comparison_report(comparison, second, change_map, staging / REPORT)
        (staging / COMPARISON).write_text(json.dumps(content, indent=1), encoding="utf-8")
    progress(1, "Done")
    return comparison


CHANGE_MAP, TABLE, REPORT, COMPARISON = "change.nii.gz", "comparison.csv", "comparison.pdf", "comparison.json"
COMPARISON_FILES = (CHANGE_MAP, TABLE, REPORT, COMPARISON)


@dataclass
class ComparisonFolder(OutputFolder):
    names: Sequence[str] = COMPARISON_FILES

    def recognised(self, names: list[str]) -> set[str]:
        return {name for name in names if self._is_ours(self.path / name)}

    def _is_ours(self, path: Path) -> bool:
        try:
            stored = json.loads((self.path / COMPARISON).read_bytes())
            if path.name == TABLE:
                return _is_table_of(path, stored["regions"])
            if path.name == CHANGE_MAP:
                return _is_map_of(path, stored["opacity_ml"])
            if path.name == REPORT:
                return recognition.is_our_pdf(path)
            return "lung_dice" in stored and recognition.is_our_json(path, [field.name for field in fields(Comparison)])
        except (*recognition.UNREADABLE, csv.Error):
            return False


def _is_table_of(path: Path, regions: list[RegionChange]) -> bool:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file)) == [{key: str(value) for key, value in row.items()} for row in regions]


def _is_map_of(path: Path, opacity_ml: dict[str, float]) -> bool:
    volume = read_volume(path)
    stated: dict[int, float] = {change: opacity_ml[change.name.lower()] for change in Change}
    return recognition.has_volumes(volume.voxels, float(np.prod(volume.grid.spacing)) / 1000, stated)

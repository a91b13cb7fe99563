"""Compare two result folders of one patient."""

import json
from pathlib import Path

from CovidScreenLib.export.csv_table import write_table
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.follow_up.changes import RegionChange
from CovidScreenLib.follow_up.comparison import Comparison, compare_visits
from CovidScreenLib.follow_up.folder import CHANGE_MAP, COMPARISON, REPORT, TABLE, ComparisonFolder
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.progress import Progress, portion, silent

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

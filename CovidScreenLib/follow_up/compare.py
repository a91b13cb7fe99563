"""Compare two result folders of one patient."""

import json
from pathlib import Path

from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.follow_up.changes import RegionChange
from CovidScreenLib.follow_up.comparison import Comparison, compare_visits
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.storage.folder import OutputFolder, holding

FORMAT = 2


def compare(
    earlier: str | Path, later: str | Path, out: str | Path, progress: Progress = silent, *, overwrite: bool = False
) -> Comparison:
    """Write the change between two result folders to `out`. `comparison.json` comes last, once the rest is whole."""
    from CovidScreenLib.follow_up.report import write_comparison_report

    folder = OutputFolder(Path(out), COMPARISON_FILES, overwrite, is_ours=holding(COMPARISON))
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

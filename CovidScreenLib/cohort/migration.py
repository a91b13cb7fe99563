"""A batch of an earlier release, made ready for this one. It is done once, before anything in the folder changes."""

import csv
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from CovidScreenLib.cohort.table.columns import COLUMNS
from CovidScreenLib.core.files import writing_to
from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import MALFORMED
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.batch_index import TABLE, BatchIndex, table_rows, write_index
from CovidScreenLib.storage.folder import Ledger, held, read_ledger, write_ledger
from CovidScreenLib.storage.results import RESULT, read_findings
from CovidScreenLib.storage.stored import StoredResult
from CovidScreenLib.storage.swap import is_unsettled, place_to_keep


def migrated(out: Path, index: BatchIndex) -> BatchIndex:
    """Marks and corrections go into their histories, those of cases that have left the cohort too."""
    if index.is_migrated:
        return index
    for folder in sorted(out.iterdir()):
        if (folder / RESULT).is_file() or (folder.is_dir() and is_unsettled(folder)):
            with suppress(Refusal), held(folder):  # A damaged one is dealt with when its case is.
                StoredResult(folder).secure()
    with held(out):
        _take_over_table(out)
        index = replace(index, is_migrated=True)
        write_index(out, index)
    return index


def _take_over_table(out: Path) -> None:
    """0.1.0 kept no ledger. A table with a reader's grades or columns in it is theirs, and any other is kept too."""
    if read_ledger(out) or not (out / TABLE).is_file():
        return
    with writing_to(out):
        is_ours = _shows_the_results(out)
        if is_ours:
            (place := place_to_keep(out)).mkdir()
            shutil.copyfile(out / TABLE, place / TABLE)
        write_ledger(out, Ledger({TABLE: [file_digest(out / TABLE)] if is_ours else []}, inherited=True))


def _shows_the_results(out: Path) -> bool:
    try:
        for row in table_rows(out):
            if not row.keys() <= COLUMNS.keys():
                return False
            if row["status"] == "analysed":
                findings = read_findings(out / row["case"].removeprefix("'"))
                ours = {f"{lung}_percent": str(percent) for lung, percent in findings.involvement_percent.items()}
                if any(row[name] != cell for name, cell in (ours | {"grade": findings.grade or ""}).items()):
                    return False
    except (Refusal, csv.Error, *MALFORMED):
        return False
    return True

"""The files that describe a whole cohort."""

from dataclasses import replace
from pathlib import Path

from CovidScreenLib.cohort.discovery.case import stamp
from CovidScreenLib.cohort.overview_folder import (
    CONTACT_SHEET,
    DICTIONARY,
    METHODS,
    OVERVIEW_FILES,
    PASSED_OVER,
    SUMMARY,
    WORKBOOK,
    OverviewFolder,
)
from CovidScreenLib.cohort.remembered import cases_and_rows
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase, case_of, worst_first
from CovidScreenLib.cohort.running.jobs import digest
from CovidScreenLib.cohort.table.methods import methods_paragraph
from CovidScreenLib.cohort.table.rows import DICTIONARY_COLUMNS, Row, columns_of, dictionary_rows, rows_of
from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.storage.batch_index import RECORDS, TABLE, BatchIndex
from CovidScreenLib.storage.records import preview_path, read_records


def write_overview(index: BatchIndex, folder: OverviewFolder) -> list[Row]:
    """From the results and marks as they are now. The caller holds the folder's lock."""
    out = folder.path
    cases = [case_of(out, entry) for entry in index.entries]
    rows = rows_of(out, index, cases)
    content = digest([rows, index.passed_over, methods_paragraph(cases, index.settings)])
    files = [*_previews(out, cases).values(), *(out / name for name in folder.names)]

    def state() -> bytes:
        return digest([content, stamp(files)]).encode()

    drawn = out / RECORDS / "overview"
    if not (drawn.is_file() and drawn.read_bytes() == state()):
        _write(index, folder, cases, rows)
        with replacing(drawn) as scratch:
            scratch.write_bytes(state())
    return rows


def update_overview(index: BatchIndex, out: Path, *, masks_changed: bool) -> None:
    """After a step of a review. The contact sheet of 1,000 cases is 40 MB, so it shows no marks and waits for none."""
    names = [name for name in OVERVIEW_FILES if masks_changed or name != CONTACT_SHEET]
    _write(index, OverviewFolder(out, names), *cases_and_rows(out, index))


def _write(index: BatchIndex, folder: OverviewFolder, cases: list[ReviewCase | RefusedCase], rows: list[Row]) -> None:
    from CovidScreenLib.cohort.table.contact_sheet import write_contact_sheet
    from CovidScreenLib.cohort.table.summary import write_summary_plot

    columns = columns_of(rows)
    others = [{"path": path, "reason": reason} for path, reason in index.passed_over.items()]
    with folder.staged() as staging:
        write_table(staging / TABLE, columns, rows)
        write_table(staging / DICTIONARY, DICTIONARY_COLUMNS, dictionary_rows(columns))
        write_table(staging / PASSED_OVER, ["path", "reason"], others)
        (staging / METHODS).write_text(methods_paragraph(cases, index.settings), encoding="utf-8")
        write_summary_plot(rows, len(others), staging / SUMMARY)
        if CONTACT_SHEET in folder.names:
            by_name = {row["case"]: row for row in rows}
            ranked = [by_name[case.name] | {"grade": case.findings.grade} for case in worst_first(cases)]
            write_contact_sheet(ranked, _previews(folder.path, cases), staging / CONTACT_SHEET)
    _write_workbook(columns, rows, replace(folder, names=[WORKBOOK]))


def _previews(out: Path, cases: list[ReviewCase | RefusedCase]) -> dict[str, Path]:
    """Those that show the result as it is now."""
    records = read_records(out)
    return {
        case.name: preview_path(out, case.name)
        for case in worst_first(cases)
        if case.name in records and records[case.name].pictured == case.findings.involvement_percent["total"]
        if preview_path(out, case.name).is_file()
    }


def _write_workbook(columns: list[str], rows: list[Row], folder: OverviewFolder) -> None:
    """After the rest, since it alone needs room in the temporary folder."""
    from CovidScreenLib.export.workbook import write_workbook

    with folder.staged() as staging:
        try:
            write_workbook(staging / WORKBOOK, columns, rows)
        except OSError as error:
            raise Refusal(
                f"{WORKBOOK} cannot be written: {error.strerror or error}. "
                f"It needs room in {folder.path} and in the temporary folder. {TABLE} is whole."
            ) from error

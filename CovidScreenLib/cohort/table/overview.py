"""The files that describe a whole cohort. Each is derived from the results, and replaced by itself.

They are drawn under a lock of their own, so nobody's review waits for them.
"""

import csv
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from CovidScreenLib.cohort.review_cases import LostWork, RefusedCase, ReviewCase, case_of, lost_work, worst_first
from CovidScreenLib.cohort.table.first_table import FIRST_TABLE, PLOTS
from CovidScreenLib.cohort.table.methods import methods_paragraph
from CovidScreenLib.cohort.table.rows import DICTIONARY_COLUMNS, Row, columns_of, dictionary_rows, row_of
from CovidScreenLib.core.files import flush, move, writing_to
from CovidScreenLib.core.fingerprints import digest
from CovidScreenLib.core.formats import Damaged, read_json, without_format, write_json
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.tables import write_rows, write_table
from CovidScreenLib.storage.batch_index import TABLE, BatchIndex, is_batch_output
from CovidScreenLib.storage.folder import OutputFolder, held
from CovidScreenLib.storage.history import REVIEWS, history_sizes
from CovidScreenLib.storage.records import RECORDS

WORKBOOK, DICTIONARY, PASSED_OVER = "cohort.xlsx", "data_dictionary.csv", "passed_over.csv"
SUMMARY, CONTACT_SHEET, METHODS, LOST = "summary.pdf", "contact_sheet.pdf", "methods.txt", "lost_reviews.csv"
WITH_THE_SUMMARY = (SUMMARY, FIRST_TABLE, *PLOTS)
OVERVIEW_FILES = (*WITH_THE_SUMMARY, CONTACT_SHEET, METHODS, DICTIONARY, PASSED_OVER, LOST, WORKBOOK, TABLE)
WITH_FIGURES = (*WITH_THE_SUMMARY, METHODS, WORKBOOK)
"""These would give wrong figures after a step of a review, so they are removed if they cannot follow it."""
REDRAWN_AT_ONCE_UP_TO_CASES = 100
"""Redrawing takes about 10 ms a case, and a reader should not wait for more than a second."""
WAIT_FOR_A_DRAWING_SECONDS = 600
"""That of 10,000 cases takes minutes."""
FORMAT = 1
_DRAWING, _DRAWN, _TABLED = f"{RECORDS}/drawing", f"{RECORDS}/drawn", f"{RECORDS}/tabled"

Writer = Callable[[Path], object]


class StaleOverview(Refusal):
    """The results and the reader's work are saved, but one of the batch's tables could not follow."""


def overview_folder(out: Path, names: Sequence[str] = OVERVIEW_FILES, overwrite: bool = False) -> OutputFolder:
    return OutputFolder(out, names, overwrite, is_ours=is_batch_output)


def follow_review(out: Path, index: BatchIndex, name: str) -> None:
    """After a step on one case. In a large cohort only that case's row is written, and the rest awaits `redraw`."""
    if len(index.entries) <= REDRAWN_AT_ONCE_UP_TO_CASES or not _update_rows(out, index, {name}):
        redraw(out, index)


def redraw(out: Path, index: BatchIndex, overwrite: bool = False) -> tuple[list[Row], list[LostWork]]:
    """Writes each file whose content has changed. One that cannot be written does not hold up the others."""
    with held(out / _DRAWING, WAIT_FOR_A_DRAWING_SECONDS):
        sizes = history_sizes(out / REVIEWS)
        cases = [case_of(out, entry) for entry in index.entries]
        rows, lost = [row_of(case, index) for case in cases], lost_work(out, cases)
        tabled = {"sizes": sizes, "scans": {case.name: case.scan for case in worst_first(cases)}}
        drawn, troubles = _read_state(out / _DRAWN), []
        with OutputFolder(out / _DRAWING, ()).scratch() as scratch:
            (out / _DRAWN).unlink(missing_ok=True)  # So that after a kill all is drawn again.
            for name, (content, write) in _files(index, cases, rows, lost).items():
                try:
                    folder = overview_folder(out, [name], overwrite)
                    if drawn.get(name) != content or not (out / name).exists() or (overwrite and folder.claims()):
                        drawn.pop(name, None)
                        _replace(folder, write, scratch / name, tabled)
                        drawn[name] = content
                except Refusal as refusal:
                    troubles.append(refusal)
        write_json(out / _DRAWN, FORMAT, drawn)
        if not lost:
            _withdraw(out, [LOST])
    if troubles:
        raise troubles[-1]
    _update_rows(out, index, set())  # For a colleague's step in the meantime.
    return rows, lost


def _files(
    index: BatchIndex, cases: list[ReviewCase | RefusedCase], rows: list[Row], lost: list[LostWork]
) -> dict[str, tuple[str, Writer]]:
    """By name: a digest of what each file shows, and how to write it. cohort.csv is last."""
    columns, methods = columns_of(rows), methods_paragraph(cases, index.settings)
    others = [{"path": path, "reason": reason} for path, reason in index.passed_over]
    ranked = worst_first(cases)
    figures = digest([rows, others, methods, [len(case.steps) for case in ranked]])

    def summary(path: Path) -> None:
        from CovidScreenLib.cohort.table.summary import write_summary_plot

        if not path.exists():  # They are all written at once.
            write_summary_plot(rows, len(others), path.with_name(SUMMARY))

    def contact_sheet(path: Path) -> None:
        from CovidScreenLib.cohort.table.contact_sheet import write_contact_sheet

        write_contact_sheet(ranked, path)

    def workbook(path: Path) -> None:
        from CovidScreenLib.export.tables import write_workbook

        write_workbook(path, columns, rows)

    def table(columns: Sequence[str], rows: list[Row]) -> tuple[str, Writer]:
        return digest(rows), partial(write_table, columns=columns, rows=rows)

    lost_rows = [_lost_row(work) for work in lost]
    return {
        CONTACT_SHEET: (digest([(case.name, case.revision, bool(case.preview)) for case in ranked]), contact_sheet),
        **dict.fromkeys(WITH_THE_SUMMARY, (figures, summary)),
        METHODS: (figures, lambda path: path.write_text(methods, encoding="utf-8")),
        DICTIONARY: table(DICTIONARY_COLUMNS, dictionary_rows(columns)),
        PASSED_OVER: table(["path", "reason"], others),
        **({LOST: table(list(lost_rows[0]), lost_rows)} if lost else {}),
        WORKBOOK: (figures, workbook),
        TABLE: (figures, partial(write_table, columns=columns, rows=rows)),
    }


def _lost_row(work: LostWork) -> Row:
    step, folder = work.last_step, f"{REVIEWS}/{work.folder.name}" if work.folder else None
    row = {"case": step.case, "last_step": step.action, "reader": step.reader, "time": step.time}
    return row | {"note": step.note, "masks": folder}


def _replace(folder: OutputFolder, write: Writer, scratch: Path, tabled: dict[str, Any]) -> None:
    with writing_to(folder.path / scratch.name):
        write(scratch)
    with held(folder.path):
        _put(folder, scratch, tabled)


def _put(folder: OutputFolder, new: Path, tabled: dict[str, Any]) -> None:
    """`tabled` says which histories cohort.csv shows. After a kill in between it is missing, and never wrong."""
    with writing_to(folder.path / new.name):
        flush(new)
        folder.admit(new.name, new)
        if new.name == TABLE:
            (folder.path / _TABLED).unlink(missing_ok=True)
        move(new, folder.path / new.name)
    if new.name == TABLE:
        write_json(folder.path / _TABLED, FORMAT, tabled)


def _update_rows(out: Path, index: BatchIndex, names: set[str]) -> bool:
    """Rewrites in cohort.csv the rows of `names`, and of each case whose history has grown. False if it cannot."""
    with held(out), writing_to(out / TABLE):
        tabled, sizes = _read_state(out / _TABLED), history_sizes(out / REVIEWS)
        if not (tabled and (out / TABLE).is_file()):
            return False
        grown = {scan for scan, size in sizes.items() if tabled["sizes"].get(scan) != size}
        if not (names := names | {name for name, scan in tabled["scans"].items() if scan in grown}):
            return True
        header, *lines = _lines_of(out / TABLE)
        if len(lines) != len(index.entries):
            return False
        columns = next(csv.reader([header.decode("utf-8-sig", errors="replace")]))
        for place, entry in enumerate(index.entries):
            if entry.name in names:
                case = case_of(out, entry)
                lines[place] = _line(columns, row_of(case, index))
                tabled["scans"] |= {case.name: case.scan} if isinstance(case, ReviewCase) else {}
        folder = overview_folder(out, [TABLE])
        with folder.scratch() as scratch:
            (scratch / TABLE).write_bytes(b"".join([header, *lines]))
            _put(folder, scratch / TABLE, tabled | {"sizes": sizes})
    _withdraw(out, WITH_FIGURES)
    return True


def _lines_of(table: Path) -> list[bytes]:
    """One for each row, though a cell may hold line breaks. Parsing every cell of 10,000 rows would take seconds."""
    lines: list[bytes] = []
    is_quoted = False
    with table.open("rb") as file:
        for line in file:
            lines.append(lines.pop() + line if is_quoted else line)
            is_quoted ^= line.count(b'"') % 2 == 1
    return lines


def _line(columns: list[str], row: Row) -> bytes:
    text = io.StringIO(newline="")
    write_rows(text, columns, [row], line_end="\r\n")
    return text.getvalue().partition("\r\n")[2].encode(errors="backslashreplace")


def _withdraw(out: Path, names: Sequence[str]) -> None:
    """A file that the user has changed stays."""
    with held(out):
        for name in names:
            with writing_to(out / name):
                if not overview_folder(out, [name]).claims():
                    (out / name).unlink(missing_ok=True)


def _read_state(path: Path) -> dict[str, Any]:
    with suppress(Damaged):
        return read_json(path, FORMAT, without_format) or {}
    return {}

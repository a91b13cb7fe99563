"""The cases under review. They keep the order in which they were listed, though a correction changes a priority."""

from collections import Counter
from typing import Any

import qt

from CovidScreenLib.gui.actions.reviewing import address_of
from CovidScreenLib.gui.panel.session import Session, as_plain_markup
from CovidScreenLib.gui.panel.settings import Settings
from CovidScreenLib.gui.protocol.contents import Address, Listing, Row, SavedCase
from CovidScreenLib.gui.scene.drawings import Drawing


class CaseList:
    """A scene of 0.1.0 has only the first five entries of the record, and no review in its rows."""

    def __init__(self, settings: Settings) -> None:
        self._settings, record = settings, settings["batch"]
        self.rows: list[Row] = record.get("rows", [])
        self.folder: str = record.get("out", "")
        self.scans: str | None = record.get("folder")
        self.options: dict[str, Any] = record.get("options", {})
        self.passed_over: int = record.get("passed_over", 0)
        self.batch: str | None = record.get("batch", self.folder)
        self.lost: int = record.get("lost", 0)
        self._last_opened: str | None = record.get("last_opened")

    @classmethod
    def start(cls, settings: Settings, listing: Listing, options: dict[str, Any], passed_over: int = 0) -> "CaseList":
        settings["batch"] = {
            "rows": listing.rows,
            "out": listing.folder,
            "folder": listing.scans,
            "options": options,
            "passed_over": passed_over,
            "batch": listing.batch,
            "lost": listing.lost,
        }
        return cls(settings)

    @property
    def cases(self) -> list[Row]:
        return [row for row in self.rows if row["status"] != "refused"]

    @property
    def position(self) -> int | None:
        """Of the case that was opened last."""
        return next((index for index, row in enumerate(self.cases) if row["case"] == self._last_opened), None)

    def row_of(self, address: Address | None) -> Row | None:
        if address is None or address.folder != self.folder:
            return None
        return next((row for row in self.cases if row["case"] == address.name), None)

    def can_undo(self, drawing: Drawing) -> bool:
        """Of a case that is not listed, its folder will tell."""
        row = self.row_of(address_of(drawing))
        return row is None or row.get("can_undo", False)

    def neighbour(self, step: int) -> Row | None:
        """Before any case has been opened, the review goes on where it was left."""
        if self.position is None:
            return (self.next_waiting() or next(iter(self.cases), None)) if step > 0 else None
        return self.cases[self.position + step] if 0 <= self.position + step < len(self.cases) else None

    def next_waiting(self) -> Row | None:
        start = 0 if self.position is None else self.position + 1
        return next(filter(waits, self.cases[start:] + self.cases[:start]), None)

    def note_opened(self, row: Row) -> None:
        """`row` is newer than the list, which a colleague may have worked on since."""
        self._settings["batch"] |= {"last_opened": row["case"], "rows": self._rows_with(row)}

    def update(self, saved: SavedCase) -> None:
        if self.row_of(saved.address):
            self._settings["batch"] |= {"rows": self._rows_with(saved.row)}

    def _rows_with(self, new: Row) -> list[Row]:
        return [new if row["case"] == new["case"] else row for row in self.rows]


def note_saved(session: Session, saved: SavedCase) -> None:
    CaseList(session.settings).update(saved)
    session.say_also(saved.trouble)


def waits(row: Row) -> bool:
    return row.get("waits", True)


HEADINGS = ["Case", "Review", "Grade", "Right", "Left", "Remarks"]
WIDEST_NAME_PIXELS = 140
"""A name from a download's folders would push the other columns out of sight."""


class ReviewTable:
    def __init__(self, table: Any) -> None:
        self._table = table
        self.rows: list[Row] = []
        table.columnCount = len(HEADINGS)
        table.setHorizontalHeaderLabels(HEADINGS)

    def show(self, rows: list[Row], current: Row | None) -> None:
        if rows != self.rows:
            self._fill(rows)
        index = rows.index(current) if current else -1
        if index != self._table.currentRow():
            self._table.setCurrentCell(index, 0)

    def _fill(self, rows: list[Row]) -> None:
        former, self.rows, self._table.rowCount = self.rows, rows, len(rows)
        for index, row in enumerate(rows):
            if former[index : index + 1] != [row]:
                for column, text in enumerate(_cells(row)):
                    cell = qt.QTableWidgetItem(text)
                    cell.setToolTip(as_plain_markup(text))
                    self._table.setItem(index, column, cell)
        self._table.resizeColumnsToContents()
        self._table.setColumnWidth(0, min(self._table.columnWidth(0), WIDEST_NAME_PIXELS))


def summary_of(listed: CaseList) -> str:
    if not listed.folder:
        return ""
    states = Counter("waiting" if waits(row) else row["review"] for row in listed.cases)
    states["refused"] = len(listed.rows) - len(listed.cases)
    counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()) if count)
    summary = f"{counts}. Double-click a row to open its case." if counts else "There is no case to review."
    if listed.passed_over:
        summary += f" Files and folders passed over: {listed.passed_over}. See passed_over.csv in the output folder."
    if listed.lost:
        summary += f" Scans that were reviewed, and are no longer among the cases: {listed.lost}. Their work is kept."
    return summary


def _cells(row: Row) -> list[str]:
    grade = row["grade"] or ("Refused" if row["status"] == "refused" else "Not graded")
    percents = ["" if row[key] is None else f"{row[key]:.1f}%" for key in ("right_percent", "left_percent")]
    remarks = row["reason"] or row.get("warnings") or ""
    return [row["case"], row.get("review", ""), grade, *percents, remarks]

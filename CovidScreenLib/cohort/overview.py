"""The files that describe a whole cohort."""

from pathlib import Path

from CovidScreenLib.atomic import replacing
from CovidScreenLib.cohort.folder_tree import stamp
from CovidScreenLib.cohort.jobs import digest
from CovidScreenLib.cohort.records import RECORDS, preview_path, read_records
from CovidScreenLib.cohort.table import Row, Status, columns_of
from CovidScreenLib.export.csv_table import write_table

TABLE, SUMMARY, CONTACT_SHEET = FILES = "cohort.csv", "summary.pdf", "contact_sheet.pdf"


def write_overview(rows: list[Row], out: Path) -> None:
    write_table(out / TABLE, columns_of(rows), rows)
    analysed, records = [row for row in rows if row["status"] == Status.ANALYSED], read_records(out)
    previews = {
        row["case"]: preview_path(out, row["case"])
        for row in analysed
        if records[row["case"]].pictured == (row["total_percent"] or 0) and preview_path(out, row["case"]).is_file()
    }

    def state() -> bytes:
        return digest([rows, stamp([*previews.values(), out / SUMMARY, out / CONTACT_SHEET])]).encode()

    drawn = out / RECORDS / "overview"
    if drawn.is_file() and drawn.read_bytes() == state():
        return
    from CovidScreenLib.cohort.contact_sheet import write_contact_sheet
    from CovidScreenLib.cohort.summary_plot import write_summary_plot

    write_summary_plot(rows, out / SUMMARY)
    write_contact_sheet(analysed, previews, out / CONTACT_SHEET)
    with replacing(drawn) as scratch:
        scratch.write_bytes(state())

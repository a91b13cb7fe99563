"""The report's tables, which follow the table of measurements."""

import numpy as np
from reportlab.platypus import Spacer, Table

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.measurements import BY_KEY, LUNGS, Group, Measurement, Part, in_group, parts_of
from CovidScreenLib.analysis.regions import PERIPHERY_MM
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.export import pdf
from CovidScreenLib.export.pdf.typography import GREY, RULE, SMALL, text
from CovidScreenLib.export.wording import regions_of

REGION_NAMES = {
    "upper": "Upper third",
    "middle": "Middle third",
    "lower": "Lower third",
    "front": "Front half",
    "back": "Back half",
    "periphery": f"Outer {PERIPHERY_MM} mm",
    "centre": "Centre",
}
AERATION = "Aeration divides at -900, -500 and -100 HU."
GAP, SIDE_WIDTH, LABEL_WIDTH, TYPE_SIZE, RANGE_TYPE_SIZE = 12, 140, 78, 7, 6.3
TIGHT = [("TOPPADDING", (0, 0), (-1, -1), 0.6), ("BOTTOMPADDING", (0, 0), (-1, -1), 1.4)]
MAIN_WIDTH = pdf.WIDTH - GAP - SIDE_WIDTH


def figures_with_notes(findings: Findings) -> Table:
    # Zones of part of a chest are not the patient's zones.
    regions = [_by_region(findings), Spacer(0, 5)] if findings.grade else []
    notes = [part for note in _notes(findings) for part in (text(note, SMALL), Spacer(0, 2))]
    return pdf.columns([[_by_part(findings)], [*regions, *notes]], [MAIN_WIDTH, SIDE_WIDTH], GAP)


def _by_part(findings: Findings) -> Table:
    """What a result lacks, as those of release 0.1.0 lack density, has no row."""
    parts = parts_of(findings)
    extent = [measurement for measurement in in_group(Group.EXTENT) if measurement.headline]
    sections = [
        [row for measurement in section for row in _rows(findings, measurement, parts)]
        for section in (extent, in_group(Group.SCORE), in_group(Group.DENSITY))
    ]
    rows = [["", *(part.short for part in parts)], *(row for section in sections for row in section)]
    table = pdf.figures(rows, MAIN_WIDTH, LABEL_WIDTH / MAIN_WIDTH, size=TYPE_SIZE)
    table.setStyle([*TIGHT, ("LINEAFTER", (len(LUNGS), 0), (len(LUNGS), -1), 0.5, RULE)])
    section_ends = np.cumsum([len(section) for section in sections]).tolist()
    table.setStyle([("LINEBELOW", (0, end), (-1, end), 0.5, RULE) for end in section_ends])
    ranges = [number for number, row in enumerate(rows) if row[0].startswith(" ")]
    for number in ranges:
        row = (0, number), (-1, number)
        table.setStyle([("TEXTCOLOR", *row, GREY), ("FONTSIZE", *row, RANGE_TYPE_SIZE)])
    return table


def _rows(findings: Findings, measurement: Measurement, parts: list[Part]) -> list[list[str]]:
    if all(measurement.value(findings, part) is None for part in parts):
        return []
    values = [measurement.text(findings, part, unit=False) if part in measurement.parts else "" for part in parts]
    spans = [(measurement.range_text(findings, part, unit=False) or "").replace(" to ", "\u2013") for part in parts]
    return [[measurement.title, *values], *([["   range", *spans]] if any(spans) else [])]


def _by_region(findings: Findings) -> Table:
    regions, involvement = regions_of(findings), BY_KEY["involvement_percent"]
    rows = [[involvement.title, *(lung.short for lung in LUNGS)]]
    for region, label in REGION_NAMES.items():
        cells = [regions[lung, region] for lung in LUNGS]
        percents = [cell["involvement_percent"] if cell["volume_ml"] else None for cell in cells]
        rows.append([label, *(involvement.format(percent, unit=False) for percent in percents)])
    table = pdf.figures(rows, SIDE_WIDTH, 0.44, size=TYPE_SIZE)
    table.setStyle(TIGHT)
    return table


def _notes(findings: Findings) -> list[str]:
    notes = [fissures_in_words(findings), AERATION if findings.density else None, density_caveat(findings)]
    if findings.lobes and (reason := findings.lobes["not_scored_because"]):
        notes.insert(0, "No CT severity score." + ("" if reason == findings.not_graded_because else f" {reason}"))
    if findings.lobes and any(row["involvement_percent"] and not row["score"] for row in findings.lobes["by_lobe"]):
        notes.insert(0, "A lobe whose opacities are all doubtful scores 0.")
    return list(filter(None, notes))

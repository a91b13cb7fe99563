"""The report. Page one is for signing, and page two holds the densities, regions, methods and hashes."""

from datetime import date
from pathlib import Path
from textwrap import shorten

import numpy as np
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, Spacer, Table

from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.analysis.impression import is_indeterminate
from CovidScreenLib.analysis.measurements import BY_KEY, LUNGS, Group, Measurement, Part, in_group, parts_of
from CovidScreenLib.analysis.regions import PERIPHERY_MM
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.core.vocabulary import Opacity
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import OPACITY_COLOURS, Overlay
from CovidScreenLib.export.pdf import charts
from CovidScreenLib.export.pdf.key_images import key_images, reformats
from CovidScreenLib.export.pdf.typography import BODY, BOLD, GREY, HEADING, LEAD, RULE, SMALL, TITLE, text
from CovidScreenLib.export.wording import (
    GRADE_NOTE,
    findings_lines,
    methods_sentence,
    review_in_words,
    technique_in_words,
)
from CovidScreenLib.scans.dicom.identity import patient_identity

GRADE = ParagraphStyle("grade", BODY, fontName=BOLD, fontSize=19, leading=22)
NAMED = ParagraphStyle("named", BODY, leftIndent=8)
IN_THE_IMPRESSION = (
    "effusion",
    "pneumothorax",
    "indeterminate",
    "other_opacity",
    "indeterminate_opacity",
    "grade_boundary",
)
"""Warnings, by their codes."""
GRADE_WIDTH = 0.17 * pdf.WIDTH

REGION_NAMES = {
    "upper": "Upper zone",
    "middle": "Mid zone",
    "lower": "Lower zone",
    "front": "Anterior",
    "back": "Posterior",
    "periphery": "Peripheral",
    "centre": "Central",
}
REGIONS_NOTE = f"A zone is a third of a lung's height, and its periphery is within {PERIPHERY_MM} mm of its surface."
AERATION_NOTE = "Lung is normally aerated from -900 to -500 HU, and poorly aerated from there to -100 HU."
RANGE_NOTE = "A range is where the true value is expected to lie, by the method's error in validation."
LABEL_SHARE, RANGE_TYPE_SIZE, CHART_HEIGHT = 0.2, 7, 105
HISTOGRAM_EDGES_HU = np.arange(-1050, 201, 25)
MOST_HISTOGRAM_VOXELS = 4_000_000
CLEAR_LUNG_COLOUR = (150, 160, 172)
LONGEST_PROVENANCE = 600


def write_report(analysis: Analysis, path: Path, identify: bool = False) -> None:
    overlay = Overlay.of(analysis)
    patient = pdf.identity_line(patient_identity(analysis.scan.source) if identify else {})
    first_images, further_images = key_images(analysis, overlay)
    legend = charts.legend(overlay.legend)
    for_signing = [
        text("Chest CT: lung opacity report", TITLE),
        *patient,
        text(_scan_line(analysis, identify), SMALL),
        text("Impression", HEADING),
        _impression(analysis),
        *([Spacer(0, 2), text(GRADE_NOTE, SMALL)] if _speaks_of_grades(analysis) else []),
        *pdf.warning_list(_limitations(analysis), "result.json", "To check"),
        *_findings(analysis),
        Spacer(0, 5),
        *first_images,
        legend,
        Spacer(0, 4),
        text(review_in_words(analysis)),
        *pdf.signature(),
    ]
    further = [text("Further key images", HEADING), *further_images] if further_images else []
    if cells := reformats(analysis, overlay):
        further += [text("Reformats, with the fissures", HEADING), pdf.thirds(cells), legend]
    with pdf.document(Path(path), "Lung opacity report") as canvas:
        pdf.add_page(canvas, for_signing, "Page 1 of 2")
        details = [text("Measurements and methods", TITLE), *patient, *further, *figures_page(analysis)]
        pdf.add_page(canvas, details, "Page 2 of 2")


def _scan_line(analysis: Analysis, identify: bool) -> str:
    source = f"Source: {analysis.source['description']}." if identify else None
    return " ".join(filter(None, [source, technique_in_words(analysis), f"Report made on {date.today()}."]))


def _impression(findings: Findings) -> Flowable:
    grade = [text(findings.grade or "Not graded", GRADE)]
    if is_indeterminate(findings):
        grade.append(text("indeterminate"))
    elif findings.overruled:
        grade.append(text("the reader's grade"))
    sentences = [text(pdf.cut(sentence), LEAD, "\u2022") for sentence in findings.impression]
    return pdf.banner([grade, sentences], [GRADE_WIDTH, pdf.WIDTH - GRADE_WIDTH])


def _speaks_of_grades(findings: Findings) -> bool:
    return "NCP" in " ".join(findings.impression)


def _limitations(findings: Findings) -> list[str]:
    """The warnings, but for those that the Impression has already given."""
    return [warning for warning in findings.warnings if getattr(warning, "code", None) not in IN_THE_IMPRESSION]


def _findings(analysis: Analysis) -> list[Flowable]:
    if not (lines := findings_lines(analysis)):
        return []
    paragraphs = [text(line, NAMED if 0 < number < len(lines) - 1 else BODY) for number, line in enumerate(lines)]
    return [text("Findings", HEADING), *paragraphs, Spacer(0, 4), lobe_table(analysis)]


def lobe_table(findings: Findings) -> Table:
    """What a reader signs for: involvement and score, by lung and lobe."""
    parts, rows = parts_of(findings), []
    rows += _rows(findings, BY_KEY["involvement_percent"], parts)[:1]
    if findings.severity_score is not None:
        score, points = BY_KEY["severity_score"], BY_KEY["score"]
        cells = [f"{points.text(findings, part)} of 5" if part.lobe else "" for part in parts]
        cells[parts.index(Part.BOTH)] = f"{score.text(findings, Part.BOTH)} of 25"
        rows.append([score.label, *cells])
    return _by_part(parts, [rows])


def figures_page(analysis: Analysis) -> list[Flowable]:
    methods = [text("Methods", HEADING), text(methods_sentence(analysis))]
    if not analysis.lung_volume_ml["total"]:
        return methods
    notes = " ".join(_notes(analysis))
    cells = [[text("Density of the lungs", HEADING), _histogram(analysis)]]
    if analysis.measured_grade:  # The zones of part of a chest are not the patient's zones.
        cells.append([text("By region", HEADING), _by_region(analysis), text(REGIONS_NOTE, SMALL)])
    if analysis.probabilities:
        cells.append(_probabilities(analysis.probabilities, analysis.probabilities_provenance))
    three_across = pdf.columns(cells, [pdf.THIRD - 8] * len(cells), 16)
    table = [text("By lung and lobe", HEADING), _all_figures(analysis), Spacer(0, 2), text(notes, SMALL)]
    return [*table, Spacer(0, 7), three_across, *methods]


def _all_figures(findings: Findings) -> Table:
    """What a result lacks, as those of release 0.1.0 lack density, has no row. Nor have points without their sum."""
    parts = parts_of(findings)
    extent = [measurement for measurement in in_group(Group.EXTENT) if measurement.headline]
    scores = in_group(Group.SCORE) if findings.severity_score is not None else []
    sections = (extent, scores, in_group(Group.DENSITY), in_group(Group.PLEURA))
    return _by_part(parts, [[row for own in section for row in _rows(findings, own, parts)] for section in sections])


def _by_part(parts: list[Part], sections: list[list[list[str]]]) -> Table:
    rows = [["", *(part.short for part in parts)], *(row for section in sections for row in section)]
    width = pdf.WIDTH * (LABEL_SHARE + (1 - LABEL_SHARE) * len(parts) / len(Part))
    table = pdf.figures(rows, width, LABEL_SHARE * pdf.WIDTH / width)
    table.setStyle([("LINEAFTER", (len(LUNGS), 0), (len(LUNGS), -1), 0.5, RULE)])
    section_ends = np.cumsum([len(section) for section in sections]).tolist()
    table.setStyle([("LINEBELOW", (0, end), (-1, end), 0.5, RULE) for end in section_ends])
    for number in [number for number, row in enumerate(rows) if row[0].startswith(" ")]:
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
    involvement = BY_KEY["involvement_percent"]
    rows = [[involvement.title, *(lung.short for lung in LUNGS)]]
    for region, label in REGION_NAMES.items():
        cells = [findings.region(lung, region) for lung in LUNGS]
        percents = [cell["involvement_percent"] if cell["volume_ml"] else None for cell in cells]
        rows.append([label, *(involvement.format(percent, unit=False) for percent in percents)])
    return pdf.figures(rows, pdf.THIRD - 8, 0.44)


def _notes(findings: Findings) -> list[str]:
    notes = [RANGE_NOTE if findings.involvement_range_percent else None]
    if findings.lobes and (reason := findings.lobes["not_scored_because"]):
        notes.append("No CT severity score." + ("" if reason == findings.not_graded_because else f" {reason}"))
    elif findings.lobes and any(row["involvement_percent"] and not row["score"] for row in findings.lobes["by_lobe"]):
        notes.append("A lobe scores 0 if what is marked in it does not count as pneumonia.")
    notes += [fissures_in_words(findings), AERATION_NOTE if findings.density else None, density_caveat(findings)]
    return list(filter(None, notes))


def _probabilities(probabilities: dict[str, float], provenance: str | None) -> list[Flowable]:
    percents = {name: 100 * value for name, value in probabilities.items()}
    chart = charts.bars(percents, 100, "%.0f%%", (pdf.THIRD - 8, 11 * len(percents)))
    caveat = shorten(provenance or "Its training data is unknown.", LONGEST_PROVENANCE)
    return [text("3D-CNN probabilities", HEADING), chart, Spacer(0, 4), text(caveat, SMALL)]


def _histogram(analysis: Analysis) -> Flowable:
    stride = analysis.lungs.size // MOST_HISTOGRAM_VOXELS + 1
    inside = analysis.lungs[::stride] > 0
    hu = np.clip(analysis.scan.hu[::stride][inside], HISTOGRAM_EDGES_HU[0], HISTOGRAM_EDGES_HU[-1])
    labels = analysis.opacities[::stride][inside]
    colours = {label: OPACITY_COLOURS[label] for label in reversed(Opacity)} | {0: CLEAR_LUNG_COLOUR}
    layers = [
        (100 * np.histogram(hu[labels == label], HISTOGRAM_EDGES_HU)[0] / max(1, hu.size), colour)
        for label, colour in colours.items()
    ]
    titles = ("HU, with opacities in their colours", "% of the lungs")
    return charts.histogram(HISTOGRAM_EDGES_HU, layers, titles, (pdf.THIRD - 8, CHART_HEIGHT))

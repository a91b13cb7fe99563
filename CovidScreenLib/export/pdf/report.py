"""The one-page report."""

from datetime import date
from pathlib import Path
from textwrap import shorten

from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, Spacer, Table

from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.export import pdf
from CovidScreenLib.export.pdf import WIDTH
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.figures_page import figures_with_notes
from CovidScreenLib.export.pdf.key_images import key_images
from CovidScreenLib.export.pdf.typography import BODY, BOLD, HEADING, PANEL, SMALL, TITLE, text
from CovidScreenLib.export.wording import GRADE_NOTE, findings_lines, methods_sentence, other_grades
from CovidScreenLib.scans.dicom.identity import patient_identity

GRADE = ParagraphStyle("grade", BODY, fontName=BOLD, fontSize=22, leading=26)
MEANING = ParagraphStyle("meaning", BODY, fontSize=10, leading=13)
NAMED = ParagraphStyle("named", BODY, leftIndent=8)
LONGEST_PROVENANCE = 600


def write_report(analysis: Analysis, path: Path, identify: bool = False) -> None:
    identity = patient_identity(analysis.scan.source) if identify else {}
    content = [
        text("Chest CT: lung opacity report", TITLE),
        *([text(" | ".join(f"{label}: {value}" for label, value in identity.items()))] if identity else []),
        text(_scan_line(analysis, identify), SMALL),
        Spacer(0, 5),
        _banner(analysis),
        *([Spacer(0, 2), text(GRADE_NOTE, SMALL)] if _speaks_of_grades(analysis) else []),
        *pdf.warning_list(analysis.warnings, "result.json"),
        text("Findings", HEADING),
        *_findings(analysis),
        Spacer(0, 6),
        *key_images(analysis),
        Spacer(0, 4),
        *([figures_with_notes(analysis)] if analysis.lung_volume_ml["total"] else []),
        Spacer(0, 5),
        text(f"Methods. {methods_sentence(analysis)}", SMALL),
        Spacer(0, 14),
        text(f"Checked against the images by {'_' * 26} Signature {'_' * 24} Date {'_' * 12}"),
    ]
    with pdf.document(Path(path), "Lung opacity report") as canvas:
        pdf.add_page(canvas, content)


def _scan_line(analysis: Analysis, identify: bool) -> str:
    grid = analysis.scan.input_grid
    size, spacing = " x ".join(map(str, grid.size)), " x ".join(f"{step:.3g}" for step in grid.spacing)
    source = f"Source: {analysis.source['description']}; " if identify else ""
    return f"{source}{size} voxels of {spacing} mm. Made {date.today()}."


def _banner(findings: Findings) -> Table:
    meaning = findings.grade_meaning or findings.not_graded_because or ""
    grade = [text(findings.grade or "Not graded", GRADE), text(meaning[:1].upper() + meaning[1:], MEANING)]
    if others := other_grades(findings):
        grade.append(text(f"It could be {others}."))
    cells, widths = [grade], [WIDTH]
    if findings.probabilities:
        percents = {name: 100 * value for name, value in findings.probabilities.items()}
        chart = pdf_charts.bars(percents, 100, "%.0f%%", (0.25 * WIDTH, 10 * len(percents)))
        provenance = shorten(findings.probabilities_provenance or "Its training data is unknown.", LONGEST_PROVENANCE)
        cells += [[text("3D-CNN probabilities"), chart], [text(provenance, SMALL)]]
        widths = [0.36 * WIDTH, 0.28 * WIDTH, 0.36 * WIDTH]
    elif findings.grade:
        cells.append([text("The 3D-CNN was not run, so there are no probabilities.", SMALL)])
        widths = [0.64 * WIDTH, 0.36 * WIDTH]
    style = [("BACKGROUND", (0, 0), (-1, -1), PANEL), ("VALIGN", (0, 0), (-1, -1), "MIDDLE")]
    padding = [(f"{edge}PADDING", (0, 0), (-1, -1), 4) for edge in ("TOP", "BOTTOM")]
    return Table([cells], widths, style=style + padding, hAlign="LEFT")


def _speaks_of_grades(findings: Findings) -> bool:
    return bool(findings.grade) or "NCP" in (findings.not_graded_because or "")


def _findings(analysis: Analysis) -> list[Flowable]:
    lines = findings_lines(analysis)
    return [text(line, NAMED if 0 < number < len(lines) - 1 else BODY) for number, line in enumerate(lines)]

"""The report. Page one is for signing, and page two holds the densities, regions, methods and hashes."""

from datetime import date
from pathlib import Path

from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, Spacer

from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.analysis.impression import is_indeterminate
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import Overlay
from CovidScreenLib.export.pdf import charts
from CovidScreenLib.export.pdf.figures_page import figures_page, lobe_table
from CovidScreenLib.export.pdf.key_images import key_images, reformats
from CovidScreenLib.export.pdf.typography import BODY, BOLD, HEADING, LEAD, SMALL, TITLE, text
from CovidScreenLib.export.wording import GRADE_NOTE, findings_lines, review_in_words, technique_in_words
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

"""The findings in the widgets of the result section."""

from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.lobes import LobeFindings
from CovidScreenLib.gui.panel.messages import say
from CovidScreenLib.vocabulary import Grade

METHOD_WORDS = {"spcnn": "SPCNN", "paper": "the paper's thresholds", "user": "your own"}


def show_findings(ui: Any, findings: Findings) -> None:
    ui.gradeLabel.text = findings.grade.value if findings.grade else "Not graded"
    ui.meaningLabel.text = findings.grade_meaning or findings.not_graded_because
    ranges = findings.involvement_range_percent or {}
    for lung, percent in findings.involvement_percent.items():
        getattr(ui, f"{lung}PercentLabel").text = f"{percent:.1f}%"
        getattr(ui, f"{lung}RangeLabel").text = "range {:.1f} to {:.1f}%".format(*ranges[lung]) if ranges else ""
    say(ui.lobesLabel, _lobe_words(findings.lobes) if findings.lobes else "")
    say(ui.warningsLabel, "\n\n".join(findings.warnings))
    ui.methodsLabel.text = _method_words(findings)
    _show_probabilities(ui, findings)


def _show_probabilities(ui: Any, findings: Findings) -> None:
    """A model of two classes uses the first two bars."""
    ui.probabilitiesBox.visible = bool(findings.probabilities)
    rows = list((findings.probabilities or {}).items())
    for index, grade in enumerate(Grade):
        caption, bar = getattr(ui, f"probability{grade}Caption"), getattr(ui, f"probability{grade}Bar")
        caption.visible = bar.visible = index < len(rows)
        if index < len(rows):
            caption.text, bar.value = rows[index][0], round(100 * rows[index][1])
    say(ui.provenanceLabel, findings.probabilities_provenance or "")


def _lobe_words(lobes: LobeFindings) -> str:
    if lobes["severity_score"] is None:
        return f"No CT severity score. {lobes['not_scored_because']}"
    return f"CT severity score: {lobes['severity_score']} of 25. Regions lists the lobes."


def _method_words(findings: Findings) -> str:
    if findings.edited:
        return "Edited: measured from your corrected segments."
    lungs, opacities = (findings.methods[mask] for mask in ("lungs", "opacities"))
    return f"Lungs: {METHOD_WORDS.get(lungs, lungs)}. Opacities: {METHOD_WORDS.get(opacities, opacities)}."

"""The findings in the widgets of the result section."""

from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Findings, Lesion
from CovidScreenLib.analysis.measurements import BY_KEY, Part
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.export.wording import GRADE_NOTE, masks_in_words
from CovidScreenLib.gui.panel.measurement_tables import density_table, extent_table, lobes_table
from CovidScreenLib.gui.panel.messages import say, show_rich_text

SCORE = BY_KEY["severity_score"]


def show_findings(ui: Any, findings: Findings, model: str | list[str] | None) -> None:
    """`model` is the user's own file, or files."""
    ui.gradeLabel.text = findings.grade.value if findings.grade else "Not graded"
    ui.gradeLabel.toolTip = GRADE_NOTE
    say(ui.meaningLabel, findings.grade_meaning or findings.not_graded_because or "")
    show_rich_text(ui.extentLabel, extent_table(findings))
    say(ui.scoreLabel, _score_words(findings))
    say(ui.warningsLabel, "\n\n".join(findings.warnings))
    own_models = [model] if isinstance(model, str) else model or []
    say(ui.methodsLabel, " ".join([masks_in_words(findings), *(f"Model: {_short(path)}." for path in own_models)]))
    _show_probabilities(ui, findings)
    show_rich_text(ui.lobesLabel, lobes_table(findings))
    say(ui.fissuresLabel, fissures_in_words(findings) or "")
    show_rich_text(ui.densityLabel, density_table(findings))
    say(ui.densityNoteLabel, density_caveat(findings) or "")


def opacity_in_words(lesion: Lesion) -> str:
    place = f"{lesion['lobe']} lobe" if lesion["lobe"] else f"{lesion['lung']} lung"
    size = f"{lesion['volume_ml']:g} mL" + (f", {lesion['diameter_mm']:.0f} mm" if lesion["diameter_mm"] else "")
    return f"{place}\n" + ", ".join(filter(None, [size, lesion["type"], None if lesion["confident"] else "doubtful"]))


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


def _score_words(findings: Findings) -> str:
    if not findings.lobes or findings.grade is None:  # What keeps it from a grade has been said.
        return ""
    if SCORE.value(findings, Part.BOTH) is None:
        return f"No {SCORE.label}. {findings.lobes['not_scored_because']}"
    ends = SCORE.range_text(findings, Part.BOTH)
    return f"{SCORE.label}: {SCORE.text(findings, Part.BOTH)} of 25" + (f" (range {ends})" if ends else "")


def _short(model: str) -> str:
    """With its folder, since every training run gives its model the same name."""
    return "/".join(Path(model).parts[-2:])

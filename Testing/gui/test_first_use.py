"""The README's path, in a Slicer that has only the packages that it came with."""

import json

import pytest

from CovidScreenLib.gui.child_process import CHILD

pytestmark = pytest.mark.desktop


def test_one_question_leads_from_a_bare_slicer_to_a_report_and_replaces_no_package(panel, tmp_path):
    CHILD.stop()
    panel.app.packages.keep_only_bundled()
    bundled = dict(panel.app.packages.versions)

    panel.click("loadDemoButton", False)
    assert "were not installed" in panel.error()
    assert (panel.volume, panel.app.packages.versions) == (None, bundled)

    panel.user.questions.clear()
    panel.click("loadDemoButton", True)
    panel.click("analyzeButton")
    assert (panel.ui.gradeLabel.text, len(panel.user.questions)) == ("MiNCP", 1)
    panel.click("exportButton", tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["grade"] == "MiNCP"
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert panel.app.packages.versions.items() > bundled.items()

"""The panel on a laptop, whose 1366 x 768 pixels leave it 460 x 490."""

from dataclasses import replace

import pytest
import slicer

from CovidScreenLib.gui.panel.result_text import show_findings
from CovidScreenLib.gui.scene.volumes import box_around
from Testing.gui.driver import cut_off
from Testing.gui.scenes import true_result

WIDTH, HEIGHT = 460, 490
ALWAYS = ["patientLabel", "gradeLabel", "meaningLabel", "extentLabel", "warningsLabel", "noticeLabel"]
BARS = [f"probability{grade}Bar" for grade in ("NOR", "MiNCP", "MoNCP", "SeNCP")]


@pytest.fixture
def laptop(panel):
    size = panel.app.window.size()
    panel.app.window.resize(WIDTH, HEIGHT)
    yield panel
    panel.app.window.resize(size)


def test_the_result_shows_without_scrolling_also_after_a_visit_to_another_module(laptop, logic):
    result = true_result(logic, 25.0, name="A very long name " * 3)
    slicer.util.selectModule("SegmentEditor")
    laptop.come_back()
    uid, path = "1.2.840.113619." + 7 * "2604688", "C:\\" + 9 * "Thorax_Nativ_"
    warnings = [f"The series {uid} was used.", f"{path} was left out.", 6 * "A long sentence goes on. "]
    show_findings(laptop.ui, replace(result.findings, warnings=warnings), path)
    assert cut_off(laptop, *ALWAYS, *BARS) == []
    assert min(getattr(laptop.ui, bar).height for bar in BARS) >= 14
    assert laptop.ui.warningsLabel.text.replace("\N{ZERO WIDTH SPACE}", "").count(uid) == 1


def test_progress_cancel_and_the_outcome_show_whichever_page_is_open(laptop, logic):
    true_result(logic)
    laptop.press("recomputeButton")
    for name in ("regionsButton", "exportButton", "batchButton", "fineTuneButton", "classifyButton"):
        assert laptop.offers(name)
        assert (laptop.ui.progressBar.visible, laptop.ui.cancelButton.visible) == (True, True)
    laptop.wait()
    laptop.use_unsupervised_methods()
    laptop.click("spcnnButton")
    assert cut_off(laptop, "statusLabel", "noticeLabel", "segmentLungsButton", "gradeButton", "spcnnButton") == []


def test_the_3d_view_is_filled_by_the_lungs(panel, logic):
    segmentation = true_result(logic).segmentation
    panel.app.wait_until(lambda: segmentation.GetSegmentation().ContainsRepresentation("Closed surface"))
    view = slicer.app.layoutManager().three_d_view
    assert view.renderer.GetActiveCamera().GetFocalPoint() == pytest.approx(box_around(segmentation).mean(1), abs=15)
    picture = view.picture()
    rows = (picture != picture[0, 0]).any((1, 2))
    assert (rows[0], rows[-1], rows.mean() > 0.6) == (False, False, True)

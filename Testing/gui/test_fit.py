"""The panel on a laptop, whose 1366 x 768 pixels leave it 460 x 490."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from CovidScreenLib.gui.panel.result import show_findings
from CovidScreenLib.gui.scene.volumes import box_around
from Testing.gui.driver import cut_off
from Testing.gui.scenes import add_image, phantom, true_result
from Testing.gui.screen import picture_of, three_d_view

pytestmark = pytest.mark.desktop

ALWAYS = ["patientLabel", "gradeLabel", "meaningLabel", "extentLabel", "warningsLabel", "noticeLabel"]
BARS = [f"probability{grade}Bar" for grade in ("NOR", "MiNCP", "MoNCP", "SeNCP")]


def test_the_result_shows_without_scrolling_also_after_a_visit_to_another_module(panel, logic):
    result = true_result(logic, 25.0, name="A very long name " * 3)
    slicer.util.selectModule("SegmentEditor")
    panel.come_back()
    uid, path = "1.2.840.113619." + 7 * "2604688", "C:\\" + 9 * "Thorax_Nativ_"
    warnings = [f"The series {uid} was used.", f"{path} was left out.", 6 * "A long sentence goes on. "]
    show_findings(panel.ui, replace(result.findings, warnings=warnings), path)
    for theme in panel.app.themes:
        panel.app.use_theme(theme)
        assert cut_off(panel, *ALWAYS, *BARS) == []
        assert min(getattr(panel.ui, bar).height for bar in BARS) >= 14
        assert panel.app.window.width() < 460
    assert panel.ui.warningsLabel.text.replace("\N{ZERO WIDTH SPACE}", "").count(uid) == 1


def test_progress_cancel_and_the_outcome_show_whichever_page_is_open(panel, logic):
    true_result(logic)
    panel.press("recomputeButton")
    for name in ("regionsButton", "exportButton", "batchButton", "fineTuneButton", "classifyButton"):
        assert panel.offers(name)
        assert (panel.ui.progressBar.visible, panel.ui.cancelButton.visible) == (True, True)
    panel.wait()
    panel.use_unsupervised_methods()
    panel.click("spcnnButton")
    assert cut_off(panel, "statusLabel", "noticeLabel", "segmentLungsButton", "gradeButton", "spcnnButton") == []


def test_the_3d_view_is_filled_by_the_lungs(panel, logic):
    segmentation = true_result(logic).segmentation
    panel.app.wait_until(lambda: segmentation.GetSegmentation().ContainsRepresentation("Closed surface"))
    view = three_d_view()
    camera = view.renderWindow().GetRenderers().GetFirstRenderer().GetActiveCamera()
    assert camera.GetFocalPoint() == pytest.approx(box_around(segmentation).mean(1), abs=15)
    assert camera.GetDirectionOfProjection() == pytest.approx((0, -1, 0), abs=0.05)
    frame = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLViewNode")
    frame.SetBoxVisible(False)
    frame.SetAxisLabelsVisible(False)
    picture = picture_of(view)
    rows = (np.abs(picture - picture[:, :1].astype(int)) > 8).any(
        (1, 2)
    )  # The background is a gradient from row to row.
    assert (rows[0], rows[-1], rows.mean() > 0.6) == (False, False, True)


def test_lungs_far_from_the_origin_stand_upright_in_the_3d_view(panel):
    image = sitk.Image(phantom().image)
    image.SetOrigin(np.add(image.GetOrigin(), (150, -150, -400)).tolist())
    add_image(image)
    segments = panel.analyze().segmentation.GetSegmentation()
    panel.app.wait_until(lambda: segments.ContainsRepresentation("Closed surface"))
    camera = three_d_view().renderWindow().GetRenderers().GetFirstRenderer().GetActiveCamera()
    assert camera.GetViewUp() == pytest.approx((0, 0, 1), abs=0.001)

import pytest

from Testing.gui.scenes import true_result
from Testing.gui.screen import three_d_view

pytestmark = pytest.mark.desktop


def test_an_undo_draws_the_3d_view_for_the_segments_and_the_cross_and_not_for_each_segment(panel, logic):
    segments = true_result(logic, 25.0).segmentation.GetSegmentation()
    panel.app.wait_until(lambda: segments.ContainsRepresentation("Closed surface"))
    panel.click("noduleButton")
    panel.app.window.settle()
    window, drawn = three_d_view().renderWindow(), []
    observer = window.AddObserver("EndEvent", lambda *_: drawn.append(True))
    panel.ui.undoButton.click()
    window.RemoveObserver(observer)
    assert not panel.result.holds_edits()
    assert 1 <= len(drawn) <= 2

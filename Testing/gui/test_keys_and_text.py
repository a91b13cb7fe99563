"""What the reader sees of a result, and the keys."""

import numpy as np
from PySide6 import QtWidgets

from CovidScreenLib.gui.panel.session import Key
from Testing.gui.scenes import phantom, true_result
from Testing.gui.screen import slice_views
from Testing.slicer_harness.qt_adapter import unwrap

SLICERS_OWN_KEYS = {*"BFGRSTV", *"AIQWXYZ", *"0123456789", "Shift+V"}
"""From vtkMRMLSliceIntersectionWidget, vtkSlicerMarkupsWidget, qMRMLSegmentEditorWidget and its Draw effect."""


class qMRMLTableView(QtWidgets.QTableView):
    pass


def is_coloured():
    return bool(np.ptp(slice_views()["Red"].picture(), axis=2).any())


def test_one_key_hides_the_overlay_but_not_while_typing_nor_in_another_module(panel, logic):
    assert not set(Key) & SLICERS_OWN_KEYS
    true_result(logic)
    assert is_coloured()
    panel.key("h")
    assert (is_coloured(), panel.ui.overlayCheckBox.checked) == (False, False)
    panel.key("h")
    assert is_coloured()

    assert panel.offers("modelPath")
    unwrap(panel.ui.modelPath).findChild(QtWidgets.QLineEdit).setFocus()
    panel.key("h")
    assert (is_coloured(), panel.ui.modelPath.currentPath) == (True, "h")
    table = qMRMLTableView(panel.app.window)
    table.show()
    table.setFocus()
    panel.key("h")
    assert is_coloured()
    table.setParent(None)

    panel.app.window.panel.setFocus()
    panel.key("h")
    panel.click("correctButton")
    assert is_coloured()
    panel.key("h")
    assert is_coloured()


def test_the_tables_show_each_type_lobe_and_density(panel, logic):
    findings, truth = true_result(logic, 30.0, 8.0).findings, phantom(30.0, 8.0)
    extent, density, lobes = (panel.table(name) for name in ("extent", "density", "lobes"))
    for column, side in (("Right", 1), ("Left", 2)):
        lung = truth.lungs == side
        for row, label in (("Ground glass", 1), ("Consolidation", 2)):
            assert extent[row][column] == f"{np.mean(truth.opacities[lung] == label):.1%}"
        assert density["Non-aerated, %"][column] == f"{100 * np.mean(truth.hu[lung] >= -100):.1f}"
    assert list(lobes["Lobe score"]) == ["RUL", "RML", "RLL", "LUL", "LLL"]
    score = sum(map(int, lobes["Lobe score"].values()))
    assert panel.ui.scoreLabel.text.startswith(f"CT severity score: {score} of 25")
    assert f", {findings.lesions[0]['lobe']} lobe\n" in panel.ui.opacityLabel.text

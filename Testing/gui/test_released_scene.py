import json

import pytest
import slicer

from CovidScreenLib.gui.scene.belongings import RECORD
from Testing.gui.scenes import findings_json, phantom, true_result
from Testing.released.stored import STORED, STORED_2, STORED_3, lost


def test_a_scene_of_the_first_release_opens_whole_and_can_be_worked_on(panel, logic, tmp_path):
    assert slicer.mrmlScene.ReadFromMRB(str(STORED / "scene.mrb"), True)
    panel.app.processEvents()
    stored = json.loads(panel.result.segmentation.GetAttribute(RECORD))["findings"]
    assert stored["format"] == 1
    assert lost(stored, findings_json(panel.result.findings)) == []
    assert (panel.ui.gradeLabel.text, panel.table("extent")["Involvement"]["Right"]) == ("MoNCP", "29.4%")
    assert (panel.ui.staleLabel.visible, panel.result.holds_edits()) == (False, False)
    assert (panel.ui.deviceComboBox.currentText, panel.ui.exportReportCheckBox.checked) == ("CPU", False)
    assert "right lung went from 12.0% to 29.4%" in panel.ui.comparisonLabel.text
    assert "identity was not checked" in panel.ui.comparisonLabel.text

    panel.click("regionsButton")
    assert panel.result.table.GetCellText(0, 1) == "29.4"
    logic.export(panel.volume, tmp_path)
    assert lost(stored, json.loads((tmp_path / "result.json").read_bytes())) == []
    panel.click("recomputeButton")
    assert panel.result.findings.involvement_percent == pytest.approx(stored["involvement_percent"], abs=0.01)
    assert not panel.result.findings.edited
    for key in ("grade", "possible_grades", "detection_limit_percent", "involvement_range_percent", "lesions"):
        assert lost(stored[key], findings_json(panel.result.findings)[key]) == []


def test_a_nor_of_the_first_release_stays_nor_until_a_reader_paints_more_than_its_limit(logic):
    result, truth = true_result(logic, 0.5), phantom(0.5)
    as_then = {"format": 1, "grade": "NOR", "possible_grades": ["NOR", "MiNCP"], "detection_limit_percent": 0.7}
    as_then["methods"] = {"lungs": "learned", "opacities": "learned"}
    findings = {key: value for key, value in result.record["findings"].items() if key != "accuracy"}
    result.remember(findings=findings | as_then)
    assert logic.recompute(result.volume).findings.grade == "NOR"

    for right, grade in ((0.6, "NOR"), (2.0, "MiNCP")):
        painted = phantom(right).opacities * (truth.opacities == 0)
        ground_glass = (painted > 0) | (truth.opacities == 1)
        slicer.util.updateSegmentBinaryLabelmapFromArray(
            ground_glass.astype("uint8"), result.segmentation, "ground_glass", result.volume
        )
        after = logic.recompute(result.volume).findings
        assert (after.grade, after.edited, after.detection_limit_percent) == (grade, True, 0.7)


@pytest.mark.parametrize(("release", "number"), [(STORED_2, 2), (STORED_3, 3)])
def test_a_corrected_scene_of_a_later_release_opens_whole_and_keeps_its_figures(panel, logic, release, number):
    assert slicer.mrmlScene.ReadFromMRB(str(release / "scene.mrb"), True)
    panel.app.processEvents()
    stored = json.loads(panel.result.segmentation.GetAttribute(RECORD))["findings"]
    assert (stored["format"], stored["corrected"]) == (number, ["opacities"])
    assert lost(stored, findings_json(panel.result.findings)) == []
    assert not panel.result.masks_have_changed()
    again = findings_json(logic.recompute(panel.volume).findings)
    for key in ("grade", "corrected", "involvement_percent", "lesions", "lobes"):
        assert lost(stored[key], again[key]) == []


def test_a_scene_of_format_2_opens_whole_and_as_unchanged(panel):
    assert slicer.mrmlScene.ReadFromMRB(str(STORED_2 / "scene.mrb"), True)
    panel.wait()
    record = json.loads(panel.result.segmentation.GetAttribute(RECORD))
    assert (record["format"], lost(record["findings"], findings_json(panel.result.findings))) == (2, [])
    assert (panel.ui.gradeLabel.text, panel.ui.staleLabel.visible) == (record["findings"]["grade"], False)

import json

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from CovidScreenLib import Refusal
from CovidScreenLib.core.vocabulary import Lobe
from Testing.gui.scenes import add_labels, phantom, save_and_reopen, segment_names, true_result, voxels_of


def volumes_ml(result):
    return {row["lobe"]: row["volume_ml"] for row in result.findings.lobes["by_lobe"]}


def top_of(voxels):
    slices = np.flatnonzero(voxels.any((1, 2)))
    return voxels & (np.arange(len(voxels)) > np.median(slices))[:, None, None]


@pytest.mark.parametrize("overwrites", [True, False])
def test_a_lobe_painted_over_its_neighbour_takes_from_it(panel, logic, overwrites):
    result = true_result(logic)
    assert len(segment_names(result.lobes)) == 5
    before, stroke = volumes_ml(result), top_of(voxels_of(result.lobes, "left_lower_lobe", result.volume))
    panel.click("correctLobesButton")
    assert result.lobes.GetDisplayVisibility()
    if not overwrites:
        settings = panel.app.segment_editor.mrmlSegmentEditorNode()
        settings.SetOverwriteMode(settings.OverwriteNone)
    panel.app.segment_editor.paint("left_upper_lobe", stroke)
    panel.click("recomputeButton")

    moved_ml = stroke.sum() * np.prod(result.volume.GetSpacing()) / 1000
    expected = before | {"left upper": before["left upper"] + moved_ml, "left lower": before["left lower"] - moved_ml}
    assert moved_ml > 50
    assert volumes_ml(result) == pytest.approx(expected, abs=0.2)
    assert (result.findings.corrected, result.holds_edits()) == (["lobes"], True)
    assert "Lobes: " in panel.ui.methodsLabel.text


def test_our_lobes_follow_corrected_lungs_and_corrected_ones_are_kept_saved_and_exported(panel, logic, tmp_path):
    result, lungs = true_result(logic), phantom().lungs
    apex = top_of(top_of(top_of(lungs == 2)))
    panel.click("correctButton")
    panel.app.segment_editor.paint("left_lung", apex, erase=True)
    panel.click("recomputeButton")
    assert result.findings.corrected == ["lungs"]
    assert np.array_equal(result.masks().lobes > 0, (lungs > 0) & ~apex)

    stroke = top_of(voxels_of(result.lobes, "right_lower_lobe", result.volume))
    panel.click("correctLobesButton")
    panel.app.segment_editor.paint("right_middle_lobe", stroke)
    panel.click("recomputeButton")
    with pytest.raises(Refusal, match="would replace your corrections"):
        logic.recompute(result.volume, lobes=add_labels(lungs))
    result.segmentation.GetSegmentation().RemoveSegment("consolidation")
    save_and_reopen(tmp_path)
    logic.export(slicer.util.getNode("CT"), tmp_path / "out", report=False)
    lobes = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / "lobes.nii.gz"))
    assert (lobes[stroke] == Lobe.RIGHT_MIDDLE).all()
    assert set(json.loads((tmp_path / "out" / "result.json").read_text())["corrected"]) == {
        "lungs",
        "opacities",
        "lobes",
    }

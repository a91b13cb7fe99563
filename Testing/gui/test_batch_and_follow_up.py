import csv
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from CovidScreenLib import Refusal
from CovidScreenLib.gui.scene.belongings import Role, find
from Testing.dicom_writer import write_dicom_series
from Testing.gui.scenes import count, phantom, segment_names, true_result, voxels_of
from Testing.phantoms import dice


def test_a_batch_fills_a_table_whose_rows_open_their_cases(panel, tmp_path):
    write_dicom_series(phantom(40.0).image, tmp_path / "in" / "b")
    sitk.WriteImage(sitk.DICOMOrient(phantom().image, "RAI"), tmp_path / "in" / "<b>a.nrrd")
    (tmp_path / "in" / "c.nii").write_text("not a scan")
    (tmp_path / "in" / "d.tar").touch()
    panel.click("batchButton")
    assert "folder of scans" in panel.error()

    panel.use_unsupervised_methods()
    panel.ui.batchInputPath.currentPath = str(tmp_path / "in")
    panel.ui.batchOutputPath.currentPath = str(tmp_path / "out")
    panel.click("batchReportCheckBox")
    panel.click("batchButton")
    table = panel.ui.reviewTable
    with (tmp_path / "out" / "cohort.csv").open(encoding="utf-8-sig") as file:
        grades = {row["case"]: row["grade"] or "Refused" for row in csv.DictReader(file)}
    names = [table.item(row, 0).text() for row in range(table.rowCount)]
    assert {name: table.item(row, 2).text() for row, name in enumerate(names)} == grades
    assert list(grades.values()) == ["MiNCP", "MoNCP", "Refused"]
    assert "passed over: 1." in panel.ui.reviewLabel.text
    assert not list((tmp_path / "out").glob("*/report.pdf"))

    for name in reversed(list(grades)[:2]):
        panel.double_click_row(names.index(name))
        assert (panel.volume.GetName(), panel.ui.gradeLabel.text) == (name, grades[name])
    assert count("ScalarVolume") == 1
    assert dice(voxels_of(panel.result.segmentation, "right_lung", panel.volume), phantom().lungs == 1) > 0.9
    slicer.mrmlScene.Clear(0)
    panel.app.processEvents()
    panel.double_click_row(2)
    assert panel.error().startswith("c was refused.")


def test_follow_up_maps_the_change_from_a_ct_in_the_scene_or_from_its_folder(panel, logic, tmp_path):
    earlier, later = true_result(logic, 30.0, 0.0, "March"), true_result(logic, 12.0, 20.0, "April")
    panel.click("compareButton")
    assert "earlier CT" in panel.error()

    panel.select("earlier", earlier.volume)
    panel.ui.comparisonFolderPath.currentPath = str(tmp_path / "change")
    panel.click("compareButton")
    change = find(later.volume, Role.CHANGE)
    assert segment_names(change) == ["Right lung", "Left lung", "New", "Persisting", "Resolved"]
    then, now = phantom(30.0, 0.0).opacities > 0, phantom(12.0, 20.0).opacities > 0
    for name, expected in {"new": now & ~then, "persisting": now & then, "resolved": then & ~now}.items():
        assert np.mean(voxels_of(change, name, later.volume) != expected) < 0.1 * expected.mean()
    assert "right lung went from 30.0% to 12.0%" in panel.ui.comparisonLabel.text
    assert panel.ui.comparisonLabel.text.count("identity was not checked") == 1
    assert (tmp_path / "change" / "comparison.pdf").exists()
    assert (change.GetDisplayVisibility(), later.segmentation.GetDisplayVisibility()) == (1, 0)
    panel.click("changeCheckBox")
    assert (change.GetDisplayVisibility(), later.segmentation.GetDisplayVisibility()) == (0, 1)

    logic.export(earlier.volume, tmp_path / "march", report=False)
    assert logic.compare(tmp_path / "march", later.volume)["change_points"]["left"] == pytest.approx(20, abs=0.01)
    panel.click("recomputeButton")
    assert not panel.offers("comparisonLabel")


def test_two_patients_of_the_scene_are_not_compared(logic, tmp_path):
    volumes = []
    for patient in ("H-4471", "H-9"):
        write_dicom_series(phantom().image, tmp_path / patient, PatientID=patient)
        volumes.append(logic.load(tmp_path / patient))
        logic.analyze(volumes[-1], lungs="unsupervised", opacities="spcnn")
    with pytest.raises(Refusal, match="different patients"):
        logic.compare(*volumes)


def test_a_zipped_case_opens_from_the_table_and_exports_to_dicom(panel, logic, tmp_path):
    write_dicom_series(phantom().image, tmp_path / "study")
    shutil.make_archive(tmp_path / "in" / "zipped", "zip", tmp_path / "study")
    panel.use_unsupervised_methods()
    panel.ui.batchInputPath.currentPath = str(tmp_path / "in")
    panel.ui.batchOutputPath.currentPath = str(tmp_path / "out")
    panel.click("batchReportCheckBox")
    panel.click("batchButton")
    panel.double_click_row(0)
    assert (panel.volume.GetName(), panel.ui.gradeLabel.text) == ("zipped", "MiNCP")
    assert logic.export(panel.volume, tmp_path / "export", report=False, dicom=True) is None
    assert (tmp_path / "export" / "segmentation.dcm").exists()


def test_a_file_of_the_user_s_stops_a_batch_and_a_comparison_with_advice_that_fits_the_panel(panel, logic, tmp_path):
    earlier, later = true_result(logic, name="March"), true_result(logic, name="April")
    for folder in ("in", "out"):
        (tmp_path / folder).mkdir()
    sitk.WriteImage(phantom().image, tmp_path / "in" / "a.nrrd")
    mine = [tmp_path / "out" / name for name in ("cohort.csv", "comparison.csv")]
    for file in mine:
        file.write_text("mine")
    panel.select("earlier", earlier.volume)
    panel.ui.batchInputPath.currentPath = str(tmp_path / "in")
    panel.ui.batchOutputPath.currentPath = panel.ui.comparisonFolderPath.currentPath = str(tmp_path / "out")
    for button, file in zip(("batchButton", "compareButton"), mine, strict=True):
        panel.click(button)
        sentence = panel.error()
        assert file.name in sentence
        assert "--overwrite" not in sentence
        assert file.read_text() == "mine"

    logic.compare(earlier.volume, later.volume, tmp_path / "out", overwrite=True)
    assert "within error" in mine[1].read_text(encoding="utf-8-sig")

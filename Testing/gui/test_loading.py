"""A volume gives the command line's result, warnings and refusals, whichever way it came into the scene."""

from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer

import CovidScreenLib
from CovidScreenLib.core.notices import Refusal
from Testing.dicom_writer import write_dicom_series
from Testing.gui.scenes import UNSUPERVISED, add_image, count, findings_json, phantom, save_and_reopen
from Testing.pdf_reading import pages_of


def load_as_slicer_s_dicom_module_does(files, modality="CT"):
    """A plain stack of the slices, which knows its files only through the database."""
    volume = add_image(sitk.ReadImage(list(map(str, files))), "2: Chest")
    database = {pydicom.dcmread(file).SOPInstanceUID: str(file) for file in files}
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(database))
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemAttribute(hierarchy.GetItemByDataNode(volume), "DICOM.Modality", modality)
    slicer.dicomDatabase = SimpleNamespace(isOpen=True, fileForInstance=lambda uid: database.get(uid, ""))
    return volume


def with_a_gap(folder):
    files = write_dicom_series(phantom().image, folder)
    for file in files[20:32]:
        file.unlink()
    return files[:20] + files[32:]


def test_a_dicom_folder_exports_to_dicom_and_names_the_patient_only_on_request(panel, tmp_path):
    folder = tmp_path / "étude 肺"
    series = pydicom.dcmread(write_dicom_series(phantom().image, folder)[0]).SeriesInstanceUID
    panel.click("loadFolderButton", folder)
    assert panel.volume.GetName() == "étude 肺"
    assert findings_json(panel.analyze().findings) == findings_json(CovidScreenLib.analyze(folder, **UNSUPERVISED))

    save_and_reopen(tmp_path)
    panel.click("exportButton", tmp_path / "plain")
    assert "Jane" not in pages_of(tmp_path / "plain" / "report.pdf")[0]
    panel.click("exportIdentifyCheckBox")
    panel.click("exportDicomCheckBox")
    panel.click("exportDatabaseCheckBox")
    slicer.dicomDatabase = SimpleNamespace(isOpen=True, insert=(added := []).append)
    panel.click("exportButton", tmp_path / "archive")
    assert sorted(added) == sorted(map(str, (tmp_path / "archive").glob("*.dcm"))) != []
    assert "Jane" in pages_of(tmp_path / "archive" / "report.pdf")[0]
    segmentation = pydicom.dcmread(tmp_path / "archive" / "segmentation.dcm")
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == series


def test_a_gap_is_remembered_when_the_files_are_gone(logic, tmp_path):
    files = with_a_gap(tmp_path / "dicom")
    expected = CovidScreenLib.analyze(tmp_path / "dicom", **UNSUPERVISED)
    logic.load(tmp_path / "dicom")
    for file in files:
        file.unlink()
    save_and_reopen(tmp_path)
    findings = logic.analyze(slicer.util.getNode("dicom"), **UNSUPERVISED).findings
    assert (findings.grade, findings.not_graded_because) == (None, expected.not_graded_because)
    assert "gap of 78 mm" in findings.not_graded_because


def test_a_series_from_slicer_s_database_keeps_its_source(logic, tmp_path):
    files = write_dicom_series(phantom().image, tmp_path / "dicom")
    volume = load_as_slicer_s_dicom_module_does(files)
    result = logic.analyze(volume, **UNSUPERVISED)
    assert result.volume is volume
    assert findings_json(result.findings) == findings_json(CovidScreenLib.analyze(tmp_path / "dicom", **UNSUPERVISED))
    logic.export(volume, tmp_path / "out", report=False, dicom=True)
    assert (tmp_path / "out" / "measurements.dcm").exists()


def test_slices_that_slicer_stacked_across_a_gap_are_put_in_place_and_not_graded(panel, tmp_path):
    load_as_slicer_s_dicom_module_does(with_a_gap(tmp_path))
    findings = panel.analyze().findings
    assert panel.volume.GetName() == "2: Chest (slices in place)"
    assert findings.grade is None
    assert findings_json(findings) == findings_json(CovidScreenLib.analyze(tmp_path, **UNSUPERVISED))


def test_another_modality_is_refused_with_or_without_its_files(logic, tmp_path):
    volume = load_as_slicer_s_dicom_module_does(write_dicom_series(phantom().image, tmp_path, Modality="MR"), "MR")
    with pytest.raises(Refusal, match="an MR image"):
        logic.analyze(volume)
    slicer.dicomDatabase = None
    with pytest.raises(Refusal, match="modality is MR"):
        logic.analyze(volume)


def test_a_file_from_add_data_is_checked_by_our_reader(logic, tmp_path):
    path = tmp_path / "chest.nii.gz"
    sitk.WriteImage(phantom().image, path)
    path.write_bytes(path.read_bytes()[:-200_000])
    with pytest.raises(Refusal, match="cut off"):
        logic.analyze(slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "chest", 0))


def test_voxels_that_were_changed_in_the_scene_are_the_ones_analysed(logic, tmp_path):
    volume = load_as_slicer_s_dicom_module_does(write_dicom_series(phantom().image, tmp_path))
    slicer.util.updateVolumeFromArray(volume, np.array(phantom(40.0).hu))
    assert logic.analyze(volume, **UNSUPERVISED).findings.grade == "MoNCP"


def test_an_unreadable_file_or_a_dismissed_dialog_adds_nothing(panel, tmp_path):
    (tmp_path / "<b>x.nii").write_text("not a scan")
    panel.click("loadFileButton", "")
    panel.click("loadFileButton", tmp_path / "<b>x.nii")
    assert "<b>x.nii" in panel.error()
    assert count("ScalarVolume") == 0


def test_a_real_compressed_study(panel, shared_data):
    panel.click("loadFolderButton", shared_data / "dicom" / "covid_P001")
    panel.click("analyzeButton")
    assert panel.ui.gradeLabel.text == "MiNCP"
    assert findings_json(panel.result.findings) == findings_json(
        CovidScreenLib.analyze(shared_data / "dicom" / "covid_P001")
    )

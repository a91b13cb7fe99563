"""Untrained networks stand in for trained ones: what is tested is that the panel shows what the library answers."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import torch

import CovidScreenLib
from CovidScreenLib.classification.pictures import as_bytes, in_lung_window
from CovidScreenLib.gui.panel.classifier import CALLED, WIDTH, curve_markup, curve_picture
from CovidScreenLib.gui.scene.belongings import Role, find, layers_of, read_record
from CovidScreenLib.networks.attention import grader_attention
from CovidScreenLib.networks.grader.modules import build_grader
from CovidScreenLib.networks.grader.trained import CLASSES
from CovidScreenLib.networks.slices.modules import build_slice_network
from CovidScreenLib.networks.weights import tensors_of, write_model
from Testing.gui.scenes import add_image, crossing_of_the_slice_views, phantom, true_result
from Testing.phantoms import shown_to

SUMMARY = "Trained on <nothing>."


def saved(path, kind, build, settings):
    torch.manual_seed(0)
    write_model(path, kind, tensors_of(build(settings)), settings | {"temperature": 1.0}, {"summary": SUMMARY})
    return str(path)


def grader(folder, classes):
    size = [8, 16, 16]
    spec = {"layout": "chest", "ladder": [size], "views": 1, "lung_mask": True, "opacity_mask": False}
    settings = {"input": spec, "stages": [size], "classes": CLASSES[classes]}
    return saved(folder / f"grader{classes}.safetensors", "grader", build_grader, settings)


def classifier(folder, modality):
    settings = {"network": "algarni", "size": 32, "classes": ["covid", "normal"], "normal_class": None}
    settings |= {"modalities": [modality], "landmarks": {}}
    return saved(folder / "slices.safetensors", "slices", build_slice_network, settings)


def bars(ui):
    rows = [(getattr(ui, f"probability{grade}Caption"), getattr(ui, f"probability{grade}Bar")) for grade in CLASSES[4]]
    return {caption.text: bar.value for caption, bar in rows if not bar.isHidden()}


def assert_shown(panel, image, expected):
    """An untrained network says about 50% of anything, so the rounded figure alone would prove nothing."""
    assert read_record(find(image, Role.CLASSIFIER))["probabilities"] == pytest.approx(expected, abs=1e-7)
    assert f"covid: {expected['covid']:.0%}" in panel.ui.classesLabel.text


def test_bars_provenance_and_grad_cam_are_the_chosen_model_s(panel, logic, tmp_path):
    result, truth = true_result(logic), phantom()
    for classes in (2, 4):
        panel.ui.modelPath.currentPath = model = grader(tmp_path, classes)
        panel.click("recomputeButton")
        assert list(bars(panel.ui)) == CLASSES[classes]
        assert bars(panel.ui) == {name: round(100 * value) for name, value in result.findings.probabilities.items()}
    assert panel.ui.provenanceLabel.text == f"3D-CNN: {SUMMARY}"

    panel.click("attentionCheckBox")
    heat = find(result.volume, Role.ATTENTION)
    expected = grader_attention(*shown_to(model, truth), truth.lungs)
    assert expected.any()
    assert np.allclose(slicer.util.arrayFromVolume(heat), expected, atol=1e-4)
    assert (layers_of("Red").GetForegroundVolumeID(), panel.volume) == (heat.GetID(), result.volume)
    assert heat.GetDisplayNode().GetColorNode()
    panel.click("attentionCheckBox")
    assert layers_of("Red").GetForegroundVolumeID() is None


def test_a_foreign_model_file_and_an_absent_device_are_refused_by_name(panel, tmp_path):
    add_image(phantom().image)
    panel.ui.modelPath.currentPath = __file__
    panel.analyze()
    assert "test_models.py is damaged, or is not a CovidScreen model" in panel.error()
    panel.ui.modelPath.currentPath = grader(tmp_path, 4)
    panel.choose("device", "Apple GPU (MPS)")
    panel.analyze()
    assert "'mps' is not available" in panel.error()


def test_the_shipped_classifier_draws_its_curve_and_the_views_follow_it(panel):
    image = sitk.DICOMOrient(phantom().image, "RPI")
    volume, ui = add_image(image), panel.ui
    assert not panel.offers("curveBox")
    panel.click("classifyButton")
    expected = CovidScreenLib.classify(image, overlays=True)
    assert ui.classesLabel.text.startswith(f"opacity: {expected.suspicion:.0%}")
    assert "cannot tell COVID-19 from other pneumonia" in ui.classifierNotesLabel.text
    heat = sitk.GetArrayFromImage(sitk.DICOMOrient(expected.attention, "RPI"))
    assert heat.any()
    assert np.allclose(slicer.util.arrayFromVolume(find(volume, Role.CLASSIFIER)), heat, atol=1e-4)

    assert (panel.offers("curveBox"), panel.offers("pictureIsCtCheckBox")) == (True, False)
    assert ui.curveLabel.text == curve_markup([score.suspicion for score in expected.curve])
    ui.curveSlider.value = 0
    assert crossing_of_the_slice_views()[2] == pytest.approx(expected.curve[0].position_lps_mm[2])
    assert ui.curveSliceLabel.text.startswith(f"Lung slice 1 of {len(expected.curve)}")
    panel.click("suspiciousSliceButton")
    assert crossing_of_the_slice_views()[2] == pytest.approx(expected.most_suspicious.position_lps_mm[2])
    assert expected.curve[ui.curveSlider.value] is expected.most_suspicious
    panel.click("classifierOverlayCheckBox")
    assert layers_of("Red").GetForegroundVolumeID() is None


def test_the_curve_runs_from_the_feet_and_hides_no_suspicious_slice():
    suspicions = np.full(1000, 0.2)
    suspicions[250] = 0.9
    rows, columns = np.nonzero((np.array(curve_picture(suspicions))[..., :3] == CALLED).all(-1))
    assert (columns.mean() / WIDTH, rows.min()) == pytest.approx((0.25, 8), abs=0.02, rel=0.13)


def test_a_picture_needs_the_users_word_that_it_is_a_ct_slice(panel):
    worst = phantom().opacities.astype(bool).sum((1, 2)).argmax()
    grey = as_bytes(in_lung_window(phantom().hu[worst]))[None]
    panel.select("volume", slicer.util.addVolumeFromArray(grey, None, "picture"))
    panel.click("classifyButton")
    assert "tick 'The picture is a CT slice'" in panel.error()
    panel.click("pictureIsCtCheckBox")
    panel.click("classifyButton")
    assert (panel.ui.classesLabel.text[:7], panel.offers("curveBox")) == ("opacity", False)
    panel.select("volume", slicer.util.addVolumeFromArray(grey, None, "another"))
    assert not panel.ui.pictureIsCtCheckBox.checked


def test_a_colour_x_ray_is_classified_unless_the_model_is_for_ct(panel, tmp_path):
    grey = np.clip(phantom().hu.mean(1) / 4 + 255, 0, 255).astype(np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(np.dstack([grey] * 3), isVector=True), tmp_path / "xray.png")
    xray = slicer.util.addVolumeFromArray(np.dstack([grey] * 3)[None], None, "xray", "vtkMRMLVectorVolumeNode")
    panel.select("volume", xray)
    panel.ui.classifierModelPath.currentPath = model = classifier(tmp_path, "xray")
    panel.click("classifyButton")
    expected = CovidScreenLib.classify(tmp_path / "xray.png", model)
    assert_shown(panel, xray, expected.probabilities)
    assert layers_of("Red").GetForegroundVolumeID() == find(xray, Role.CLASSIFIER).GetID()
    assert not panel.offers("suspiciousSliceButton")

    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemAttribute(hierarchy.GetItemByDataNode(xray), "DICOM.Modality", "DX")
    xray.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    classifier(tmp_path, "ct")
    panel.click("classifyButton")
    assert "is X-ray, but the model was trained on CT" in panel.error()

import csv
import io

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib import Refusal, classify
from CovidScreenLib.cli.main import main
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.storage.swap import KEPT
from Testing.classification.phantom_slices import trained
from Testing.dicom_writer import write_dicom_series


@pytest.fixture(scope="module")
def data_and_model(tmp_path_factory):
    return trained(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def model(data_and_model):
    return data_and_model[1]


@pytest.fixture(scope="module")
def ill():
    return make_phantom(45, spacing=(16, 4, 4), seed=30)


def test_a_volume_gives_a_curve_a_score_and_overlays(model, ill):
    result = classify(sitk.DICOMOrient(ill.image, "RAI"), model, overlays=True)
    worst = result.most_suspicious
    assert result.label == "covid"
    assert ill.opacities[worst.index].any()
    assert ill.image.TransformPhysicalPointToIndex(worst.position_lps_mm)[2] == worst.index
    assert all(ill.lungs[score.index].any() for score in result.curve)
    assert 10 < len(result.curve) <= 20
    assert result.suspicion == pytest.approx(np.sort([score.suspicion for score in result.curve])[-2:].mean())
    marked, heat = sitk.GetArrayFromImage(result.opacities) > 0, sitk.GetArrayFromImage(result.attention)
    assert (ill.opacities[marked] > 0).mean() > 0.8
    assert (heat.shape, heat.min(), heat.max()) == (ill.hu.shape, 0, 1)


def test_a_healthy_volume_is_normal_and_gets_no_mask(model):
    result = classify(make_phantom(0, spacing=(16, 4, 4), seed=31).image, model, overlays=True)
    assert result.label == "normal"
    assert not sitk.GetArrayFromImage(result.opacities).any()


def test_one_slice_scores_the_same_in_a_volume_a_dicom_file_and_memory(model, ill, tmp_path):
    files = write_dicom_series(ill.image, tmp_path)
    worst = classify(tmp_path, model).most_suspicious
    plane = ill.image[:, :, worst.index : worst.index + 1]
    in_memory = classify(plane, model, overlays=True)
    assert classify(files[worst.index], model).probabilities == pytest.approx(worst.probabilities)
    assert in_memory.probabilities == pytest.approx(worst.probabilities)
    assert in_memory.attention.GetOrigin() == in_memory.opacities.GetOrigin() == plane.GetOrigin()


def test_a_known_other_modality_is_refused(data_and_model, ill, tmp_path):
    data, model = data_and_model
    (x_ray,) = write_dicom_series(ill.image[:, :, 9:10], tmp_path, Modality="DX")
    for image, modality in ((x_ray, None), (next(data.glob("covid/*")), "xray")):
        with pytest.raises(Refusal, match="is X-ray, but the model was trained on CT"):
            classify(image, model, modality=modality)


def test_overlays_replace_only_our_own(data_and_model, tmp_path):
    data, model = data_and_model
    overlay, ledger = tmp_path / "0-8.png.gradcam.png", tmp_path / ".covidscreen.json"

    def run(*more):
        arguments = [data / "covid/0-8.png", "--model", model, "--overlays", tmp_path, *more]
        return CliRunner().invoke(main, ["classify", *map(str, arguments)], catch_exceptions=False)

    assert run().exit_code == run().exit_code == 0
    ours = overlay.read_bytes()
    overlay.write_bytes(ours + b"annotated")
    outcome = run()
    assert (outcome.exit_code, overlay.name in outcome.stderr) == (2, True)
    assert overlay.read_bytes() == ours + b"annotated"
    assert "is an input" in run(overlay, "--overwrite").stderr
    ledger.unlink()  # As 0.1.0 left it: nothing says whose the file is, so it is kept aside.
    assert (run().exit_code, overlay.read_bytes()) == (0, ours)
    assert [file.read_bytes() for file in (tmp_path / KEPT).rglob(overlay.name)] == [ours + b"annotated"]


def test_the_command_names_a_bad_image_and_goes_on(data_and_model, ill, tmp_path):
    data, model = data_and_model
    (tmp_path / "bad.png").write_text("not a picture")
    sitk.WriteImage(ill.image, tmp_path / "chest.nii")
    images = [data / "covid/0-8.png", tmp_path / "bad.png", data / "normal/0-8.png", tmp_path / "chest.nii"]
    run = CliRunner().invoke(main, ["classify", *map(str, images), "--model", model, "--overlays", tmp_path / "out"])
    header, *rows = csv.reader(io.StringIO(run.stdout))
    assert (run.exit_code, header) == (0, ["file", "class", "covid", "normal"])
    assert [row[1] for row in rows] == ["covid", "normal", "covid"]
    assert "bad.png is damaged" in run.stderr
    written = {file.name for file in (tmp_path / "out").iterdir()}
    assert written >= {"0-8.png.spcnn.png", "0-8.png.2.gradcam.png", "chest.nii.curve.csv", "chest.nii.spcnn.nii.gz"}
    assert "0-8.png.2.spcnn.png" not in written
    assert CliRunner().invoke(main, ["classify", str(images[1]), "--model", model]).exit_code == 2

import json
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from click.testing import CliRunner

from CovidScreenLib import Refusal, classify, evaluate_slices, train_slices
from CovidScreenLib.cli.main import main
from CovidScreenLib.networks.calibration import PlattScaling
from CovidScreenLib.training.data import training_set
from CovidScreenLib.training.data.stacks import Layer
from CovidScreenLib.training.slices import train_on_scans as fitting
from CovidScreenLib.training.slices.evaluate_on_scans import Scored, holds_scans, scorecard_of
from Testing.phantoms import cropped, phantom
from Testing.training.test_no_names import MARKER, leaks

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def data(tmp_path):
    for part in ("ct", "opacities"):
        (tmp_path / MARKER / part).mkdir(parents=True)
    for name, percent in ((f"{MARKER}a", 30), (f"{MARKER}b", 0)):
        chest = cropped(phantom(percent, 0), np.s_[22:24])
        sitk.WriteImage(chest.image, tmp_path / f"{MARKER}/ct/{name}.nii")
        sitk.WriteImage(chest.grid.image(chest.opacities), tmp_path / f"{MARKER}/opacities/{name}.nii")
    return tmp_path / MARKER


def test_each_patient_is_scored_by_the_fold_that_left_them_out(data, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "BATCHES_AN_EPOCH", 2)
    monkeypatch.setattr(fitting, "PATCHES_A_BATCH", 2)
    monkeypatch.setattr(training_set, "PHANTOMS", 0)
    arguments = ["train", "slices", data, "--out", tmp_path / "run", "--folds", 2, "--epochs", 1]
    assert CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    reported = json.loads((tmp_path / "run/evaluation.json").read_text())["sections"]["Slices"]
    assert leaks((tmp_path / "run").rglob("*.safetensors"), [f"{MARKER}a", f"{MARKER}b"]) == []
    again = evaluate_slices(data, tmp_path / "run")
    assert (reported["cases"], reported["brier"]) == (4, pytest.approx(again.figures["Slices"]["brier"]))
    by_user = classify(data / f"ct/{MARKER}a.nii", tmp_path / "run/fold0/model.safetensors")
    assert [score.suspicion for score in by_user.curve] == pytest.approx(again.predictions["Slices"].scores[:2, 1])
    with pytest.raises(Refusal, match="trained on every one"):
        evaluate_slices(data, tmp_path / "run/model.safetensors")


def test_the_settings_for_pictures_are_refused_for_scans(data, tmp_path):
    with pytest.raises(Refusal, match="only settings"):
        train_slices(data, tmp_path / "run", size=64)


def test_a_class_of_pictures_named_ct_is_not_taken_for_scans(tmp_path):
    (tmp_path / "covid/ct").mkdir(parents=True)
    assert not holds_scans(tmp_path)


def test_a_cell_counts_only_where_it_is_lung_and_its_label_is_known():
    targets = torch.zeros(1, len(Layer), 8, 32)
    targets[0, Layer.LUNG, :, :24] = targets[0, Layer.OPACITY_WEIGHT, :, 8:] = 1
    targets[0, Layer.OPACITY, :2, 16:19] = 1
    opaque, weight = fitting.cell_targets(targets)
    assert (opaque.tolist(), weight.tolist()) == ([[[0, 0, 0.5, 0]]], [[[0, 1, 1, 0]]])


def test_a_model_that_knows_only_the_height_is_shown_up():
    heights, uncalibrated = np.arange(20) // 2, SimpleNamespace(probability=PlattScaling().probability)
    chests = [
        Scored(SimpleNamespace(name=top), "one", uncalibrated, -heights, heights < top, 0.0, True) for top in (3, 7)
    ]
    figures = scorecard_of(chests).figures["Slices"]
    assert (figures["auc"], figures["position_auc"], figures["same_height_auc"]) == pytest.approx((0.92, 0.92, 0.5))

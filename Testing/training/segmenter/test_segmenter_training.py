import csv
import io
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

import CovidScreenLib
from CovidScreenLib.cli.main import main
from CovidScreenLib.core.fingerprints import digest
from CovidScreenLib.networks.segmenter.spec import SPECS, Network
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.data.cases import find_cases, has_seen, has_unrelated_slices, subjects_of
from CovidScreenLib.training.data.preparing import prepare_case, prepare_phantom
from CovidScreenLib.training.data.stacks import Layer
from CovidScreenLib.training.data.training_set import TrainingSet, folds_by_patient
from CovidScreenLib.training.engine.loading import OptimiserStep, made
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.segmenter import fitting, train
from CovidScreenLib.training.segmenter.calibration import measured_accuracy
from CovidScreenLib.training.segmenter.fitting import partial_label_loss
from CovidScreenLib.training.segmenter.scoring import Method, Score
from CovidScreenLib.training.simulation.patches.sampling import PatchSampler
from Testing.phantoms import cropped, phantom
from Testing.training.test_no_names import leaks


def test_a_patients_scans_stay_in_one_fold_and_out_of_its_training(data, tmp_path):
    stacks = [prepare_case(case, tmp_path) for case in find_cases(data)]
    assert folds_by_patient(stacks, 2) == [{"ann lee", "c"}, {"b"}]
    sampler = PatchSampler(stacks, {"ann lee", "b"})
    assert {stack.patients[z] for stack, z in sampler.slices} == {"c"}
    assert len(sampler.tiles) == 0 < len(PatchSampler(stacks, set()).tiles)


def test_a_missing_opacity_mask_does_not_teach_that_disease_is_clear_lung(data, tmp_path):
    labelled, lungs_only = (prepare_case(case, tmp_path).slices(1, 2)[1][0] / 255 for case in find_cases(data)[:2])
    diseased = labelled[Layer.OPACITY] > 0.5
    assert diseased.sum() > 500 and not lungs_only[Layer.OPACITY_WEIGHT][diseased].any()


def test_batches_are_the_same_with_a_workers_one_thread_as_with_several(tmp_path):
    def batch(make, threads):
        with threadpool_limits(threads):
            assert torch.get_num_threads() == threads
            return next(
                made([OptimiserStep([np.random.default_rng(0)], [0], 1)], make, join_process_group("cpu"))
            ).batches[0]

    stacks = [prepare_phantom(0, tmp_path)]
    for kind in Network:
        make = fitting.task_of(kind, SPECS[kind], stacks, set(), {}).make
        assert all(map(torch.equal, batch(make, 1), batch(make, 2)))


def test_the_loss_ignores_what_is_not_labelled():
    logits, targets = torch.zeros(1, 3, 8, 8, requires_grad=True), torch.zeros(1, len(Layer), 8, 8)
    targets[:, [Layer.LUNG, Layer.LUNG_WEIGHT]] = 1
    partial_label_loss(logits, targets).backward()
    assert (logits.grad[:, 0] < 0).all() and not logits.grad[:, 1:].any()


def test_unrelated_slices_are_told_from_a_chest():
    lungs = phantom().lungs
    assert not has_unrelated_slices(lungs)
    assert has_unrelated_slices(np.random.default_rng(0).permutation(lungs))


def test_cross_validation_scores_unseen_patients_and_gives_a_usable_model(data, tmp_path, quick):
    model = read_model(CovidScreenLib.train_segmenter(data, tmp_path / "first", epochs=1, folds=2), "segmenter")
    fold = read_model(tmp_path / "first/fold1/model.safetensors", "segmenter")
    assert [has_seen(fold, case) for case in find_cases(data)] == [True, True, False, True]
    assert leaks((tmp_path / "first").rglob("*.safetensors"), ["ann lee", "b", "c"], ["ann lee", data.name]) == []
    assert (tmp_path / "first/history.csv").exists() and (tmp_path / "first/validation.csv").exists()

    scores = CovidScreenLib.evaluate_segmenter(data, tmp_path / "first", methods=["learned"])
    assert [score.seen_in_training for score in scores] == [False] * 4
    by_the_last = CovidScreenLib.evaluate_segmenter(data, model.path, methods=["learned"])
    assert [score.seen_in_training for score in by_the_last] == [True] * 4
    result = CovidScreenLib.analyze(data / "ct/b.nii.gz", model=model.path)
    assert result.models == {"segmenter": model.sha256}
    assert result.detection_limit_percent == max(1, measured_accuracy(scores).detection_limit_percent)
    assert any("validated badly on 2 left-out patients" in warning for warning in result.warnings)


def test_the_final_model_goes_on_from_the_first_folds_network(data, tmp_path, quick, monkeypatch):
    monkeypatch.setattr(Run, "fit", lambda run, network, task, recipe: next(network.parameters()).data.add_(1))
    cases = TrainingSet.of(data, run := Run(tmp_path, join_process_group("cpu"), notify=print))
    first, second, final = (
        fold.model.tensors["opacity.stem.0.0.weight"] for fold in train._train(cases, 2, 1, 0, None, run)
    )
    assert np.array_equal(first, second) and np.allclose(final, first + 1, atol=0.01)


def test_a_patient_is_known_by_any_of_their_images_whatever_the_names(data, tmp_path):
    (tmp_path / "ct").mkdir()
    for old, new in (("b", "renamed"), ("c", "later visit"), ("a1", "b")):
        shutil.copy(data / f"ct/{old}.nii.gz", tmp_path / f"ct/{new}.nii.gz")
    (tmp_path / "cases.csv").write_text("case,patient\nrenamed,one\nlater visit,one\nb,B")
    model = SimpleNamespace(provenance={"trained_on": prepare_case(find_cases(data)[2], tmp_path).images})
    cases = find_cases(tmp_path)
    assert [has_seen(model, case) for case in cases] == [False, True, True]
    assert [has_seen(model, next(subjects_of(case))) for case in cases] == [False, True, True]
    assert has_seen(SimpleNamespace(provenance={"patient_digests": [digest("b")]}), cases[0])


def test_with_enough_whole_chests_the_model_has_an_anatomy_network_of_its_own(tmp_path, quick, monkeypatch):
    monkeypatch.setattr(fitting, "BATCHES_AN_EPOCH", dict.fromkeys(Network, 1))
    monkeypatch.setattr(fitting, "CHESTS_A_BATCH", 1)
    monkeypatch.setattr(train, "FEWEST_CHESTS_FOR_ANATOMY", 2)
    for name, chest in (("a", phantom(30, 0, spacing=(10, 4, 4))), ("b", phantom(0, 60, spacing=(10, 4, 4)))):
        for part, array in (("ct", chest.hu), ("lungs", chest.lungs), ("opacities", chest.opacities)):
            (tmp_path / "data" / part).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(chest.grid.image(array), tmp_path / "data" / part / f"{name}.nrrd")
    model = read_model(CovidScreenLib.train_segmenter(tmp_path / "data", tmp_path / "run", epochs=1), "segmenter")
    assert list(model.settings["networks"]) == ["orientation", "anatomy", "opacity"]
    result = CovidScreenLib.analyze(tmp_path / "data/ct/a.nrrd", model=model.path)
    assert result.effusion_ml is not None and "anatomy" not in result.models


def test_a_users_own_file_in_the_output_folder_is_not_replaced(data, tmp_path, quick):
    (tmp_path / "validation.csv").write_text("mine")
    with pytest.raises(CovidScreenLib.Refusal, match=r"validation\.csv"):
        CovidScreenLib.train_segmenter(data, tmp_path, epochs=1)
    assert (tmp_path / "validation.csv").read_text() == "mine" and not (tmp_path / "cache").exists()


def test_evaluate_prints_each_case_and_method(data):
    outcome = CliRunner().invoke(main, ["evaluate", "segmenter", str(data)], catch_exceptions=False)
    rows = {(row["case"], row["method"]): row for row in csv.DictReader(io.StringIO(outcome.stdout))}
    assert len(rows) == 5 * len(Method)
    truth = cropped(phantom(12, 0), np.s_[22:26])
    row = rows["b", "learned"]
    assert float(row["true_total_percent"]) == pytest.approx(
        100 * (truth.opacities > 0).sum() / (truth.lungs > 0).sum(), abs=0.01
    )
    assert float(row["lung_dice"]) > 0.97 and float(row["opacity_dice"]) > 0.85
    assert float(rows["a1", "paper"]["opacity_kept"]) < float(rows["a1", "learned"]["opacity_kept"])
    assert rows["c", "learned"]["lung_dice"] == ""


def test_the_limit_and_the_range_come_from_the_scores():
    def score(found, true):
        return Score("", "", Method.LEARNED, False, true is None, False, None, None, None, None, found, true)

    accuracy = measured_accuracy([score((0.2, 0.6, 0.4), None), score((16, 4, 10), (14, 5, 10))])
    assert (accuracy.detection_limit_percent, accuracy.error_scale) == (0.9, 0.5)


def test_a_mask_without_its_scan_is_named(tmp_path):
    for path in ("ct/a.nii", "lungs/b.nii"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()
    with pytest.raises(CovidScreenLib.Refusal, match=r"b\.nii has no scan"):
        find_cases(tmp_path)

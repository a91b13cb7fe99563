import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

import CovidScreenLib
from CovidScreenLib.cli.main import main
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.training.data.cases import find_cases, has_seen
from CovidScreenLib.training.segmenter import fitting
from CovidScreenLib.training.segmenter.calibration import measured_accuracy, without_false_precision
from CovidScreenLib.training.segmenter.fine_tuning import fine_tune_segmenter, verdict_of
from CovidScreenLib.training.segmenter.scoring import Method, Score
from CovidScreenLib.training.segmenter.validation import shipped_accuracy
from Testing.phantoms import cropped, phantom
from Testing.released.stored import STORED


def scored(patient="a", opacity_dice=0.8, found=10.0, true=10.0, grade="MiNCP", lung_dice=0.98, healthy=False):
    return Score(
        *("", patient, Method.LEARNED, False, healthy, False, grade, lung_dice, opacity_dice, None),
        involvement=(found,) * 3,
        true_involvement=(true,) * 3,
        diseased=true > 0,
        patient=patient,
    )


def test_it_learns_a_sites_way_of_outlining_and_changes_only_the_opacity_network(tmp_path, quick, monkeypatch):
    monkeypatch.setitem(fitting.BATCHES_AN_EPOCH, "opacity", 12)
    monkeypatch.setattr(fitting, "TUNING_RATE", 6e-3)
    for name, percent in (("a", 30), ("b", 20)):
        chest = cropped(phantom(percent, percent), np.s_[22:26])
        for part, array in (("ct", chest.hu), ("lungs", chest.lungs), ("opacities", np.minimum(chest.lungs, 1))):
            (tmp_path / "data" / part).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(chest.grid.image(array), tmp_path / "data" / part / f"{name}.nrrd")
    tuned = fine_tune_segmenter(tmp_path / "data", tmp_path / "run", epochs=1, licence="Ours")
    before, after = map(float, tuned.verdict.split("Opacity Dice: ")[1].split(" after")[0].split(" before, "))
    assert after > before + 0.05

    shipped, model = (read_model(path, "segmenter") for path in (SHIPPED_SEGMENTER, tuned.model))
    changed = [name for name, array in shipped.tensors.items() if not np.array_equal(array, model.tensors[name])]
    assert changed and all(name.startswith("opacity.") and "running" not in name for name in changed)
    assert all(has_seen(model, case) for case in find_cases(tmp_path / "data"))
    assert set(model.provenance["trained_on"]) > set(shipped.provenance.get("trained_on", ()))
    assert model.provenance["licence"] == "CC BY-NC-SA 4.0; Ours"
    assert model.provenance["started_from"] == shipped.sha256
    accuracy = Accuracy.of(model.settings["accuracy"])
    assert accuracy.error_scale > shipped_accuracy().error_scale and not accuracy.smallest_lesions
    result = CovidScreenLib.analyze(tmp_path / "data/ct/a.nrrd", model=tuned.model)
    assert accuracy.caution in result.warnings


def test_the_command_fine_tunes_a_model_of_format_1_and_never_replaces_it(data, tmp_path, quick):
    base = shutil.copyfile(STORED / "models/segmenter.safetensors", tmp_path / "model.safetensors")
    command = ["train", "segmenter", str(data), "--start-from", str(base), "--epochs", "1", "--folds", "2", "--out"]
    refused = CliRunner().invoke(main, [*command, str(tmp_path), "--overwrite"])
    assert refused.exit_code == 2 and "model.safetensors" in refused.stderr
    outcome = CliRunner().invoke(main, [*command, str(tmp_path / "run")], catch_exceptions=False)
    assert outcome.stdout.strip() == str(tmp_path / "run/model.safetensors")
    assert "Opacity Dice: " in outcome.stderr and "Fine-tuning " in outcome.stderr
    assert read_model(outcome.stdout.strip(), "segmenter").settings["networks"]["opacity"]["inputs"] == ["hu"]
    assert read_model(base, "segmenter").provenance["patient_digests"]
    assert not {"patient_digests", "collections"} & read_model(outcome.stdout.strip(), "segmenter").provenance.keys()


@pytest.mark.parametrize(
    ("after", "helped", "said"),
    [
        (scored(opacity_dice=0.85), True, "Opacity Dice: 0.800 before, 0.850 after."),
        (scored(opacity_dice=0.815), False, "did not help: no figure gained noticeably"),
        (scored(opacity_dice=0.85, lung_dice=0.96), False, "did not help: Lung Dice got worse"),
        (scored(opacity_dice=0.85, found=12), False, "Involvement error in points got worse"),
        (scored(opacity_dice=0.85, grade="NOR"), False, "1 case with disease became NOR"),
    ],
)
def test_it_helped_only_if_something_gained_and_nothing_lost(after, helped, said):
    verdict = verdict_of([scored()], [after])
    assert verdict.helped is helped and said in " ".join(verdict.sentences)


def test_accepted_masks_are_not_held_against_the_new_model():
    accepted = scored("b", opacity_dice=1, lung_dice=1), scored("b", opacity_dice=0.9, lung_dice=0.99)
    assert verdict_of([scored(), accepted[0]], [scored(opacity_dice=0.85), accepted[1]]).helped
    assert "no case was corrected" in verdict_of([accepted[0]], [accepted[1]]).sentences[-1]


def test_deleting_a_false_opacity_can_be_learnt():
    before, after = (
        scored(opacity_dice=None, found=0.1, true=0, grade=grade, lung_dice=1) for grade in ("MiNCP", "NOR")
    )
    assert verdict_of([before], [after]).helped


@pytest.mark.parametrize(("patients", "scale", "limit"), [(1, 1.5, 1), (13, 1.5, 0.5), (14, 0.1, 0.5)])
def test_few_patients_give_no_narrower_range_or_limit_than_the_shipped(patients, scale, limit):
    scores = [scored(f"ill {n}", found=25, true=25.5) for n in range(patients)]
    clear = replace(scored(opacity_dice=None, found=0, true=0, healthy=True), true_involvement=None)
    scores += [replace(clear, patient=f"well {n}") for n in range(patients)]
    accuracy = without_false_precision(measured_accuracy(scores), scores, Accuracy(error_scale=1.5))
    assert (accuracy.error_scale, accuracy.detection_limit_percent) == (scale, limit)


@pytest.mark.parametrize(
    ("scores", "said"),
    [
        ([scored(str(n), opacity_dice=0.3) for n in range(9)], "badly on 9 left-out patients, with a Dice of 0.30"),
        ([scored(str(n), lung_dice=0.8) for n in range(9)], "0.80 for lungs"),
        ([scored()], "only on 1 left-out patient."),
        ([scored(opacity_dice=None, true=0)], "not validated on any patient with opacities"),
    ],
)
def test_a_model_that_validated_badly_or_hardly_says_so(scores, said):
    assert said in without_false_precision(Accuracy(), scores, Accuracy()).caution


def test_a_model_that_validated_well_says_nothing():
    assert without_false_precision(Accuracy(), [scored(str(n)) for n in range(4)], Accuracy()).caution is None
    assert shipped_accuracy().caution is None


def test_a_batch_gives_only_its_accepted_and_corrected_cases_with_the_corrected_masks(tmp_path):
    (tmp_path / "scans").mkdir()
    for name, percent in (("accepted", 30), ("corrected", 12), ("rejected", 20), ("waiting", 0)):
        sitk.WriteImage(cropped(phantom(percent, 0), np.s_[22:26]).image, tmp_path / f"scans/{name}.nii.gz")
    CovidScreenLib.run_batch(tmp_path / "scans", tmp_path / "out", report=False)
    with pytest.raises(CovidScreenLib.Refusal, match="Review the batch first"):
        find_cases(tmp_path / "out")
    review = CovidScreenLib.open_review(tmp_path / "out")
    review.accept("accepted"), review.reject("rejected")
    review.correct("corrected", opacities=sitk.ReadImage(tmp_path / "out/corrected/opacities.nii.gz") * 0)
    masks = {case.name: case.read()[2] for case in find_cases(tmp_path / "out")}
    assert {name: bool(mask.any()) for name, mask in masks.items()} == {"accepted": True, "corrected": False}

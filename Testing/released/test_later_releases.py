"""What commit 712be70 and release 0.2.0 stored opens whole."""

import json

import numpy as np
import pytest

import CovidScreenLib
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.storage.results import findings_as_json
from Testing.phantoms import dice
from Testing.released.stored import CHEST, STORED_2, STORED_3, copy_of, json_of, lost, write_cohort

RESULTS = [f"results/{name}" for name in ("learned", "dicom", "corrected", "own_segmenter")]
CASES = {"accepted": "accepted", "corrected": "corrected", "lobes": "corrected", "rejected": "rejected"}
FORMATS = {STORED_2: 2, STORED_3: 3}


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def release(request):
    return request.param


def true_masks(release):
    return {mask: release / f"results/corrected/{mask}.nii.gz" for mask in ("lungs", "opacities")}


def answers(release):
    return json_of("models/answers.json", release)


def as_json(findings):
    return json.loads(json.dumps(findings_as_json(findings)))


@pytest.mark.parametrize("name", [*RESULTS, "batch/half"])
def test_a_result_opens_whole_with_its_masks(release, name):
    stored, visit = json_of(f"{name}/result.json", release), read_visit(release / name)
    assert stored["format"] == FORMATS[release]
    assert lost(stored, as_json(visit.findings)) == []
    opaque_percent = 100 * np.count_nonzero(visit.opacities) / np.count_nonzero(visit.lungs)
    assert opaque_percent == pytest.approx(stored["involvement_percent"]["total"], abs=0.01)


def test_two_results_compare_as_they_did(release, tmp_path):
    CovidScreenLib.compare(release / "results/learned", release / "results/dicom", tmp_path)
    then = json_of("comparison/comparison.json", release)
    now = json.loads((tmp_path / "comparison.json").read_bytes())
    assert now["opacity_ml"] == pytest.approx(then["opacity_ml"], rel=0.05)
    assert then.keys() <= now.keys()
    for key in ("earlier", "later", "trend"):
        assert lost(then[key], now[key]) == []


def test_a_reviewed_batch_keeps_its_marks_notes_and_corrections_and_its_agreement_opens(release, tmp_path):
    batch, agreement = (copy_of(name, tmp_path / name, release) for name in ("batch", "agreement"))
    review = CovidScreenLib.open_review(batch, write_cohort(tmp_path / "cohort"))
    assert {name: review.case(name).state for name in CASES} == CASES
    assert [review.case(name).note for name in ("accepted", "rejected")] == ["Fine; café =1+1", "Motion"]
    for name, mask in (("corrected", "opacities"), ("lobes", "lobes")):
        stored, result = json_of(f"batch/{name}/result.json", release), review.load(name)
        assert (result.corrected, lost(stored, as_json(result))) == ([mask], [])
        assert np.array_equal(result.opacities, read_visit(release / "batch" / name).opacities)
    assert [case.name for case in CovidScreenLib.open_review(agreement).cases()] == ["rejected"]


def test_a_users_segmenter_gives_the_result_that_it_gave(release):
    then = read_visit(release / "results/own_segmenter")
    now = CovidScreenLib.analyze(CHEST, model=release / "models/segmenter.safetensors")
    assert (now.grade, now.models["segmenter"]) == (then.findings.grade, then.findings.models["segmenter"])
    # Processors with bfloat16 round otherwise than those without.
    assert now.involvement_percent == pytest.approx(then.findings.involvement_percent, abs=0.5)
    assert dice(now.opacities > 0, then.opacities > 0) > 0.97


def test_a_users_grader_gives_the_probabilities_that_it_gave(release):
    result = CovidScreenLib.analyze(CHEST, model=release / "models/grader.safetensors", **true_masks(release))
    assert result.network_probabilities == pytest.approx(answers(release)["grader"], abs=0.005)


def test_a_users_slice_classifier_gives_the_probabilities_that_it_gave(release):
    result = CovidScreenLib.classify(CHEST, release / "models/slices.safetensors")
    assert result.probabilities == pytest.approx(answers(release)["slices"], abs=0.005)


def test_a_users_lobe_model_gives_the_lobes_that_it_gave(release):
    model = read_model(release / "models/lobes.safetensors", "lobes")
    result = CovidScreenLib.analyze(CHEST, model=model.path, **true_masks(release))
    assert result.models["lobes"] == model.sha256
    assert np.bincount(result.lobe_labels.ravel())[1:] == pytest.approx(answers(release)["voxels_by_lobe"], rel=0.01)


def test_a_readers_words_and_a_nodule_open_with_their_result():
    result = CovidScreenLib.open_result(STORED_3 / "results/signed", CHEST)
    assert lost(json_of("results/signed/result.json", STORED_3), result.to_dict()) == []
    assert (result.grade, result.assessment["comment"], len(result.nodules)) == ("SeNCP", "Café =1+1", 1)
    assert (result.masks["other_findings"] == 3).any()


def test_a_history_keeps_every_step_and_can_be_undone(tmp_path):
    batch = copy_of("batch", tmp_path / "batch", STORED_3)
    review = CovidScreenLib.open_review(batch, write_cohort(tmp_path / "cohort"))
    assert [step.reader for step in review.history("rejected")] == ["Reader A"] * 3
    automatic = review.case("corrected").automatic.involvement_percent
    assert review.case("corrected").findings.involvement_percent != automatic
    review.undo("corrected")
    assert (review.case("corrected").state, review.load("corrected").involvement_percent) == ("accepted", automatic)

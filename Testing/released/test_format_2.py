"""What commit 712be70 stored opens whole."""

import json

import numpy as np
import pytest

import CovidScreenLib
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.storage.results import findings_as_json
from Testing.phantoms import dice
from Testing.released.stored import CHEST, STORED_2, copy_of, json_of, lost, write_cohort

RESULTS = [f"results/{name}" for name in ("learned", "dicom", "corrected", "own_segmenter")]
CASES = {"accepted": "accepted", "corrected": "corrected", "lobes": "corrected", "rejected": "rejected"}
TRUE_MASKS = {mask: STORED_2 / f"results/corrected/{mask}.nii.gz" for mask in ("lungs", "opacities")}
ANSWERS = json_of("models/answers.json", STORED_2)


def as_json(findings):
    return json.loads(json.dumps(findings_as_json(findings)))


@pytest.mark.parametrize("name", [*RESULTS, "batch/half"])
def test_a_result_opens_whole_with_its_masks(name):
    stored, visit = json_of(f"{name}/result.json", STORED_2), read_visit(STORED_2 / name)
    assert stored["format"] == 2
    assert lost(stored, as_json(visit.findings)) == []
    opaque_percent = 100 * np.count_nonzero(visit.opacities) / np.count_nonzero(visit.lungs)
    assert opaque_percent == pytest.approx(stored["involvement_percent"]["total"], abs=0.01)


def test_two_results_compare_as_they_did(tmp_path):
    CovidScreenLib.compare(STORED_2 / "results/learned", STORED_2 / "results/dicom", tmp_path)
    then = json_of("comparison/comparison.json", STORED_2)
    now = json.loads((tmp_path / "comparison.json").read_bytes())
    assert now["opacity_ml"] == pytest.approx(then["opacity_ml"], rel=0.05)
    assert then.keys() <= now.keys()
    for key in ("earlier", "later", "trend"):
        assert lost(then[key], now[key]) == []


def test_a_reviewed_batch_keeps_its_marks_notes_and_corrections_and_its_agreement_opens(tmp_path):
    batch, agreement = (copy_of(name, tmp_path / name, STORED_2) for name in ("batch", "agreement"))
    review = CovidScreenLib.open_review(batch, write_cohort(tmp_path / "cohort"))
    assert {name: review.case(name).state for name in CASES} == CASES
    assert [review.case(name).note for name in ("accepted", "rejected")] == ["Fine; café =1+1", "Motion"]
    for name, mask in (("corrected", "opacities"), ("lobes", "lobes")):
        stored, result = json_of(f"batch/{name}/result.json", STORED_2), review.load(name)
        assert (result.corrected, lost(stored, as_json(result))) == ([mask], [])
        assert np.array_equal(result.opacities, read_visit(STORED_2 / "batch" / name).opacities)
    assert [case.name for case in CovidScreenLib.open_review(agreement).cases()] == ["rejected"]


def test_a_users_segmenter_gives_the_result_that_it_gave():
    then = read_visit(STORED_2 / "results/own_segmenter")
    now = CovidScreenLib.analyze(CHEST, model=STORED_2 / "models/segmenter.safetensors")
    assert (now.grade, now.models["segmenter"]) == (then.findings.grade, then.findings.models["segmenter"])
    # Processors with bfloat16 round otherwise than those without.
    assert now.involvement_percent == pytest.approx(then.findings.involvement_percent, abs=0.5)
    assert dice(now.opacities > 0, then.opacities > 0) > 0.97


def test_a_users_grader_gives_the_probabilities_that_it_gave():
    result = CovidScreenLib.analyze(CHEST, model=STORED_2 / "models/grader.safetensors", **TRUE_MASKS)
    assert result.network_probabilities == pytest.approx(ANSWERS["grader"], abs=0.005)


def test_a_users_slice_classifier_gives_the_probabilities_that_it_gave():
    result = CovidScreenLib.classify(CHEST, STORED_2 / "models/slices.safetensors")
    assert result.probabilities == pytest.approx(ANSWERS["slices"], abs=0.005)


def test_a_users_lobe_model_gives_the_lobes_that_it_gave():
    model = read_model(STORED_2 / "models/lobes.safetensors", "lobes")
    result = CovidScreenLib.analyze(CHEST, model=model.path, **TRUE_MASKS)
    assert result.models["lobes"] == model.sha256
    assert np.bincount(result.lobe_labels.ravel())[1:] == pytest.approx(ANSWERS["voxels_by_lobe"], rel=0.01)

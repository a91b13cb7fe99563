import json
import re

import numpy as np
import pytest
import SimpleITK as sitk

import CovidScreenLib
from CovidScreenLib.cohort.table.rows import analysed_row
from CovidScreenLib.export.wording import findings_paragraph, methods_sentence
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.storage.records import read_records
from CovidScreenLib.storage.results import MASKS, Outputs, findings_as_json, promised_files, read_findings
from Testing.phantoms import dice
from Testing.released.stored import CHEST, STORED, json_of, lost

RESULTS = ["results/learned", "results/lobes", "results/corrected", "results/own_segmenter", "batch/001", "batch/half"]
ERROR = r"(?<=error of )[\d.]+"
TRUE_MASKS = {mask: STORED / f"results/corrected/{mask}.nii.gz" for mask in ("lungs", "opacities")}


def as_json(findings):
    return json.loads(json.dumps(findings_as_json(findings)))


def test_a_loss_is_told_from_an_addition():
    stored = {"a": [{"b": 1, "c": None}], "d": 2}
    assert lost(stored, {"a": [{"b": 1, "c": None, "new": 0}], "d": 2, "e": 3}) == []
    assert lost(stored, {"a": [{"b": 2}], "d": [2]}) == ["/a/0/b", "/a/0/c", "/d"]


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole_with_its_masks_and_can_be_put_in_words_and_in_a_table(name):
    stored, findings = json_of(f"{name}/result.json"), read_visit(STORED / name).findings
    assert stored["format"] == 1
    assert lost(stored, as_json(findings)) == []
    assert f"{stored['involvement_percent']['right']:.1f}%" in findings_paragraph(findings)
    assert "0.1.0" in methods_sentence(findings)
    assert analysed_row(name, name, findings, [])["left_percent"] == stored["involvement_percent"]["left"]


def test_a_migrated_result_has_every_key_of_a_new_one():
    old, new = as_json(read_findings(STORED / "results/learned")), as_json(CovidScreenLib.analyze(CHEST))
    assert (old["format"], old.keys(), old["source"].keys()) == (new["format"], new.keys(), new["source"].keys())
    for rows in ("regions", "lesions"):
        assert old[rows][0].keys() == new[rows][0].keys()


def test_migrated_lobes_have_every_key_of_new_ones_and_no_file():
    old = read_findings(STORED / "results/lobes")
    new = CovidScreenLib.analyze(CHEST, **TRUE_MASKS).lobes
    assert (old.lobes.keys(), old.lobes["by_lobe"][0].keys()) == (new.keys(), new["by_lobe"][0].keys())
    assert promised_files(old, Outputs(report=False)) == list(MASKS)
    assert analysed_row("a", "a", old, [])["severity_score"] == old.lobes["severity_score"] > 0


def test_a_result_still_has_the_accuracy_of_the_segmenter_that_drew_it():
    model = read_model(STORED / "models/segmenter.safetensors", "segmenter")
    assert Accuracy.of(read_findings(STORED / "results/own_segmenter").accuracy) == Accuracy.of(
        model.settings["accuracy"]
    )


def test_two_results_compare_as_they_did(tmp_path):
    CovidScreenLib.compare(STORED / "results/learned", STORED / "results/lobes", tmp_path)
    then, now = json_of("comparison/comparison.json"), json.loads((tmp_path / "comparison.json").read_bytes())
    assert now["opacity_ml"] == pytest.approx(then["opacity_ml"], rel=0.05)
    assert then.keys() <= now.keys()
    for key in ("earlier", "later", "trend"):
        assert lost(then[key], now[key]) == []
    # The error depends on the registration, which is worked out anew.
    (words, errors), (new_words, new_errors) = (
        (re.sub(ERROR, "", own["summary"]), [float(number) for number in re.findall(ERROR, own["summary"])])
        for own in (then, now)
    )
    assert words in new_words and new_errors == pytest.approx(errors, rel=0.05)


def test_a_batch_remembers_its_cases():
    records = read_records(STORED / "batch")
    inputs = {"001": "001.nii.gz", "broken": "broken.nii", "half": "site/half.nii.gz"}
    assert {name: record.input for name, record in records.items()} == inputs
    assert "cut off or damaged" in records["broken"].refusal


def test_a_users_segmenter_gives_the_result_that_it_gave():
    then = read_visit(STORED / "results/own_segmenter")
    now = CovidScreenLib.analyze(CHEST, model=STORED / "models/segmenter.safetensors")
    assert (now.grade, now.models["segmenter"]) == ("MoNCP", then.findings.models["segmenter"])
    # Processors with bfloat16 round otherwise than those without.
    assert now.involvement_percent == pytest.approx(then.findings.involvement_percent, abs=0.5)
    assert now.lung_volume_ml == pytest.approx(then.findings.lung_volume_ml, rel=0.01)
    assert dice(now.opacities > 0, then.opacities > 0) > 0.97


def test_a_users_grader_gives_the_probabilities_that_it_gave():
    result = CovidScreenLib.analyze(CHEST, model=STORED / "models/grader.safetensors", **TRUE_MASKS)
    assert result.network_probabilities == pytest.approx(json_of("models/probabilities.json")["grader"], abs=0.005)
    assert np.array_equal(result.lungs, sitk.GetArrayFromImage(sitk.ReadImage(TRUE_MASKS["lungs"])))


def test_a_users_slice_classifier_gives_the_probabilities_that_it_gave():
    result = CovidScreenLib.classify(CHEST, STORED / "models/slices.safetensors")
    assert result.probabilities == pytest.approx(json_of("models/probabilities.json")["slices"], abs=0.005)

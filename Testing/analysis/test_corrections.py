"""What becomes of a result that a reader corrects, relabels or assesses."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import Refusal, api
from CovidScreenLib.analysis.assessment import assessed
from CovidScreenLib.analysis.corrections import Correction
from CovidScreenLib.analysis.findings import algorithm_type
from CovidScreenLib.analysis.wording import corrections_in_words
from CovidScreenLib.core.masks import LOBE_SEGMENTS, SEGMENTS
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Lobe, OtherFinding, Side
from CovidScreenLib.segmentation.lobes import finding
from CovidScreenLib.storage.results import findings_as_json, findings_from_json
from Testing.phantoms import UNSUPERVISED, ball, phantom, with_true_masks

CHEST = phantom(40, 3, spacing=(10, 4, 4))
VOXEL_ML = 0.16


@pytest.fixture(scope="module")
def drawn():
    return api.analyze(CHEST.image, **UNSUPERVISED)


@pytest.fixture(scope="module")
def given():
    return with_true_masks(CHEST)


@pytest.fixture(scope="module")
def cleared(drawn):
    return drawn.correct(opacities=0 * drawn.opacities)


def stored_and_opened(findings):
    return findings_from_json(json.loads(json.dumps(findings_as_json(findings))))


def test_the_corrected_mask_is_named_and_the_methods_remain(drawn, cleared):
    assert (drawn.edited, drawn.corrected, corrections_in_words(drawn)) == (False, [], None)
    assert (cleared.edited, cleared.corrected, cleared.methods) == (True, ["opacities"], UNSUPERVISED)
    assert corrections_in_words(cleared) == "The opacities were corrected by hand."
    types = [algorithm_type(segment, cleared) for segment in (*SEGMENTS, LOBE_SEGMENTS[0])]
    assert types == ["AUTOMATIC", "AUTOMATIC", "SEMIAUTOMATIC", "SEMIAUTOMATIC", "AUTOMATIC"]
    assert (cleared.severity_score or 0) == 0 < drawn.severity_score
    assert cleared.detection_limit_percent == drawn.detection_limit_percent > 0
    assert cleared.correct(lobes=cleared.lobe_labels).corrected == ["opacities", "lobes"]


def test_corrected_lobes_are_measured_without_grading_again_and_can_be_given_up(drawn):
    swapped = np.arange(6)
    swapped[[Lobe.RIGHT_MIDDLE, Lobe.RIGHT_LOWER]] = Lobe.RIGHT_LOWER, Lobe.RIGHT_MIDDLE
    now = drawn.correct(lobes=swapped[drawn.lobe_labels])
    assert (now.grade, now.edited, now.corrected, now.models) == (drawn.grade, True, ["lobes"], drawn.models)
    assert (now.lobes["method"], now.lobes["fissures"]) == ("learned", None)
    assert now.lobes["by_lobe"][1]["density"] == drawn.lobes["by_lobe"][2]["density"]
    other = {"right middle": "right lower", "right lower": "right middle"}
    assert [own["lobe"] for own in now.lesions] == [other.get(own["lobe"], own["lobe"]) for own in drawn.lesions]

    again = replace(now, masks=replace(now.masks, lobes=None)).apply(Correction())
    assert (again.edited, again.corrected, again.lobes, again.lesions) == (False, [], drawn.lobes, drawn.lesions)


def test_a_lung_that_seems_to_have_lost_a_lobe_names_none_and_the_other_can_be_corrected(drawn, monkeypatch):
    monkeypatch.setattr(finding, "lost_lobes", lambda *_: {Side.RIGHT: Notice("lost", "It has lost one.")})
    lost = replace(drawn, lobes=None).apply(Correction())
    assert (lost.severity_score, lost.lobes["not_scored_because"]) == (None, "It has lost one.")
    assert (lost.lobes["lobe_loss_suspected"], list(lost.lobes["fissures"])) == (["right"], ["left oblique"])
    assert np.array_equal(lost.lobe_labels > 0, drawn.lungs == Side.LEFT)
    assert {lesion["lobe"] for lesion in lost.lesions if lesion["lung"] == "right"} == {None}
    for result in (lost, lost.correct(lobes=lost.lobe_labels)):
        assert [row["lobe"] for row in result.lobes["by_lobe"]] == ["left upper", "left lower"]


def test_a_declared_missing_lobe_is_never_scored_and_can_be_taken_back(given):
    after = given.correct(missing_lobes=["LUL"])
    assert (after.missing_lobes, after.grade, after.severity_score) == (["left upper"], given.grade, None)
    assert "left upper lobe is missing" in after.lobes["not_scored_because"] and after.has_readers_work
    assert np.array_equal(after.lobe_labels == Lobe.LEFT_LOWER, given.lungs == Side.LEFT)
    assert after.correct(lobes=given.lobe_labels).severity_score is None
    assert after.correct(missing_lobes=[]).lobes == given.lobes


def test_the_first_release_did_not_record_which_and_no_later_correction_pretends_to(given):
    old = replace(given, edited=True)
    assert corrections_in_words(old) == "The masks were corrected by hand."
    now = old.correct(lobes=given.lobe_labels)
    assert (now.edited, now.corrected) == (True, [])


def test_with_another_3d_cnn_the_grade_stands_and_the_probabilities_agree_with_it(given):
    warnings = [Notice("kept", "Kept."), Notice("grader_disagrees", "Outdated.")]
    earlier = replace(given, warnings=warnings, models=given.models | {"grader": "another"})
    now = earlier.apply(Correction())
    assert (now.grade, now.network_probabilities) == (given.grade, pytest.approx(given.network_probabilities))
    assert max(now.probabilities, key=now.probabilities.get) == now.grade
    assert now.warnings[0] == "Kept." and "Outdated." not in now.warnings


def test_a_lobe_with_only_small_indeterminate_opacities_scores_nothing(given):
    lesions = [lesion | {"confident": lesion["lung"] == "right", "confidence": 0.5} for lesion in given.lesions[:20]]
    lobes = np.array([0, Lobe.RIGHT_UPPER, Lobe.LEFT_UPPER])[given.lungs]

    def scores(result):
        return sorted(row["score"] for row in result.correct(lobes=lobes).lobes["by_lobe"])

    assert (scores(given), scores(replace(given, lesions=lesions))) == ([1, 3], [0, 3])


def test_painted_findings_take_from_lung_and_opacity_and_are_measured_and_saved(given, tmp_path):
    rows, other = np.indices(CHEST.hu.shape)[1], np.zeros_like(given.lungs)
    left = given.lungs == Side.LEFT
    fluid, air = (left & (way * rows > np.quantile(way * rows[left], 0.93)) for way in (1, -1))
    lump = ball(CHEST, (20, 30, -80), 17)
    other[fluid], other[air], other[lump] = OtherFinding.EFFUSION, OtherFinding.PLEURAL_AIR, OtherFinding.NODULE
    now = given.correct(other_findings=other)
    assert given.nodules is None and given.pneumothorax_ml == given.effusion_ml == {"right": 0, "left": 0}
    assert now.effusion_ml == {"right": 0, "left": round(fluid.sum() * VOXEL_ML)}
    assert now.pneumothorax_ml == {"right": 0, "left": round(air.sum() * VOXEL_ML)}
    assert np.array_equal(now.lungs, given.lungs * ~(fluid | air))
    assert np.array_equal(now.opacities, given.opacities * (other == 0))
    (mass,) = now.nodules
    assert (mass["kind"], mass["lung"], mass["volume_ml"]) == ("mass", "right", pytest.approx(lump.sum() * VOXEL_ML))
    assert mass["diameter_mm"] == pytest.approx(34, abs=3) and mass["lobe"].startswith("right")
    assert {"effusion", "pneumothorax"} <= {notice["code"] for notice in now.notices}

    now.save(tmp_path, report=False)
    assert np.array_equal(api.open_result(tmp_path, now.scan).other_findings, other)
    saved = sitk.ReadImage(tmp_path / "segmentation.seg.nrrd")
    assert [saved.GetMetaData(f"Segment6_{key}") for key in ("Name", "Layer")] == ["Nodule or mass", "1"]
    assert np.array_equal(sitk.GetArrayFromImage(saved)[..., 1] == int(saved.GetMetaData("Segment6_LabelValue")), lump)

    back = now.correct(lungs=given.lungs)
    assert (back.effusion_ml["left"], back.pneumothorax_ml["left"], len(back.nodules)) == (0, 0, 1)


def test_an_opacity_below_the_methods_limit_counts_once_the_reader_calls_it_pneumonia():
    small = api.analyze(phantom(0, 0, spacing=CHEST.spacing).image, **UNSUPERVISED).correct(
        opacities=ball(CHEST, (20, 30, -80), 12)
    )
    assert (small.grade, small.lesions[0]["confident"]) == ("NOR", False)
    confirmed = small.relabel(small.lesions[0]["position_lps_mm"], "pneumonia")
    assert confirmed.grade == confirmed.correct(lungs=small.lungs).grade == "MiNCP"


def test_the_readers_grade_leads_survives_a_correction_and_can_be_taken_back(given):
    read = given.assess("Dr Lee", grade="normal", reason="Atelectasis", co_rads="2", rsna="Negative")
    assert (read.grade, read.measured_grade, read.severity_score, read.probabilities) == ("NOR", "MoNCP", 0, None)
    opened = stored_and_opened(read)
    assert [opened.assessment[key] for key in ("reader", "co_rads", "rsna")] == ["Dr Lee", 2, "negative"]
    assert findings_as_json(assessed(opened, None)) == findings_as_json(stored_and_opened(given))
    later = read.correct(opacities=given.opacities * (given.lungs == Side.LEFT))
    assert (later.grade, later.measured_grade, later.assessment) == ("NOR", "MiNCP", read.assessment)
    withheld = replace(given, grade=None, not_graded_because="Too little.").assess("Lee", grade="SeNCP", reason="Clear")
    assert (withheld.grade, withheld.not_graded_because, withheld.measured_grade) == ("SeNCP", None, None)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda own: own.correct(), "no_correction"),
        (lambda own: own.correct(liver=own.lungs), "unknown_choice"),
        (lambda own: own.correct(lungs=0 * own.lungs), "empty_lungs"),
        (lambda own: own.correct(opacities=own.opacities.T), "mask_shape"),
        (lambda own: own.correct(opacities=own.scan.hu), "mask_labels"),
        (lambda own: own.correct(opacities=own.opacities / 3), "mask_labels"),
        (lambda own: own.correct(missing_lobes=["left middle"]), "unknown_choice"),
        (lambda own: own.correct(missing_lobes=["left upper", "left lower"]), "all_lobes_missing"),
        (lambda own: own.relabel((1e4, 0, 0), "nodule"), "nothing_marked"),
        (lambda own: own.assess("Lee", grade="NOR"), "no_reason"),
        (lambda own: own.assess("Lee", co_rads=7), "unknown_choice"),
        (lambda own: own.assess(" "), "no_reader"),
    ],
)
def test_what_cannot_be_meant_is_refused(given, change, code):
    with pytest.raises(Refusal) as refusal:
        change(given)
    assert refusal.value.code == code

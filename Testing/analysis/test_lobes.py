import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import analyze
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.lobes import Scoring, given_lobes, lobe_score, measure_lobes
from CovidScreenLib.core.vocabulary import Grade, Lobe
from CovidScreenLib.segmentation.accuracy import Accuracy
from Testing.scans.chest import PHANTOM, image_of, lobes_of, numbered, on_phantom_grid

LUNGS, SPACING = PHANTOM.lungs, PHANTOM.spacing
LOBES = lobes_of(LUNGS)
PERCENTS = (0, 3, 20, 60, 90)


def diseased(percents):
    opacities = np.zeros_like(LUNGS)
    for lobe, percent in zip(Lobe, percents, strict=True):
        voxels = np.flatnonzero(lobe == LOBES)
        opacities.flat[voxels[: round(len(voxels) * percent / 100)]] = 2 if lobe is Lobe.LEFT_LOWER else 1
    return opacities


OPACITIES = diseased(PERCENTS)
AS_GIVEN = Scoring(Grade.MODERATE, Accuracy())


def measured(lobes, lungs, opacities, scoring=AS_GIVEN, **doubts):
    division = replace(given_lobes(lobes, lungs, opacities, SPACING), **doubts)
    return measure_lobes(division, Histogram.of(PHANTOM.hu, lungs, opacities, division.labels, SPACING), scoring)


@pytest.mark.parametrize(
    ("percent", "score"),
    [(0, 0), (0.1, 1), (4.99, 1), (5, 2), (25, 2), (25.1, 3), (49.9, 3), (50, 4), (75, 4), (75.1, 5)],
)
def test_the_bands_of_the_score(percent, score):
    assert lobe_score(percent) == score


def test_involvement_by_lobe_and_the_score():
    found = measured(LOBES, LUNGS, OPACITIES)
    rows = found["by_lobe"]
    assert [row["lobe"] for row in rows] == ["right upper", "right middle", "right lower", "left upper", "left lower"]
    assert [row["involvement_percent"] for row in rows] == pytest.approx(PERCENTS, abs=0.05)
    assert [row["consolidation_percent"] for row in rows] == pytest.approx([0, 0, 0, 0, 90], abs=0.05)
    assert sum(row["volume_ml"] for row in rows) == pytest.approx(np.count_nonzero(LUNGS) * np.prod(SPACING) / 1000)
    assert (found["severity_score"], found["not_scored_because"]) == (0 + 1 + 2 + 4 + 5, None)


def test_false_positives_below_the_detection_limit_score_nothing():
    assert measured(LOBES, LUNGS, diseased([0.5] * 5), Scoring(Grade.MILD, Accuracy(1.5)))["severity_score"] == 0


def test_disease_that_the_lobe_model_left_out_is_counted():
    opacities = diseased((0, 0, 0, 0, 60))
    rows = measured(LOBES * (opacities == 0), LUNGS, opacities)["by_lobe"]
    assert [row["involvement_percent"] for row in rows] == pytest.approx((0, 0, 0, 0, 60), abs=0.05)


def test_a_missing_lobe_gives_the_others_but_no_score():
    lobes = LOBES * (LOBES != Lobe.RIGHT_MIDDLE)
    found = measured(lobes, LUNGS * (lobes > 0), OPACITIES)
    assert [row["score"] for row in found["by_lobe"]] == [0, 2, 4, 5]
    assert found["severity_score"] is None
    assert "no right middle lobe" in found["not_scored_because"]


def test_a_lung_without_any_lobes_leaves_those_of_the_other():
    found = measured(LOBES * (LUNGS == 2), LUNGS, OPACITIES)
    assert ([row["score"] for row in found["by_lobe"]], found["severity_score"]) == ([4, 5], None)


MISFITS = {
    "in the other lung": LOBES[:, :, ::-1],
    "lies below": np.array([0, 2, 1, 5, 4, 3], np.uint8)[LOBES],
    "outside the lungs": np.roll(LOBES, LOBES.shape[1] // 2, axis=1),
    "cover only": LOBES * (np.arange(LOBES.shape[1]) % 2).astype(np.uint8)[:, None],
    "no right lower lobe": LOBES * (LOBES != Lobe.RIGHT_LOWER),
    "or left lower lobe": 0 * LOBES,
}


@pytest.mark.parametrize("reason", MISFITS)
def test_lobes_that_do_not_fit_give_no_figures(reason):
    found = measured(MISFITS[reason], LUNGS, OPACITIES)
    assert (found["by_lobe"], found["severity_score"]) == ([], None)
    assert reason in found["not_scored_because"]


def test_from_a_file_to_the_result_folder(tmp_path):
    sitk.WriteImage(sitk.DICOMOrient(image_of(numbered(LOBES, 10)), "RAS"), tmp_path / "lobes.nii.gz")
    result = analyze(
        PHANTOM.image, lungs=image_of(LUNGS), opacities=image_of(OPACITIES), lobes=tmp_path / "lobes.nii.gz"
    )
    result.save(tmp_path / "out", report=False)
    assert json.loads((tmp_path / "out/result.json").read_text())["lobes"]["severity_score"] == 12
    written = on_phantom_grid(sitk.ReadImage(tmp_path / "out/lobes.nii.gz"))
    assert np.array_equal(written, LOBES) and set(written[LUNGS == 2]) == {1, 2}
    assert (result.lobes["method"], result.lobes["fissures"], "lobes" in result.models) == ("user", None, False)


def scores(found):
    return [row["score"] for row in found["by_lobe"]]


def test_nor_scores_nothing_though_one_lobe_is_over_the_limit():
    found = measured(LOBES, LUNGS, diseased((0, 3, 0, 0, 0)), Scoring(Grade.NOR, Accuracy(1.5, 0.5)))
    assert (found["severity_score"], found["severity_score_range"]) == (0, [0, 1])


def test_doubtful_opacities_score_only_from_5_percent_of_a_lobe():
    scoring = Scoring(Grade.MODERATE, Accuracy(0, 0.1), sure_lobes={Lobe.LEFT_LOWER})
    found = measured(LOBES, LUNGS, OPACITIES, scoring)
    assert (scores(found), found["severity_score_range"]) == ([0, 0, 2, 4, 5], [11, 12])


def test_a_lobes_range_holds_the_fissures_doubt_and_the_segmenters():
    doubts = {lobe: (percent, percent) for lobe, percent in zip(Lobe, PERCENTS, strict=True)}
    doubts[Lobe.RIGHT_LOWER] = (16, 36)
    found = measured(
        LOBES, LUNGS, OPACITIES, Scoring(Grade.SEVERE, Accuracy(0, 0.5)), involvement_ranges_percent=doubts
    )
    assert found["by_lobe"][2]["involvement_range_percent"] == [16 - 2, 36 + 3]
    assert (found["severity_score"], found["severity_score_range"]) == (12, [12, 13])


def test_a_chest_that_is_graded_though_cut_off_gets_no_score():
    top = np.flatnonzero(LUNGS.any((1, 2)))[-4]
    masks = {"lungs": LUNGS, "opacities": OPACITIES, "lobes": LOBES}
    result = analyze(PHANTOM.image[:, :, : int(top)], **{name: image_of(mask) for name, mask in masks.items()})
    assert result.grade and len(result.lobes["by_lobe"]) == 5
    assert result.lobes["severity_score"] is None and "cuts off the apices" in result.lobes["not_scored_because"]

"""The product on real scans. The shipped segmenter learnt from most, so these guard against regressions only."""

from functools import cache
from statistics import fmean

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import CovidScreenLib
from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.training.data.cases import Perturbation, find_cases, subjects_of
from CovidScreenLib.training.segmenter.scoring import dice
from CovidScreenLib.training.simulation.hard_cases import hard_cases
from CovidScreenLib.training.simulation.implanting import Pattern, implant
from Testing.phantoms import LEARNED, UNSUPERVISED

BOTH = pytest.mark.parametrize("methods", [LEARNED, UNSUPERVISED], ids=["learned", "unsupervised"])


@pytest.fixture(scope="module")
def chest(shared_data):
    return cache(lambda name, **methods: CovidScreenLib.analyze(shared_data / "chests" / f"{name}.nii.gz", **methods))


def test_the_unsupervised_methods_reach_their_targets(shared_data):
    scores = CovidScreenLib.evaluate_segmenter(shared_data / "annotated_volumes", methods=["unsupervised"])
    assert fmean(score.lung_dice for score in scores) >= 0.975
    assert min(score.opacity_kept for score in scores if score.case != "medseg6") >= 0.85
    assert fmean(score.opacity_dice for score in scores if score.true_involvement[2] >= 2) >= 0.6


@pytest.mark.parametrize("name", ["normal_001", "nodule_lidc0001", "nodule_lidc0002"])
def test_spcnn_grades_healthy_chests_nor(chest, name):
    result = chest(name, **UNSUPERVISED)
    assert result.grade == "NOR" and max(result.involvement_percent.values()) < 1.5
    assert not any("swapped" in warning or "expiration" in warning for warning in result.warnings)


@BOTH
@pytest.mark.parametrize(
    "name", ["abdomen", "head_neck", "slab_covid_06", "slab_covid_11", "slab_46", "slab_49", "slab_61"]
)
def test_what_is_not_a_whole_chest_is_never_graded(chest, name, methods):
    result = chest(name, **methods)
    assert result.grade is None and result.probabilities is None
    assert 50 < result.lung_volume_ml["total"] < 800


@pytest.mark.parametrize(
    ("scan", "nodules"),
    [
        ("chests/normal_001", 0),
        ("chests/nodule_lidc0001", 1),
        ("whole_chests/tcga_a4ma", 0),
        ("new_chests/lctsc_002", 1),
    ],
)
def test_the_default_method_calls_real_chests_without_pneumonia_nor(shared_data, scan, nodules):
    result = CovidScreenLib.analyze(shared_data / f"{scan}.nii.gz")
    assert (result.grade, result.decided_by_network, result.severity_score) == ("NOR", True, 0)
    assert len(result.nodules) == nodules and result.pneumothorax_ml == result.effusion_ml == {"right": 0, "left": 0}


def test_a_real_effusion_is_drawn_where_the_experts_drew_it(shared_data):
    result = CovidScreenLib.analyze(shared_data / "new_chests/lung1_024.nii.gz")
    theirs = sitk.GetArrayFromImage(sitk.ReadImage(shared_data / "new_chests/effusions/lung1_024.nii.gz")) > 0
    assert dice(result.other_findings == 1, theirs) > 0.75
    assert [nodule["lung"] for nodule in result.nodules] == ["right"]


def test_covid_is_not_nor_and_a_stomach_is_not_consolidation(shared_data, chest):
    mild_with_a_full_stomach = CovidScreenLib.analyze(shared_data / "dicom" / "covid_P001")
    assert mild_with_a_full_stomach.grade == "MiNCP" and max(mild_with_a_full_stomach.involvement_percent.values()) < 4
    assert chest("covid_ricord000082").grade == "MiNCP"


def test_two_kernels_of_one_scan_agree(chest):
    first, second = chest("tumour_a0001_first"), chest("tumour_a0001_second")
    assert first.grade == second.grade == "MiNCP"
    assert first.involvement_percent == pytest.approx(second.involvement_percent, abs=0.5)


def test_simulated_diffuse_disease_in_a_real_chest_is_severe(chest):
    host = chest("tumour_rider")
    random = np.random.default_rng(0)
    hu, _ = implant(host.scan.hu, host.lungs, host.scan.spacing, (62, 62), np.zeros(0), random, Pattern.DIFFUSE, -560)
    result = CovidScreenLib.analyze(host.scan.grid.image(hu))
    assert result.grade == "SeNCP" and result.involvement_percent["total"] == pytest.approx(62, abs=7)


def test_a_real_lung_filled_with_fluid_is_not_graded(chest):
    host = chest("tumour_rider")
    hu = np.where(host.lungs == 2, np.random.default_rng(0).normal(25, 15, host.lungs.shape), host.scan.hu)
    assert "left lung" in CovidScreenLib.analyze(host.scan.grid.image(hu)).not_graded_because


@pytest.mark.parametrize(
    ("flip", "said"),
    [(np.s_[:, ::-1, ::-1], "back to front"), (np.s_[::-1], "upside down"), (np.s_[..., ::-1], "mirrored")],
)
def test_a_real_chest_with_a_wrong_header_has_the_same_figures_for_the_true_sides(chest, flip, said):
    clean = chest("covid_ricord000082")
    result = CovidScreenLib.analyze(clean.scan.grid.image(clean.scan.hu[flip]))
    assert result.grade == clean.grade == "MiNCP"
    assert np.mean((result.lungs[flip] == clean.lungs)[clean.lungs > 0]) > 0.97
    assert np.mean((result.lobe_labels[flip] == clean.lobe_labels)[clean.lungs > 0]) > 0.93
    for region, expected in zip(result.regions, clean.regions, strict=True):
        within = 0.5 if region["region"] == "whole" else 2
        assert region["involvement_percent"] == pytest.approx(expected["involvement_percent"], abs=within)
    assert any(said in warning for warning in result.warnings)
    assert ("sides_swapped" in [notice["code"] for notice in result.notices]) == (said != "upside down")
    assert not any("swapped" in warning for warning in clean.warnings)


def test_an_effusion_in_a_given_lung_mask_is_not_lung(chest):
    clean = chest("covid_ricord000082")
    hu, right = clean.scan.hu, clean.lungs == 1
    low = np.arange(hu.shape[1])[:, None] > np.quantile(np.nonzero(right)[1], 0.75)
    fluid = low & (right | (ndimage.binary_dilation(right & low, np.ones((1, 3, 3))) & (hu < -100)))
    scan = clean.scan.grid.image(np.where(fluid, np.random.default_rng(0).normal(8, 12, hu.shape), hu).astype(np.int16))
    result = CovidScreenLib.analyze(scan, lungs=clean.scan.grid.image(clean.lungs))
    assert result.grade == "MiNCP" and result.involvement_percent["right"] < clean.involvement_percent["right"] + 2
    assert result.effusion_ml["right"] == pytest.approx(fluid.sum() * np.prod(clean.scan.spacing) / 1000, rel=0.25)
    assert "effusion_in_given_lungs" in [notice["code"] for notice in result.notices]


@pytest.mark.parametrize(("low", "high", "grade"), [(0.07, 0.92, "MiNCP"), (0.5, 1, None), (0, 0.5, None)])
def test_a_real_chest_cut_short(chest, low, high, grade):
    whole = chest("covid_ricord000082")
    shares = np.cumsum((whole.lungs > 0).sum((1, 2))) / np.count_nonzero(whole.lungs)
    part = whole.scan.hu[(shares >= low) & (shares <= high)]
    assert CovidScreenLib.analyze(whole.scan.grid.image(part)).grade == grade
    padded = np.where(((shares >= low) & (shares <= high))[:, None, None], whole.scan.hu, -2048).astype(np.int16)
    assert CovidScreenLib.analyze(whole.scan.grid.image(padded)).grade == grade


def test_a_real_chest_turned_by_a_quarter_says_so(chest):
    clean = chest("covid_ricord000082")
    result = CovidScreenLib.analyze(clean.scan.grid.image(np.rot90(clean.scan.hu, axes=(1, 2)).copy()))
    assert "turned by a quarter" in result.not_graded_because


def test_a_shallow_breath_is_not_taken_for_extensive_disease(shared_data):
    result = CovidScreenLib.analyze(shared_data / "whole_chests" / "lung1_003.nii.gz")
    assert result.grade in ("NOR", "MiNCP") and result.involvement_percent["total"] < 3


@pytest.fixture(scope="module")
def hard(shared_data):
    case = next(case for case in find_cases(shared_data / "chests") if case.name == "normal_001")
    return {subject.variant or subject.perturbation: subject for subject in hard_cases(next(subjects_of(case)))}


@BOTH
@pytest.mark.parametrize("variant", ["lower lobes", "right base, enhanced", "+200 HU"])
def test_non_aerated_or_hazy_lung_never_lowers_the_grade(hard, variant, methods):
    subject = hard[variant]
    true_percent = max(100 * np.mean(subject.opacities[subject.lungs == side] > 0) for side in (1, 2))
    result = CovidScreenLib.analyze(subject.scan.grid.image(subject.scan.hu), **methods)
    assert result.grade in (grade_of(true_percent, True), None)
    assert not any("swapped" in warning for warning in result.warnings)
    if methods is LEARNED and subject.perturbation is Perturbation.NON_AERATED:
        assert max(result.involvement_percent.values()) == pytest.approx(true_percent, abs=8)


@BOTH
def test_an_effusion_is_reported_and_is_not_opacity(hard, methods):
    subject = hard["at the back"]
    result = CovidScreenLib.analyze(subject.scan.grid.image(subject.scan.hu), **methods)
    assert result.effusion_ml == {"right": pytest.approx(subject.effusion_ml, rel=0.3), "left": 0}
    assert any("Pleural effusion" in warning for warning in result.warnings)
    assert result.involvement_percent["right"] < 1.5


@pytest.mark.parametrize("given_lungs", [False, True])
def test_pleural_air_is_measured_and_is_no_emphysema(hard, given_lungs):
    subject = hard["pleural air"]
    grid, whole_lungs = subject.scan.grid, hard["bulla"].lungs
    result = CovidScreenLib.analyze(grid.image(subject.scan.hu), lungs=grid.image(whole_lungs) if given_lungs else None)
    assert sum(result.pneumothorax_ml.values()) == pytest.approx(subject.air_ml, rel=0.3)
    assert result.grade == "NOR" and result.density["total"]["below_950_percent"] < 1.5


def test_a_bulla_is_lung(hard):
    subject = hard["bulla"]
    result = CovidScreenLib.analyze(subject.scan.grid.image(subject.scan.hu))
    assert sum(result.pneumothorax_ml.values()) == 0
    assert np.mean(result.lungs[(subject.lungs > 0) & (subject.scan.hu < -970)] > 0) > 0.95

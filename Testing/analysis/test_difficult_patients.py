"""Anatomy and acquisitions that mislead lung tools, through the whole analysis with both sets of methods."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from Testing.phantoms import LEARNED, UNSUPERVISED, analyzed, ball, cropped, dice, filled, phantom, positions_mm

METHODS = {"learned": LEARNED, "unsupervised": UNSUPERVISED}
pytestmark = pytest.mark.parametrize("methods", METHODS)


def run(chest, methods):
    return analyzed(chest, **METHODS[methods])


@cache
def clean(methods):
    return run(phantom(), methods)


def assert_same(result, reference, points=0.5):
    assert result.grade == reference.grade == "MiNCP"
    assert result.involvement_percent == pytest.approx(reference.involvement_percent, abs=points)
    assert result.lung_volume_ml == pytest.approx(reference.lung_volume_ml, rel=0.02)


def test_the_phantom_is_measured_and_its_table_airways_and_bowel_gas_are_not_lung(methods):
    chest, result = phantom(), clean(methods)
    assert result.involvement_percent["right"] == pytest.approx(12, abs=2)
    assert result.involvement_percent["left"] < 0.3
    assert all(dice(result.lungs == side, chest.lungs == side) > 0.98 for side in (1, 2))
    far_from_lung = ~ndimage.binary_dilation(chest.lungs, iterations=2)
    assert np.count_nonzero(result.lungs[far_from_lung & (chest.hu < -700)]) * 0.02 < 1
    assert not result.opacities[result.lungs == 0].any()


def test_a_healthy_chest_is_nor(methods):
    assert run(phantom(0, 0), methods).grade == "NOR"


def test_diffuse_ground_glass_is_not_taken_for_normal_lung(methods):
    result = run(phantom(62, 62, 0, True), methods)
    assert result.grade == "SeNCP"
    assert result.involvement_percent["total"] == pytest.approx(62, abs=5)


def test_a_body_that_touches_the_border(methods):
    assert_same(run(cropped(phantom(), np.s_[:, 24:122, 20:164]), methods), clean(methods))


def test_a_blanket_is_not_lung(methods):
    _, y, x = positions_mm(phantom())
    outline = (np.abs(x / 178) ** 2.5 + np.abs(y / 134) ** 2.5) ** 0.4
    blanket = np.broadcast_to((np.abs(outline - 1) < 0.025) & (y < 60), phantom().hu.shape)
    chest = replace(phantom(), hu=np.where(blanket, -300, phantom().hu).astype(np.int16))
    assert_same(run(chest, methods), clean(methods))


def test_lungs_that_touch_in_front_are_split(methods):
    z, y, x = positions_mm(phantom())
    junction = (np.abs(x) < 12) & (y > -70) & (y < -52) & (z > 20) & (z < 65)
    assert_same(run(filled(phantom(), junction, -850, still_lung=True), methods), clean(methods))


def test_dense_consolidation_on_the_pleura_stays_lung(methods):
    healthy = phantom(0, 0)
    dense = ball(healthy, (-10, 50, -105), 38) & (healthy.lungs == 1)
    result = run(filled(healthy, dense, 20, still_lung=True), methods)
    assert (result.opacities[dense] == 2).mean() > 0.8
    assert result.grade == "MiNCP"


@pytest.mark.parametrize("left_over_mm", [0, 45])
def test_one_lung_gone_is_never_nor(methods, left_over_mm):
    healthy = phantom(0, 0)
    gone = (healthy.lungs == 2) & ~ball(healthy, (30, 0, 70), left_over_mm)
    result = run(filled(healthy, gone, 30), methods)
    assert result.grade is None and result.probabilities is None
    assert "left lung" in result.not_graded_because
    assert result.lung_volume_ml["right"] == pytest.approx((healthy.lungs == 1).sum() * 0.02, rel=0.03)


@pytest.mark.parametrize(("hu", "direction"), [(10, 1), (-1000, -1)], ids=["effusion", "pneumothorax"])
def test_the_pleural_space_is_neither_lung_nor_opacity(methods, hu, direction):
    healthy = phantom(0, 0)
    _, y, x = positions_mm(healthy)
    crescent = (healthy.lungs == 1) & (direction * y + ((x + 70) / 14) ** 2 > 56)
    result = run(filled(healthy, crescent, hu), methods)
    assert (result.lungs[crescent] > 0).mean() < 0.15
    assert result.grade == "NOR"
    fluid_ml = crescent.sum() * 0.02 * (hu > 0)
    assert result.effusion_ml == {"right": pytest.approx(fluid_ml, rel=0.3), "left": 0}


def test_expiration_is_not_disease_and_gets_a_warning(methods):
    healthy = phantom(0, 0)
    rise = (healthy.lungs > 0) * (130 + 0.8 * positions_mm(healthy)[1]) * (healthy.hu < -600)
    result = run(replace(healthy, hu=(healthy.hu + rise).astype(np.int16), spacing=(3.6, 1.6, 1.8)), methods)
    assert result.grade == "NOR"
    assert any("expiration" in warning for warning in result.warnings)


@pytest.mark.parametrize(("flip", "said"), [(np.s_[:, ::-1], "back to front"), (np.s_[::-1], "upside down")])
def test_a_header_that_contradicts_the_anatomy(methods, flip, said):
    result = run(cropped(phantom(), flip), methods)
    assert_same(result, clean(methods))
    assert dice(result.opacities[flip] > 0, clean(methods).opacities > 0) > 0.95
    assert any(said in warning and "swapped" in warning for warning in result.warnings)
    assert not any("swapped" in warning for warning in clean(methods).warnings)


@pytest.mark.parametrize("change", ["0.6 mm", "8 mm", "sharp", "soft", "low dose"])
def test_thickness_kernel_and_dose(methods, change):
    chest = phantom()
    soft = ndimage.gaussian_filter(chest.hu.astype(np.float32), (0, 0.7, 0.7))
    if change.endswith("mm"):
        thickness = float(change.split()[0])
        fine = ndimage.zoom(chest.hu, (5 / thickness, 1, 1), order=1, grid_mode=True, mode="nearest")
        chest = replace(chest, hu=fine, spacing=(300 / len(fine), 2.0, 2.0))
    else:
        noise = np.random.default_rng(0).normal(0, 60, soft.shape)
        hu = {"sharp": 2 * chest.hu - soft, "soft": soft, "low dose": chest.hu + noise}[change]
        chest = replace(chest, hu=np.maximum(hu, -1024).astype(np.int16))
    result = run(chest, methods)
    assert result.grade == "MiNCP"
    assert result.involvement_percent == pytest.approx(clean(methods).involvement_percent, abs=2)


@pytest.mark.parametrize("value", [0, -1024, np.nan])
def test_a_blank_slice_counts_as_missing(methods, value):
    hu = phantom().hu.astype(np.float32)
    hu[25] = value
    result = run(replace(phantom(), hu=hu), methods)
    assert_same(result, clean(methods))
    assert any("1 slice is blank" in warning for warning in result.warnings)


def test_non_aerated_lower_lobes_are_consolidation_or_there_is_no_grade(methods):
    healthy = phantom(0, 0)
    z, y, _ = positions_mm(healthy)
    lobes = (healthy.lungs > 0) & (0.8 * y - 0.6 * z > 22)
    true_percent = 100 * lobes.sum() / np.count_nonzero(healthy.lungs)
    assert 32 < true_percent < 44
    result = run(filled(healthy, lobes, 35), methods)
    if methods == "learned":
        assert result.grade == "MoNCP"
        assert (result.opacities[lobes] == 2).mean() > 0.9
    else:
        assert result.grade is None and "may be atelectasis or consolidation" in result.not_graded_because


def test_even_haze_is_severe_or_there_is_no_grade(methods):
    healthy = phantom(0, 0)
    rise = 200 * (healthy.lungs > 0) * (healthy.hu < -600)
    result = run(replace(healthy, hu=(healthy.hu + rise).astype(np.int16)), methods)
    assert result.grade == "SeNCP" or "too dense for its size" in result.not_graded_because


def test_a_single_slice_is_measured_but_not_graded(methods):
    chest = cropped(phantom(), np.s_[22:23])
    result = run(chest, methods)
    assert dice(result.lungs > 0, chest.lungs > 0) > 0.96
    assert (chest.opacities[result.opacities > 0] > 0).mean() > 0.8
    assert methods == "unsupervised" or dice(result.opacities > 0, chest.opacities > 0) > 0.8
    assert result.grade is None and "Only part of the chest" in result.not_graded_because


def test_a_body_with_only_bowel_gas_has_no_lung(methods):
    chest = filled(phantom(), phantom().lungs > 0, 40)
    result = run(cropped(chest, np.s_[:12]), methods)
    assert result.lung_volume_ml["total"] < 5 and result.grade is None

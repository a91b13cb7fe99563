from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from CovidScreenLib.analysis.image_quality import breathing_blur, emphysema_void_because
from CovidScreenLib.scans.reading import read_scan
from Testing.phantoms import ball, phantom, with_true_masks

EMPHYSEMA_KEYS = ("below_950_percent", "perc15_hu", "hyperinflated_percent", "normally_aerated_percent")


def noisy(hu, deviation):
    return hu + np.random.default_rng(0).normal(0, deviation, hu.shape)


def sharpened(hu):
    return 3 * hu - 2 * ndimage.gaussian_filter(hu, (0, 1, 1))


def stored(hu):
    return hu.clip(-1024).round().astype(np.int16)


def cause(hu, lungs, spacing):
    return getattr(emphysema_void_because(stored(hu), lungs, spacing), "code", None)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda hu: hu, None),
        (lambda hu: noisy(hu, 15), None),
        (lambda hu: noisy(hu, 100), "noise"),
        (sharpened, "noise"),
        (lambda hu: hu - 60, "air_value"),
        (lambda hu: hu * 1.06, "air_value"),
        (lambda hu: hu + 80, "air_value"),
    ],
)
def test_what_voids_the_emphysema_figures_is_named(change, code):
    chest = phantom()
    assert cause(change(chest.hu.astype(np.float32)), chest.lungs, chest.spacing) == code


def test_true_emphysema_voids_nothing():
    chest = phantom()
    bullae = ball(chest, (50, 0, 60), 60) & (chest.lungs > 0)
    assert cause(np.where(bullae, noisy(0 * chest.hu - 980, 14), chest.hu), chest.lungs, chest.spacing) is None


def test_a_scan_of_one_pixel_or_no_lung_is_no_trouble():
    hu = np.full((1, 1, 1), -900, np.int16)
    for label in (0, 1):
        lungs = np.full(hu.shape, label, np.uint8)
        assert emphysema_void_because(hu, lungs, (1, 1, 1)) is breathing_blur(hu, lungs, (1, 1, 1), None) is None


@pytest.mark.parametrize(("axis", "smear_mm", "named"), [(0, 5, False), (0, 20, True), (1, 14, True)])
def test_breathing_blur_is_named(axis, smear_mm, named):
    chest = phantom()
    hu = ndimage.uniform_filter1d(chest.hu, round(smear_mm / chest.spacing[axis]), axis)
    assert bool(breathing_blur(hu, chest.lungs, chest.spacing, None)) == named


def test_thick_slices_that_overlap_are_not_blur():
    chest = phantom()
    assert not breathing_blur(ndimage.uniform_filter1d(chest.hu, 3, 0), chest.lungs, chest.spacing, 15)


def test_a_result_keeps_its_grade_and_says_why_figures_are_withheld():
    chest = phantom(30, 5, spacing=(5.0, 4.0, 4.0))
    result = with_true_masks(replace(chest, hu=stored(noisy(ndimage.uniform_filter1d(chest.hu, 4, 0), 70))))
    assert result.grade == "MoNCP"
    assert {"noise", "breathing_blur"} <= {notice["code"] for notice in result.notices}
    densities = [*result.density.values(), *(row["density"] for row in result.lobes["by_lobe"])]
    assert {density[key] for density in densities for key in EMPHYSEMA_KEYS} == {None}
    assert all(density["weight_g"] for density in densities)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("chests/tumour_a0001_first", "noise"),
        ("chests/tumour_a0001_second", None),
        ("whole_chests/lidc0006", None),
    ],
    ids=["sharp kernel", "the same scan with a soft one", "emphysema"],
)
def test_real_kernels(name, code, shared_data):
    scan = read_scan(shared_data / f"{name}.nii.gz")
    regions, _ = ndimage.label(scan.hu < -500)
    inside = np.setdiff1d(regions[len(regions) // 2], regions[:, [0, -1]])
    lungs = np.isin(regions, inside).astype(np.uint8)
    assert lungs.sum() * np.prod(scan.spacing) > 3e6
    assert cause(scan.hu, lungs, scan.spacing) == code

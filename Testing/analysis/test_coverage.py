from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.scans.scan import Source
from Testing.phantoms import ball, cropped, filled, phantom, positions_mm, with_true_masks


def coverage(chest):
    return check_coverage(chest.hu, chest.lungs, chest.spacing)


def slice_at(share):
    areas = (phantom().lungs > 0).sum((1, 2))
    return int(np.searchsorted(np.cumsum(areas), share * areas.sum()))


def test_a_whole_chest_passes_without_a_word():
    assert (coverage(phantom()).not_graded_because, coverage(phantom()).warnings) == (None, ())


@pytest.mark.parametrize(
    ("low", "high", "cut"), [(0.15, 1, "the bases"), (0, 0.85, "the apices"), (0.07, 0.92, "the bases and the apices")]
)
def test_85_percent_in_view_is_graded_with_a_note(low, high, cut):
    found = coverage(cropped(phantom(), np.s_[low and slice_at(low) : slice_at(high) + 1 + (high == 1)]))
    assert found.not_graded_because is None
    assert f"cuts off {cut};" in found.warnings[0]


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (np.s_[30:], "the bases cut off"),
        (np.s_[:30], "the apices cut off"),
        (np.s_[25:35], "50 mm of lung"),
        (np.s_[30:31], "5 mm of lung"),
        (np.s_[:, :70], "the back cut off"),
        (np.s_[..., :92], "left lung is missing"),
        (np.s_[-2:], "No lung was found"),
    ],
)
def test_part_of_a_chest_is_not_graded(part, reason):
    assert reason in coverage(cropped(phantom(), part)).not_graded_because


@pytest.mark.parametrize("value", [-1024, 0])
@pytest.mark.parametrize(
    ("beyond", "reason"),
    [(np.s_[30:], "the apices cut off"), (np.s_[:30], "the bases cut off"), (np.s_[:, 70:], "the back cut off")],
)
def test_padding_cuts_the_lungs_as_the_edge_of_the_scan_does(beyond, reason, value):
    hu, lungs = phantom().hu.copy(), phantom().lungs.copy()
    hu[beyond], lungs[beyond] = value, 0
    assert reason in check_coverage(hu, lungs, phantom().spacing).not_graded_because


def test_padding_at_a_slant_cuts_them_too_and_around_the_body_it_does_not():
    z, y, x = positions_mm(phantom())
    for padding, graded in ((z + 0.4 * y > 0, False), (np.hypot(y, x) + 0 * z > 170, True)):
        hu, lungs = np.where(padding, -1024, phantom().hu), phantom().lungs * ~padding
        found = check_coverage(hu, lungs, phantom().spacing)
        assert (found.not_graded_because is None, found.warnings) == (graded, ())


@pytest.mark.parametrize("spacing", [(1, 1, 1), (5, 4, 4), (1.5, 2, 2)])
def test_an_impossible_size_names_the_spacing(spacing):
    assert (
        f"{spacing[2]} x {spacing[1]} x {spacing[0]} mm"
        in coverage(replace(phantom(), spacing=spacing)).not_graded_because
    )


@pytest.mark.parametrize(
    ("scale", "is_minor", "code"), [(0.5, True, "child"), (0.5, False, "impossible_size"), (1, True, None)]
)
def test_a_small_child_is_not_told_that_the_spacing_is_wrong(scale, is_minor, code):
    chest = phantom()
    found = check_coverage(chest.hu, chest.lungs, np.multiply(chest.spacing, scale), Source(is_of_a_minor=is_minor))
    assert getattr(found.not_graded_because, "code", None) == code
    assert code is None or "child" in found.not_graded_because


@pytest.mark.parametrize("taken_for_lung", ["nothing", "sinus", "brain"])
def test_a_head_is_called_a_head_whatever_was_taken_for_lung(taken_for_lung):
    chest = phantom()
    brain, skull, skin = (ball(chest, (0, 0, 0), radius) for radius in (72, 78, 84))
    sinus = ball(chest, (-50, -60, 0), 17)
    hu = np.select([sinus, brain, skull, skin], [-950, 30, 1100, -20], -1000)
    lungs = {"nothing": sinus & ~sinus, "sinus": sinus, "brain": brain}[taken_for_lung].astype(np.uint8)
    assert check_coverage(hu, lungs, chest.spacing).not_graded_because.code == "head"


@pytest.mark.parametrize(
    ("every", "thickness_mm", "graded", "warned"),
    [(2, None, True, False), (2, 1, True, True), (3, None, True, True), (4, None, False, False), (4, 5, False, False)],
)
def test_slices_far_apart_are_named(every, thickness_mm, graded, warned):
    chest = phantom()
    source = Source(slice_thickness_mm=thickness_mm)
    found = check_coverage(chest.hu[::every], chest.lungs[::every], (5 * every, 2, 2), source)
    assert ("sparse_slices" in [warning.code for warning in found.warnings]) == warned
    assert found.not_graded_because is None if graded else "only every 20 mm" in found.not_graded_because


def test_a_non_aerated_lung_is_not_graded_even_if_it_is_outlined():
    chest = filled(phantom(), phantom().lungs == 2, 30, still_lung=True)
    assert "left lung holds almost no air" in coverage(chest).not_graded_because


def test_lungs_split_through_their_bulk_are_not_graded():
    lungs = (phantom().lungs > 0).swapaxes(1, 2) * np.where(np.arange(144) < 76, 1, 2).astype(np.uint8)
    chest = replace(phantom(), hu=phantom().hu.swapaxes(1, 2), lungs=lungs)
    assert "cannot be told apart" in coverage(chest).not_graded_because


@pytest.mark.parametrize(("percent", "grade"), [(0, None), (12, "MiNCP")])
def test_clearly_unequal_lungs_are_never_nor(percent, grade):
    chest = phantom(percent, 0)
    lost_lobe = (chest.lungs == 1) & (np.arange(60) < slice_at(0.4))[:, None, None]
    result = with_true_masks(replace(filled(chest, lost_lobe, 30), opacities=chest.opacities * ~lost_lobe))
    assert result.grade == grade
    assert "right lung is only" in (result.not_graded_because or " ".join(result.warnings))

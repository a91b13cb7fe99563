from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib import Refusal
from Testing.phantoms import analyzed, phantom, with_true_masks


def test_true_masks_give_the_true_figures_and_the_worse_lung_gives_the_grade():
    result = with_true_masks(phantom(30, 5))
    assert (result.involvement_percent["right"], result.involvement_percent["left"]) == (30, 5)
    assert result.involvement_percent["total"] < 25 and result.grade == "MoNCP"
    assert result.methods == {"lungs": "user", "opacities": "user"} and result.involvement_range_percent is None


@pytest.mark.parametrize("numbers", [(0, 1, 1), (0, 2, 1), (0, 255, 255)])
def test_sides_come_from_geometry_however_the_lungs_are_numbered(numbers):
    chest = phantom(30, 5)
    lungs = chest.grid.image(np.array(numbers, np.uint8)[chest.lungs])
    result = analyzed(chest, lungs=lungs, opacities=chest.grid.image(chest.opacities))
    assert np.array_equal(result.lungs, chest.lungs)


def test_opacities_that_the_lung_mask_misses_are_not_lost():
    chest = phantom(30, 5)
    lungs = chest.grid.image(chest.lungs * (chest.opacities != 2))
    result = analyzed(chest, lungs=lungs, opacities=chest.grid.image(chest.opacities))
    assert result.involvement_percent["right"] == pytest.approx(30, abs=0.05)
    assert any("outside the lung mask" in warning for warning in result.warnings)


def test_untyped_opacities_are_typed_by_density():
    chest = phantom(30, 5)
    untyped = chest.grid.image((chest.opacities > 0) * np.uint8(3))
    result = analyzed(chest, lungs=chest.grid.image(chest.lungs), opacities=untyped)
    assert (result.opacities == chest.opacities)[chest.opacities > 0].mean() > 0.9


@pytest.mark.parametrize("option", [{"lungs": "lerned"}, {"opacities": "paper"}, {"device": "tpu"}])
def test_a_mistyped_choice_is_named(option):
    with pytest.raises(Refusal, match=next(iter(option.values()))):
        analyzed(phantom(30, 5), **option)


def test_a_hazy_lung_that_no_mask_marks_gets_a_warning():
    healthy = phantom(0, 0)
    hazy = replace(healthy, hu=(healthy.hu + 90 * (healthy.lungs == 2)).astype(np.int16))
    assert any("unmarked of the left lung is unusually dense" in warning for warning in with_true_masks(hazy).warnings)
    assert not any("dense" in warning for warning in with_true_masks(healthy).warnings)


def test_a_label_that_is_clear_lung_is_refused_before_the_analysis():
    chest = phantom(30, 5)
    with pytest.raises(Refusal, match="label 1 is clear lung"):
        analyzed(chest, opacities=chest.grid.image((chest.lungs > 0) + chest.opacities))

import numpy as np
import pytest

from Testing.phantoms import phantom


def test_each_lung_has_the_chosen_extent_on_the_patients_own_side():
    chest = phantom(30, 5)
    assert (chest.opacities[chest.lungs == 1] > 0).mean() == pytest.approx(0.30, abs=1e-4)
    assert (chest.opacities[chest.lungs == 2] > 0).mean() == pytest.approx(0.05, abs=1e-4)
    assert not chest.opacities[chest.lungs == 0].any()
    assert (chest.grid.position(np.argwhere(chest.lungs == 1))[:, 0] < 0).all()


def test_densities_are_those_of_lung_ground_glass_and_consolidation():
    chest = phantom(30, 5)
    healthy, ground_glass, consolidation = (
        np.median(chest.hu[(chest.lungs > 0) & (chest.opacities == label)]) for label in range(3)
    )
    assert -880 < healthy < -800 and -600 < ground_glass < -450 and -200 < consolidation < 0

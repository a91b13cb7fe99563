import numpy as np
import pytest

from CovidScreenLib.lungs.airless import false_airless_lung


@pytest.mark.parametrize(
    ("levels", "chances", "dropped"),
    [
        (np.s_[2:4], (0.8, 0.99), True),
        (np.s_[2:4], (0.99, 0.99), False),
        (np.s_[2:10], (0.7, 0.9), True),
        (np.s_[2:10], (0.8, 0.99), False),
        (np.s_[6:12], (0.7, 0.9), False),
    ],
    ids=["dome", "sure and flat", "stomach", "basal lobe", "lung above and below"],
)
def test_which_airless_masses_are_dropped(levels, chances, dropped):
    hu, lung = np.full((16, 50, 50), -850), np.ones((16, 50, 50), bool)
    lung[:2], chance = False, np.ones(hu.shape)
    hu[levels, 10:40, 10:40] = 20
    chance[..., :25], chance[..., 25:] = chances
    assert false_airless_lung(chance, hu, lung, 5)[hu == 20].mean() == dropped

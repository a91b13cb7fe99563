import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from CovidScreenLib.training.simulation.implanting import TILE, Pattern, cut_tiles, implant, quilt
from Testing.phantoms import cropped, phantom

TILES = np.random.default_rng(0).normal(-500, 60, (40, TILE, TILE))


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.sampled_from(Pattern), st.floats(5, 90), st.integers(0, 99))
def test_disease_has_the_chosen_extent_and_leaves_the_rest_alone(pattern, percent, seed):
    host = cropped(phantom(0, 0), np.s_[28:32])
    hu, labels = implant(host.hu, host.lungs, host.spacing, (percent, 0), TILES, np.random.default_rng(seed), pattern)
    assert 100 * (labels[host.lungs == 1] > 0).mean() == pytest.approx(percent, abs=0.1)
    assert not labels[host.lungs != 1].any()
    assert np.median((hu - host.hu)[labels > 0]) > 80
    assert np.abs(hu - host.hu)[~ndimage.binary_dilation(host.lungs == 1, iterations=6)].max() < 2


def test_solid_disease_leaves_no_dark_seam_on_the_pleura():
    host = cropped(phantom(0, 0), np.s_[22:24])
    hu, _ = implant(host.hu, host.lungs, host.spacing, (100, 0), TILES, np.random.default_rng(1), density_hu=60)
    pleura = ndimage.binary_dilation(host.lungs == 1) & (host.lungs == 0)
    assert np.percentile(hu[pleura], 1) > -200


def test_tiles_come_from_inside_lesions_and_a_quilt_keeps_their_deviation():
    opaque = np.zeros((1, 60, 60), bool)
    opaque[:, 12:36, 12:36] = True
    tiles = cut_tiles(np.where(opaque, -400, -900), opaque)
    assert len(tiles) == 9 and (tiles == -400).all()
    field = quilt(TILES, -500, (4, 70, 90), np.random.default_rng(0))
    assert (field.mean(), field.std()) == pytest.approx((0, 60), abs=4)

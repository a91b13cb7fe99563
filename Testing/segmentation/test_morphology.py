import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.classical.lungs import convex_hull

quick = settings(derandomize=True, max_examples=40, deadline=None)


@quick
@given(st.integers(0, 99), st.floats(0.5, 9), st.integers(1, 30))
def test_dilation_is_scipys_by_a_disk(seed, radius, rows):
    mask = np.random.default_rng(seed).random((2, rows, 25)) < 0.02
    y, x = np.ogrid[-9:10, -9:10]
    assert np.array_equal(morphology.dilate(mask, radius), ndimage.binary_dilation(mask, [y**2 + x**2 <= radius**2]))


@quick
@given(st.integers(0, 99))
def test_holes_are_scipys(seed):
    mask = np.random.default_rng(seed).random((3, 20, 20)) < 0.6
    assert np.array_equal(mask | morphology.holes(mask), [ndimage.binary_fill_holes(plane) for plane in mask])


def test_the_hull_of_eight_corners_is_their_box():
    corners, box = np.zeros((2, 9, 10, 11), bool)
    corners[1:8:6, 2:9:6, 3:10:6] = box[1:8, 2:9, 3:10] = True
    assert np.array_equal(convex_hull(corners), box)
    assert np.array_equal(convex_hull(corners[1:2]), box[1:2])

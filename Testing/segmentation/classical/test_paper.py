import numpy as np

from CovidScreenLib.segmentation.classical.methods import paper_lungs


def test_keeps_the_two_largest_inner_regions_eroded_by_two_pixels_and_filled():
    hu = np.full((1, 512, 512), -3024, np.int16)
    hu[:, 40:470, 40:470] = 40
    hu[:, 100:400, 80:220] = hu[:, 100:380, 290:430] = -850
    hu[:, 200:260, 120:180] = 40
    hu[:, 420:440, 240:270] = -1000
    expected = np.zeros(hu.shape, bool)
    expected[:, 102:398, 82:218] = expected[:, 102:378, 292:428] = True
    assert np.array_equal(paper_lungs(hu), expected)

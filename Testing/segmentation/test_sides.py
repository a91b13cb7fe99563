import numpy as np

from CovidScreenLib.segmentation.body import side_map


def test_touching_lungs_are_split_along_a_junction_line_off_the_midline():
    y, x = np.mgrid[:100, :160]
    junction = np.minimum(92, 80 + np.abs(y - 70) // 3)
    lung = (np.abs(x - 80) < 65) & (y > 10) & (y < 90) & ((y < 45) | (np.abs(x - 80) > 12))
    hu = np.where(lung, np.where(x == junction, -600, -880), 40)[None]
    sides = side_map(hu, lung[None], np.ones_like(hu, bool))[0]
    assert (sides[lung & (x < junction)] == 1).all()
    assert (sides[lung & (x > junction)] == 2).all()


def test_a_lone_lung_that_crosses_the_midline_stays_one_lung():
    y, x = np.mgrid[:100, :160]
    lung = (np.hypot(y - 50, x - 55) < 40)[None]
    assert (side_map(np.where(lung, -880, 40), lung, np.ones_like(lung))[lung] == 1).all()

from dataclasses import replace

import numpy as np

from CovidScreenLib.scans.gaps import find_padding, with_blanks_filled
from Testing.phantoms import phantom, positions_mm


def blanked(levels, value=0):
    hu = phantom().hu.copy()
    hu[levels] = value
    return with_blanks_filled(replace(phantom().scan, hu=hu))


def test_a_clean_scan_is_left_as_it_is():
    scan = phantom().scan
    assert with_blanks_filled(scan) is scan


def test_the_nearest_slices_fill_a_short_run():
    scan = blanked(np.s_[20:22])
    assert np.array_equal(scan.hu[19:23], phantom().hu[[19, 19, 22, 22]])
    assert scan.defects == () and "2 slices are blank" in scan.warnings[0]


def test_a_long_run_through_the_lungs_prevents_a_grade_and_one_above_them_does_not():
    assert "20 mm after slice 25 of 60" in blanked(np.s_[25:29]).defects[0]
    with_neck = phantom().hu[[*range(60), *[59] * 8]]
    with_neck[62:66] = 0
    assert with_blanks_filled(replace(phantom().scan, hu=with_neck)).defects == ()


def test_a_slice_is_blank_whatever_padding_surrounds_its_circle():
    _, y, x = positions_mm(phantom())
    assert "1 slice is blank" in blanked(30, np.where(np.hypot(y, x)[0] < 140, 0, -1024)).warnings[0]


def test_padding_is_even_and_reaches_the_border():
    _, y, x = positions_mm(phantom())
    outside, bulla = np.hypot(y, x) > 175, np.hypot(y, x + 70) < 20
    padding = find_padding(np.where(outside | bulla, -1024, phantom().hu))
    assert padding[:, outside[0]].mean() > 0.9
    assert not padding[:, np.hypot(y, x)[0] < 165].any()

import numpy as np
import pytest

from CovidScreenLib.scans.working_grid import WorkingVolume


def test_an_edge_comes_back_within_a_pixel_of_the_scan():
    y, x = np.ogrid[:300, :300]
    disk = (np.hypot(y - 140.3, x - 161.7) < 80)[None]
    volume = WorkingVolume.of(np.zeros(disk.shape, np.int16), (5, 0.6, 0.6))
    assert volume.hu.shape == (1, 120, 120)
    wrong = volume.enlarge(volume.share_of(disk)) != disk
    assert wrong.sum() < 0.15 * 2 * np.pi * 80


def test_many_thin_slices_are_averaged_and_come_back_in_their_place():
    slab = np.zeros((303, 90, 90), bool)
    slab[101:202] = True
    volume = WorkingVolume.of(np.where(slab, 0, -900).astype(np.int16), (1, 1.5, 1.5))
    assert (len(volume.hu), volume.slice_mm) == (101, 3)
    assert volume.hu[33].mean() == pytest.approx(-600)
    assert np.array_equal(volume.enlarge(volume.share_of(slab)), slab)


@pytest.mark.parametrize(("pixel_mm", "side"), [(1e-3, 80), (1e3, 533)])
def test_an_absurd_spacing_keeps_a_workable_size(pixel_mm, side):
    assert WorkingVolume.of(np.zeros((2, 64, 64), np.int16), (1, pixel_mm, pixel_mm)).hu.shape == (2, side, side)

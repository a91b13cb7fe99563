import numpy as np
import pytest

from CovidScreenLib.core.resampling import resize, smooth_noise
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from Testing.phantoms import phantom


def test_an_edge_comes_back_within_a_pixel_of_the_scan():
    y, x = np.ogrid[:300, :300]
    disk = (np.hypot(y - 140.3, x - 161.7) < 80)[None]
    volume = WorkingVolume.of(np.zeros(disk.shape, np.int16), (5, 0.6, 0.6))
    assert volume.hu.shape == (1, 120, 120)
    wrong = volume.enlarge(volume.share_of(disk)) != disk
    assert wrong.sum() < 0.15 * 2 * np.pi * 80


@pytest.mark.parametrize("pixel_mm", [0.7, 4])
def test_enlarging_only_around_what_is_filled_is_the_same_as_resizing_it_all(pixel_mm):
    volume = WorkingVolume.of(np.zeros((3, 200, 180), np.int16), (5, pixel_mm, pixel_mm))
    share = 0.4 * smooth_noise(volume.hu.shape, volume.spacing, 12, np.random.default_rng(0))
    mask = volume.enlarge(share)
    assert mask.any() and np.array_equal(mask, resize(share, mask.shape) > 0.5)
    within = np.zeros(mask.shape, np.uint8)
    within[1:, 20:150:2, 33:] = 2
    assert np.array_equal(volume.enlarge(share, within), mask & (within > 0))


def test_labels_come_back_in_their_place_and_only_within_the_mask():
    volume = WorkingVolume.of(np.zeros((2, 200, 200), np.int16), (5, 0.75, 0.75))
    labels = np.random.default_rng(0).integers(1, 3, volume.hu.shape, np.uint8)
    within = np.zeros(volume.scan_shape, bool)
    within[1, 31:90:2, 7:] = True
    assert np.array_equal(volume.enlarge_labels(labels, within), labels.repeat(2, 1).repeat(2, 2) * within)


@pytest.mark.parametrize("count", [100, 200, 201, 900])
@pytest.mark.parametrize(("step", "working_mm"), [(0.625, 2.5), (1.4, 2.8), (2, 2), (8, 8)])
def test_the_slices_thickness_does_not_depend_on_their_number(count, step, working_mm):
    hu = np.broadcast_to(np.arange(64, dtype=np.int16).reshape(8, 8), (count, 8, 8))
    assert WorkingVolume.of(hu, (step, 20, 20)).slice_mm == pytest.approx(working_mm)


def test_blank_ends_are_left_out_and_come_back_empty():
    hu = phantom().hu.copy()
    hu[:7], hu[50:] = 0, -1024
    volume = WorkingVolume.of(hu, phantom().spacing)
    assert len(volume.hu) == 43
    assert volume.enlarge(np.ones(volume.hu.shape)).all((1, 2)).nonzero()[0].tolist() == list(range(7, 50))


def test_slabs_and_shuffled_slices_are_taken_one_by_one():
    chest = phantom()
    shuffled = np.random.default_rng(0).permutation(chest.hu[10:])
    stacks = (chest.hu, chest.spacing), (chest.hu[20:30], chest.spacing), (shuffled, (1.5, 2, 2))
    volumes = [WorkingVolume.of(hu, spacing) for hu, spacing in stacks]
    assert [volume.continuity for volume in volumes] == [Continuity.VOLUME, Continuity.SLAB, Continuity.UNRELATED]
    assert len(volumes[2].hu) == len(shuffled)


def test_many_thin_slices_are_averaged_and_come_back_in_their_place():
    slab = np.zeros((303, 90, 90), bool)
    slab[101:202] = True
    grain = np.indices(slab.shape[1:]).sum(0) % 2 * 2 - 1
    volume = WorkingVolume.of((np.where(slab, 0, -900) + grain).astype(np.int16), (1, 1.5, 1.5))
    assert (len(volume.hu), volume.slice_mm) == (101, 3)
    assert volume.hu[33].mean() == pytest.approx(-600)
    assert np.array_equal(volume.enlarge(volume.share_of(slab)), slab)


@pytest.mark.parametrize(("pixel_mm", "side"), [(1e-3, 80), (1e3, 533)])
def test_an_absurd_spacing_keeps_a_workable_size(pixel_mm, side):
    assert WorkingVolume.of(np.zeros((2, 64, 64), np.int16), (1, pixel_mm, pixel_mm)).hu.shape == (2, side, side)

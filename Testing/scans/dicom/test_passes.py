"""One series that holds several passes or phases, and one volume that spans several series."""

import random
import re

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import as_enhanced, dicom_slices, save_slices
from Testing.scans.chest import PHANTOM, assert_is_phantom, assert_same_place, on_phantom_grid, rotated

SERIES = "1.2.3"


def scanned(image=PHANTOM.image, **tags):
    return dicom_slices(image, SeriesInstanceUID=SERIES, **tags)


def numbered(slices, keyword, every=1):
    for index, dataset in enumerate(slices):
        setattr(dataset, keyword, 1 + index // every)
    return slices


def read(slices, folder, series=None):
    save_slices(slices, folder)
    return read_scan(folder, series)


@pytest.mark.parametrize("seed", range(15))
def test_passes_that_overlap_by_any_amount_are_the_whole_chest(seed, tmp_path):
    chance = random.Random(seed)
    seams = [5, 7] if seed == 0 else chance.sample(range(1, 30), chance.randint(1, 4))
    starts, ends = [0, *sorted(seams)], [*sorted(seams), 30]
    numbers = chance.sample(range(1, 9), len(starts))
    slices = []
    for number, start, end in zip(numbers, starts, ends, strict=True):
        slices += scanned(AcquisitionNumber=number)[start : end + (chance.choice([0, 1, 2, 9]) if seed else 1)]
    chance.shuffle(slices)
    assert_is_phantom(read(slices, tmp_path))


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
def test_the_pass_with_most_lung_is_kept_whole_and_the_seam_is_named(told_by, tmp_path):
    lower, upper = scanned(PHANTOM.image + 1)[:11], scanned()[4:][::-1]
    slices = numbered(lower + upper, told_by, every=1 if told_by == "InstanceNumber" else 1000)
    for dataset in upper if told_by == "AcquisitionNumber" else ():
        dataset.AcquisitionNumber = 2
    scan = read(slices, tmp_path)
    np.testing.assert_array_equal(scan.hu, np.concatenate([PHANTOM.hu[:4] + 1, PHANTOM.hu[4:]]))
    assert ["overlapping passes" in warning for warning in scan.warnings] == [True]
    np.testing.assert_array_equal(read_scan(tmp_path, "2:1").hu, PHANTOM.hu[:11] + 1)


def test_passes_whose_slices_lie_between_each_others_are_not_interleaved(tmp_path):
    upper = scanned(AcquisitionNumber=2)[15:]
    for dataset in upper:
        dataset.ImagePositionPatient[2] += 5
    scan = read(scanned()[:22] + upper, tmp_path)
    assert scan.defects == ()
    assert len(scan.source.dicom_files) == 30
    np.testing.assert_array_equal(scan.hu[[0, 10, -1]], PHANTOM.hu[[0, 10, -1]])


def test_slices_that_were_scanned_again_fill_their_gap(tmp_path):
    slices = scanned()
    slices[12:14] = scanned(AcquisitionNumber=2)[12:14]
    scan = read(slices, tmp_path)
    assert_is_phantom(scan)
    assert scan.warnings == ()


def test_a_pass_at_another_angle_is_never_left_out_of_a_grade(tmp_path):
    scan = read(scanned()[:24] + scanned(rotated(PHANTOM.image, (5, 0, 0)))[22:], tmp_path)
    assert "orientation changes within the series" in scan.defects[0]
    assert read_scan(tmp_path, "2:1").defects == ()


PHASES = {
    "acquisition": lambda first, second: numbered(first + second, "AcquisitionNumber", every=30),
    "step and shoot": lambda first, second: numbered(first + second, "AcquisitionNumber", every=5),
    "an acquisition a slice": lambda first, second: numbered(first + second, "AcquisitionNumber"),
    "temporal position": lambda first, second: numbered(first + second, "TemporalPositionIdentifier", every=30),
    "instance number": lambda first, second: numbered(first + second[::-1], "InstanceNumber"),
    "time": lambda first, second: [*at("1200", first), *at("1201", second)],
    "one multi-frame file": lambda first, second: [as_enhanced(first + second)],
}


def at(time, slices):
    for dataset in slices:
        dataset.AcquisitionTime = time
    return slices


@pytest.mark.parametrize("told_by", PHASES)
def test_either_of_two_phases_can_be_chosen_as_the_warning_says(told_by, tmp_path):
    scan = read(PHASES[told_by](scanned(), scanned(PHANTOM.image + 9)), tmp_path)
    assert_is_phantom(scan)
    (offered,) = re.findall(r"UID ([\d.:]+)", scan.source.other_series)
    for wanted in (offered, "2:2"):
        second = read_scan(tmp_path, wanted)
        np.testing.assert_array_equal(second.hu, PHANTOM.hu + 9)
        assert (second.source.description, second.warnings) == ("DICOM series 2:2, 30 slices", ())
    assert_is_phantom(read_scan(tmp_path, f"{SERIES}:1"))


@pytest.mark.parametrize("own", [(), ("StudyInstanceUID",), ("StudyInstanceUID", "SeriesNumber")], ids=str)
def test_new_uids_on_every_slice(own, tmp_path):
    slices = scanned()
    for number, dataset in enumerate(slices):
        for keyword in ("SeriesInstanceUID", *own):
            setattr(dataset, keyword, number if keyword == "SeriesNumber" else uid.generate_uid())
    random.Random(0).shuffle(slices)
    scan = read(slices, tmp_path)
    assert_is_phantom(scan)
    assert scan.warnings == ()
    assert_is_phantom(read_scan(tmp_path, scan.source.series_uid))


def test_new_uids_on_every_slice_of_two_series_do_not_mix_them(tmp_path):
    slices = scanned() + scanned(PHANTOM.image + 9, SeriesNumber=3)
    for dataset in slices:
        dataset.SeriesInstanceUID = uid.generate_uid()
    assert_is_phantom(read(slices, tmp_path))
    np.testing.assert_array_equal(read_scan(tmp_path, "3").hu, PHANTOM.hu + 9)


def refined(image, factor, margin):
    """Finer pixels over a field that is `margin` of the old ones narrower on each side."""
    return sitk.Expand(
        image[margin : -margin or None, margin : -margin or None], (factor, factor, 1), sitk.sitkNearestNeighbor
    )


@pytest.mark.parametrize(("factor", "margin"), [(3, 0), (3, 2), (1, 2)])
@pytest.mark.parametrize("start", [20, 16], ids=["following", "overlapping"])
def test_a_field_of_view_that_changes(factor, margin, start, tmp_path):
    scan = read(scanned()[:20] + scanned(refined(PHANTOM.image, factor, margin))[start:], tmp_path)
    assert_same_place(scan.grid, PHANTOM.grid)
    inner = np.s_[:, margin : -margin or None, margin : -margin or None]
    np.testing.assert_array_equal(scan.hu[inner], PHANTOM.hu[inner])
    assert scan.defects == ()
    assert "field of view changes" in scan.warnings[-1]
    assert "tilt" not in str(scan.warnings)


def test_a_wider_field_of_view_is_not_cropped_to_the_commoner_one(tmp_path):
    scan = read(scanned()[:8] + scanned(PHANTOM.image[10:-10, 10:-10])[8:], tmp_path)
    np.testing.assert_array_equal(on_phantom_grid(scan.grid.image(scan.hu))[:8], PHANTOM.hu[:8])
    assert (scan.hu[8:, :10] == -1024).all()

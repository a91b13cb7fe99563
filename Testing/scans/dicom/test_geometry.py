import os
import random
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import Refusal
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Grid
from Testing.dicom_writer import decimals, dicom_slices, save_slices, tilted, write_dicom_series
from Testing.scans.chest import PHANTOM, assert_is_phantom, assert_same_place, dice, image_of, on_phantom_grid, rotated


@pytest.fixture
def slices():
    return dicom_slices(PHANTOM.image)


def read(slices, folder):
    save_slices(slices, folder)
    return read_scan(folder)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RPI", "LIP", "PIR", "ARI", "LPI"])
def test_any_patient_position_and_plane(orientation, tmp_path):
    write_dicom_series(sitk.DICOMOrient(PHANTOM.image, orientation), tmp_path)
    scan = read_scan(tmp_path)
    assert_is_phantom(scan)
    assert scan.warnings == ()
    by_itk = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert_same_place(scan.input_grid, Grid.of(by_itk))
    np.testing.assert_array_equal(on_phantom_grid(scan.on_input_grid(PHANTOM.opacities)), PHANTOM.opacities)


def test_oblique_slices_with_cosines_off_orthonormal(tmp_path):
    image = rotated(PHANTOM.image, (4, -3, 6))
    slices = dicom_slices(image)
    errors = np.random.default_rng(0).uniform(-1e-3, 1e-3, (len(slices), 6))
    for dataset, error in zip(slices, errors, strict=True):
        dataset.ImageOrientationPatient = decimals(np.array(dataset.ImageOrientationPatient) + error)
    scan = read(slices, tmp_path)
    np.testing.assert_array_equal(scan.hu, PHANTOM.hu)
    assert_same_place(scan.grid, Grid.of(image), within=0.003)
    np.testing.assert_allclose(scan.grid.axes.T @ scan.grid.axes, np.eye(3), atol=1e-9)
    assert scan.warnings == ()


@pytest.mark.parametrize("degrees", [15, -15])
def test_a_tilted_gantry_keeps_volumes_and_positions(degrees, tmp_path):
    image = tilted(PHANTOM.image, degrees)
    scan = read(dicom_slices(image), tmp_path)
    assert "gantry tilt of 15 degrees" in scan.warnings[0]
    lung_voxels = np.count_nonzero(sitk.GetArrayFromImage(tilted(image_of(PHANTOM.lungs), degrees)))
    assert lung_voxels * np.prod(scan.spacing) == pytest.approx(
        np.count_nonzero(PHANTOM.lungs) * np.prod(PHANTOM.spacing), rel=0.02
    )
    bright = np.argwhere(sitk.GetArrayViewFromImage(image) > 300)
    placed = scan.grid.position(np.argwhere(scan.hu > 300))
    assert np.abs(placed - Grid.of(image).position(bright)).max() <= PHANTOM.spacing[1] / 2
    mask = scan.on_input_grid((scan.hu > -400).astype(np.uint8))
    assert dice(on_phantom_grid(mask) > 0, PHANTOM.hu > -400) > 0.96


def test_shuffled_nested_nameless_files_among_strays(slices, tmp_path):
    random.Random(0).shuffle(slices)
    for number, dataset in enumerate(slices):
        dataset.InstanceNumber = number
    folder = tmp_path / "Müller 肺部 [1]"
    save_slices(slices[:9], folder / "a" / "b", "{}")
    files = save_slices(slices[9:], folder / "c", "1.2.{}")
    (folder / "README.TXT").write_text("Viewer")
    (folder / "empty").touch()
    (folder / "notes.dcm").write_text("Not DICOM")
    (folder / "._IM1.dcm").write_bytes(b"\0\5\26\7")
    shutil.copy(files[0], folder / "DICOMDIR")
    if os.name == "posix":
        (folder / "a" / "loop").symlink_to(folder)
        (folder / "dangling").symlink_to("absent")
    for path in (folder, folder / "DICOMDIR"):
        scan = read_scan(path)
        assert_is_phantom(scan)
        loop = "A link loops back to a folder above it, and was not followed."
        assert scan.warnings == ((loop,) if os.name == "posix" else ())


def test_repeated_slices_count_once(slices, tmp_path):
    scan = read([*slices, slices[7]], tmp_path)
    assert_is_phantom(scan)
    assert scan.warnings == ("1 slice was duplicated. Each was used once.",)
    save_slices(dicom_slices(PHANTOM.image, SeriesInstanceUID=slices[0].SeriesInstanceUID), tmp_path / "copy")
    assert_is_phantom(read_scan(tmp_path))


def test_two_volumes_that_nothing_tells_apart_are_refused(slices, tmp_path):
    others = dicom_slices(PHANTOM.image + 30, SeriesInstanceUID=slices[0].SeriesInstanceUID)
    assert "1 with different pixels" in read([*slices, others[3]], tmp_path).warnings[0]
    with pytest.raises(Refusal, match="different images at the same position"):
        read(slices + others, tmp_path)


def test_missing_slices_keep_the_others_in_place(slices, tmp_path):
    kept = np.delete(np.arange(len(slices)), [5, 12, 20])
    scan = read([slices[index] for index in kept], tmp_path)
    assert_same_place(scan.grid, PHANTOM.grid)
    np.testing.assert_array_equal(scan.hu[kept], PHANTOM.hu[kept])
    assert any(np.array_equal(scan.hu[12], PHANTOM.hu[neighbour]) for neighbour in (11, 13))
    assert scan.warnings[0].startswith("3 slices are missing")
    assert scan.defects == ()


def test_uneven_steps(slices, tmp_path):
    heights = np.cumsum([0, *([4, 7, 9.5] * 10)])[: len(slices)]
    for dataset, height in zip(slices, heights, strict=True):
        dataset.ImagePositionPatient[2] = height
    scan = read(slices, tmp_path)
    assert "uneven, from 4 to 9.5 mm" in scan.warnings[0]
    for pixels, height in zip(PHANTOM.hu, heights, strict=True):
        np.testing.assert_array_equal(scan.hu[round(height / scan.spacing[0])], pixels)


def test_rounded_positions_are_even(slices, tmp_path):
    for index, dataset in enumerate(slices):
        dataset.ImagePositionPatient[2] = round(index * 0.625, 1)
    scan = read(slices, tmp_path)
    np.testing.assert_array_equal(scan.hu, PHANTOM.hu)
    assert scan.warnings == ()


def test_a_large_gap_is_a_defect_only_through_the_lungs(slices, tmp_path):
    assert "gap of 40 mm after slice 12 of 27" in read(slices[:12] + slices[15:], tmp_path / "through").defects[0]
    below = dicom_slices(PHANTOM.image, SeriesInstanceUID=slices[0].SeriesInstanceUID)[0]
    below.ImagePositionPatient[2] = PHANTOM.grid.origin[2] - 60
    scan = read([below, *slices], tmp_path / "below")
    assert scan.defects == ()
    assert "gap of 60 mm after slice 1 of 31, outside the lungs" in scan.warnings[1]


def test_an_absurd_position_is_refused(slices, tmp_path):
    slices[3].ImagePositionPatient[2] = 1e7
    with pytest.raises(Refusal, match="positions are damaged"):
        read(slices, tmp_path)


@pytest.mark.parametrize(
    ("keyword", "defect"), [("PixelSpacing", "no voxel spacing"), ("ImagePositionPatient", "no slice positions")]
)
def test_headers_without_geometry_are_not_graded(keyword, defect, slices, tmp_path):
    for dataset in slices:
        delattr(dataset, keyword)
    scan = read(slices[::-1], tmp_path)
    np.testing.assert_array_equal(scan.hu, PHANTOM.hu)
    assert defect in scan.defects[0]


def test_decimal_commas_in_headers(slices, tmp_path):
    for path in save_slices(slices, tmp_path):
        path.write_bytes(path.read_bytes().replace(b"4.0\\5.0", b"4,0\\5,0").replace(b"-1024.0", b"-1024,0"))
        assert b"4,0\\5,0" in path.read_bytes()
    assert_is_phantom(read_scan(tmp_path))


def test_one_file_is_one_slice(slices, tmp_path):
    scan = read_scan(save_slices(slices, tmp_path)[15])
    np.testing.assert_array_equal(scan.hu, PHANTOM.hu[15:16])
    assert_same_place(scan.grid, Grid.of(PHANTOM.image[:, :, 15:16]))


def test_the_real_study_whole_and_with_gaps(shared_data, tmp_path):
    folder = shared_data / "dicom" / "covid_P001"
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    by_itk, scan = sitk.ReadImage(files), read_scan(folder)
    np.testing.assert_array_equal(scan.hu, sitk.GetArrayViewFromImage(by_itk))
    assert_same_place(scan.input_grid, Grid.of(by_itk))
    for file in files[:25] + files[30:]:
        shutil.copy(file, tmp_path)
    scan = read_scan(tmp_path)
    assert ["gap of 36 mm" in defect for defect in scan.defects] == [True]

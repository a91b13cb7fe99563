"""Whole analyses of one patient, stored in the ways that most change what the pipeline is given."""

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import analyze
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.scan import Grid
from Testing.dicom_writer import dicom_slices, save_slices, tilted, write_dicom_series
from Testing.scans.chest import assert_same_place, dice, rotated

PHANTOM = make_phantom(right_percent=15, spacing=(5.0, 2.5, 2.5))
METHODS = {"lungs": "unsupervised", "opacities": "spcnn"}


def with_missing_slices(image, folder):
    save_slices([dataset for index, dataset in enumerate(dicom_slices(image)) if index not in (14, 27, 40)], folder)


def with_uneven_steps(image, folder):
    save_slices([dataset for index, dataset in enumerate(dicom_slices(image)) if index < 30 or index % 3], folder)


FORMS = {
    "tilted": lambda image, folder: write_dicom_series(tilted(image, 15), folder),
    "oblique": lambda image, folder: write_dicom_series(rotated(image, (4, -3, 6)), folder),
    "missing slices": with_missing_slices,
    "uneven steps": with_uneven_steps,
}


@pytest.fixture(scope="module")
def clean():
    return analyze(PHANTOM.image, **METHODS)


def assert_same(result, clean):
    assert result.grade == clean.grade == "MiNCP"
    assert result.involvement_percent == pytest.approx(clean.involvement_percent, abs=0.5)
    assert result.lung_volume_ml == pytest.approx(clean.lung_volume_ml, rel=0.02)


@pytest.mark.parametrize("form", FORMS)
def test_the_unsupervised_methods_give_the_same_result(form, clean, tmp_path):
    FORMS[form](PHANTOM.image, tmp_path)
    assert_same(analyze(tmp_path, **METHODS), clean)


def test_the_default_methods_give_the_same_result_under_tilt(tmp_path):
    FORMS["tilted"](PHANTOM.image, tmp_path)
    assert_same(analyze(tmp_path), analyze(PHANTOM.image))


def test_a_gap_through_the_lungs_is_measured_but_not_graded(tmp_path):
    slices = dicom_slices(PHANTOM.image)
    save_slices(slices[:25] + slices[33:], tmp_path)
    result = analyze(tmp_path, **METHODS)
    assert result.grade is None
    assert "gap of 45 mm" in result.not_graded_because
    assert result.lung_volume_ml["total"] > 1000


def test_saved_masks_lie_on_a_sagittal_inputs_grid(clean, tmp_path):
    image = sitk.DICOMOrient(PHANTOM.image, "AIR")
    sitk.WriteImage(image, tmp_path / "chest.nrrd")
    result = analyze(tmp_path / "chest.nrrd", **METHODS)
    result.save(tmp_path / "out", report=False)
    lungs = sitk.ReadImage(tmp_path / "out" / "lungs.nii.gz")
    assert_same_place(Grid.of(lungs), Grid.of(image))
    assert dice(sitk.GetArrayFromImage(sitk.DICOMOrient(lungs, "LPS")) == 1, PHANTOM.lungs == 1) > 0.9
    np.testing.assert_array_equal(result.opacities, clean.opacities)

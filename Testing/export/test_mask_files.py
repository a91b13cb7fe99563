import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib.export.mask_files import write_compressed, write_nrrd
from CovidScreenLib.scans.scan import Grid
from Testing.scans.chest import PHANTOM, assert_same_place, image_of, rotated

LUNGS = image_of(PHANTOM.lungs)


def assert_itk_reads_it_back(image, path, write=write_compressed):
    write(image, path)
    read = sitk.ReadImage(path)
    assert_same_place(Grid.of(read), Grid.of(image), within=1e-4)
    np.testing.assert_array_equal(sitk.GetArrayViewFromImage(read), sitk.GetArrayViewFromImage(image), strict=True)


def write_layers(image, path):
    write_nrrd(*np.moveaxis(sitk.GetArrayFromImage(image), -1, 0), Grid.of(image), {}, path)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.sampled_from(["LPS", "RAS", "RPI", "LIP", "PIR", "ARI", "LPI"]), st.tuples(*[st.integers(-40, 40)] * 3))
def test_any_orientation_is_written_as_itk_reads_it(tmp_path_factory, orientation, degrees):
    image = rotated(sitk.DICOMOrient(LUNGS, orientation), degrees)
    assert_itk_reads_it_back(image, tmp_path_factory.getbasetemp() / "肺.nii.gz")
    assert_itk_reads_it_back(
        sitk.Compose(image, image * 2), tmp_path_factory.getbasetemp() / "肺.seg.nrrd", write_layers
    )


@pytest.mark.parametrize(
    "image",
    [PHANTOM.image, sitk.Cast(LUNGS, sitk.sitkFloat32) / 3, sitk.Flip(LUNGS[:, :, 15], (True, False))],
    ids=["a scan", "fractions", "a bare slice"],
)
def test_other_types_and_dimensions(image, tmp_path):
    assert_itk_reads_it_back(image, tmp_path / "a.nii.gz")


def test_cosines_slightly_off_orthonormal_are_kept(tmp_path):
    image = sitk.Image(LUNGS)
    image.SetDirection((1, 0.001, 0, 0, 1, 0.001, 0, 0, 1))
    write_compressed(image, tmp_path / "a.nii.gz")
    assert_same_place(Grid.of(sitk.ReadImage(tmp_path / "a.nii.gz")), Grid.of(image), within=0.002)

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import Refusal
from CovidScreenLib.scans.hounsfield import require_hounsfield
from CovidScreenLib.scans.reading import read_scan
from Testing.scans.chest import PHANTOM, image_of


def noise(hu, deviation):
    return np.random.default_rng(0).normal(0, deviation, hu.shape)


def padded(values, padding):
    values = values.copy()
    values[:, : values.shape[1] // 5] = padding
    return values


NOT_HU = {
    "shifted": (lambda hu: (hu + 1024).astype(np.uint16), r"HU \+ 1024"),
    "shifted with padding": (lambda hu: padded(hu + 1024, -2000), r"HU \+ 1024"),
    "shifted padding": (lambda hu: padded(hu, -2000) + 1024, r"HU \+ 1024"),
    "shifted twice": (lambda hu: hu - 1024, "second rescale intercept"),
    "lung window": (lambda hu: np.interp(hu, (-1350, 150), (0, 255)).astype(np.uint8), "8-bit"),
    "wide window": (lambda hu: np.interp(hu, (-1000, 400), (0, 255)).astype(np.float32), "8-bit"),
    "soft tissue window": (lambda hu: hu.clip(-160, 240), "windowed"),
    "normalised": (lambda hu: (hu - hu.mean()) / hu.std(), "normalised"),
    "MR": (lambda hu: np.abs((hu > -300) * 400 + noise(hu, 90)).astype(np.int16), "MR"),
    "PET": (lambda hu: np.exp((hu > -300) * 7 + noise(hu, 1)).astype(np.float32), "PET"),
    "label map": (lambda hu: np.digitize(hu, (-600, -200, 200)).astype(np.uint8), "label map"),
    "binary mask": (lambda hu: (hu > -300) * np.uint8(255), "label map"),
    "atlas": (lambda hu: (hu > -300) * np.arange(1, len(hu) + 1, dtype=np.uint8)[:, None, None], "label map"),
    "blank": (lambda hu: np.zeros_like(hu), "blank"),
    "all NaN": (lambda hu: np.full(hu.shape, np.nan), "blank"),
}


@pytest.mark.parametrize("kind", NOT_HU)
def test_what_is_not_hounsfield_is_refused_as_what_it_seems(kind):
    alter, seems = NOT_HU[kind]
    with pytest.raises(Refusal, match=seems):
        read_scan(image_of(alter(PHANTOM.hu)))


def test_real_scans_that_are_not_hounsfield_are_refused(shared_data):
    for name in ("covid_ricord000082", "nodule_lidc0001", "head_neck", "normal_001"):
        hu = sitk.GetArrayFromImage(sitk.ReadImage(str(shared_data / "chests" / f"{name}.nii.gz")))[::4]
        for alter, seems in NOT_HU.values():
            with pytest.raises(Refusal, match=seems):
                require_hounsfield(alter(hu), name)


def test_every_real_scan_and_each_annotated_slice_is_accepted_as_itk_reads_it(shared_data):
    paths = [*shared_data.glob("*/ct/*.nii.gz"), *shared_data.glob("chests/*.nii.gz")]
    assert len(paths) == 44
    for path in paths:
        scan = read_scan(path)
        assert scan.warnings == scan.defects == ()
        if path.parts[-3] == "annotated_slices":
            for index in range(len(scan.hu)):
                require_hounsfield(scan.hu[index : index + 1], f"Slice {index} of {path.name}")
        if path.name in ("abdomen.nii.gz", "slab_46.nii.gz"):
            expected = sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(str(path)), "LPS"))
            np.testing.assert_array_equal(scan.hu, expected.clip(-1024))

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from CovidScreenLib.classification.pictures import Modality, as_bytes, in_lung_window, lung_window_bytes, read_picture
from CovidScreenLib.core.notices import Refusal
from Testing.dicom_writer import dicom_slices

RAMP = np.add.outer(np.arange(32) * 6, np.arange(70)).astype(np.uint8)


def save_dicom(path, pixels, **tags):
    (dataset,) = dicom_slices(sitk.GetImageFromArray(np.zeros((1, *pixels.shape), np.int16)))
    dataset.set_pixel_data(pixels, tags.pop("photometric", "MONOCHROME2"), tags.pop("bits", 8 * pixels.itemsize))
    dataset.update({"RescaleIntercept": 0, "RescaleSlope": 1} | tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.png", Image.fromarray(RAMP)),
        ("a.PNG", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("twelve bits.png", Image.fromarray(RAMP.astype(np.uint16) * 16)),
        ("a.png", Image.fromarray(RAMP).convert("RGBA")),
        ("a.png", Image.fromarray(RAMP).convert("P")),
        ("a.jpg", Image.fromarray(RAMP).convert("RGB")),
    ],
)
def test_every_depth_and_colour_mode_gives_one_picture(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_allclose(read_picture(tmp_path / name).grey, RAMP / 255, atol=0.02 if "jpg" in name else 1e-6)


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(RAMP[::-1, ::-1]).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read_picture(tmp_path / "a.png").grey, RAMP / 255, atol=1e-6)


@pytest.mark.parametrize("sop_class", ["1.2.840.10008.5.1.4.1.1.1", "1.2.840.10008.5.1.4.1.1.1.1"])
@pytest.mark.parametrize(
    ("pixels", "tags"),
    [
        (RAMP, {}),
        (RAMP.astype(np.uint16) * 257, {}),
        (255 - RAMP, {"photometric": "MONOCHROME1"}),
        (4095 - RAMP.astype(np.uint16) * 16, {"photometric": "MONOCHROME1", "bits": 12}),
        (2000 - RAMP.astype(np.int16) * 16, {"photometric": "MONOCHROME1", "bits": 14}),
        (
            4095 - RAMP.astype(np.uint16) * 16,
            {"photometric": "MONOCHROME1", "RescaleSlope": 2.5, "RescaleIntercept": -7},
        ),
    ],
)
def test_dicom_x_rays_inverted_or_not(tmp_path, pixels, tags, sop_class):
    picture = read_picture(
        save_dicom(tmp_path / "IM1", pixels, Modality="DX", SOPClassUID=sop_class, **tags), Modality.CT
    )
    np.testing.assert_allclose(picture.grey, RAMP / 255, atol=1e-5)
    assert picture.modality is Modality.XRAY


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
def test_a_ct_slice_is_windowed_and_cut_to_the_body(tmp_path, photometric):
    stored = np.zeros((40, 40), np.uint16)
    stored[10:30, 5:35], stored[15:25, 10:18], stored[36:38] = 1274, 174, 1100
    picture = read_picture(save_dicom(tmp_path / "a.dcm", stored, RescaleIntercept=-1024, photometric=photometric))
    assert (picture.modality, picture.box) == (Modality.CT, (slice(10, 30), slice(5, 35)))
    assert (picture.hu[20, 12], picture.grey[20, 12], picture.grey[11, 6]) == pytest.approx((-850, 300 / 1400, 1))


def test_what_is_no_x_ray_or_ct_slice_is_refused_by_name(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:70])
    (tmp_path / "cut.dcm").write_bytes(save_dicom(tmp_path / "whole.dcm", RAMP).read_bytes()[:-900])
    Image.new("L", (32, 32)).save(tmp_path / "blank.png")
    Image.fromarray(RAMP[:4]).save(tmp_path / "thin.png")
    save_dicom(tmp_path / "mr.dcm", RAMP, Modality="MR")
    causes = {
        "cut.png": "damaged",
        "cut.dcm": "damaged",
        "blank.png": "blank",
        "thin.png": "pixels",
        "mr.dcm": "MR",
        "no.png": "exist",
    }
    for name, cause in causes.items():
        with pytest.raises(Refusal, match=f"{name}.*{cause}"):
            read_picture(tmp_path / name)


def test_a_volume_is_windowed_as_its_slices_are():
    hu = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 64, 512), np.int16) // np.int16([[[1]], [[16]]])
    assert np.array_equal(lung_window_bytes(hu), as_bytes(in_lung_window(hu)))

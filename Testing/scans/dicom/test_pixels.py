import contextlib
import os
import threading
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import encaps, uid

from CovidScreenLib import Refusal
from CovidScreenLib.scans.archives import PlainFile
from CovidScreenLib.scans.dicom import pixels
from CovidScreenLib.scans.dicom.headers import read_frames
from CovidScreenLib.scans.dicom.pixels import read_slices
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import as_enhanced, compress, dicom_slices, save_slices, store_pixels
from Testing.scans.chest import PHANTOM, assert_is_phantom, in_the_shell

COMPRESSED = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
PLAIN = [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def variously_scaled(signed):
    slices = dicom_slices(PHANTOM.image)
    for index, dataset in enumerate(slices):
        intercept = 7 * index if signed else -1024 - 7 * index
        store_pixels(dataset, PHANTOM.hu[index], (1, 0.5, 0.25)[index % 3], intercept, signed)
    return slices


def encode(dataset, syntax, scratch):
    if syntax.is_compressed:
        compress(dataset, syntax, scratch)
        return
    dataset.file_meta.TransferSyntaxUID = syntax
    if not syntax.is_little_endian:
        dataset.PixelData = np.frombuffer(dataset.PixelData, np.int16).byteswap().tobytes()


@pytest.mark.parametrize("syntax", COMPRESSED + PLAIN, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(("enhanced", "signed"), [(False, True), (False, False), (True, True)])
def test_every_transfer_syntax_with_a_rescale_for_each_slice(syntax, enhanced, signed, tmp_path):
    slices = variously_scaled(signed)
    datasets = [as_enhanced(slices[1::2] + slices[::2])] if enhanced else slices
    for dataset in datasets:
        encode(dataset, syntax, tmp_path)
    files = save_slices(datasets, tmp_path)
    assert_is_phantom(read_scan(files[0] if enhanced else tmp_path))


def test_the_first_slice_is_decoded_before_any_other_thread_enters_itk(tmp_path, monkeypatch):
    slices, read_image, threads = dicom_slices(PHANTOM.image)[:4], sitk.ReadImage, []
    for dataset in slices:
        encode(dataset, uid.JPEGLSLossless, tmp_path)
    frames = [frame for path in save_slices(slices, tmp_path) for frame in read_frames(PlainFile(path))]
    monkeypatch.setattr(sitk, "ReadImage", lambda *a, **k: threads.append(threading.get_ident()) or read_image(*a, **k))
    decoded = read_slices(frames)
    next(decoded)
    assert threads == [threading.get_ident()]
    assert len(list(decoded)) == 3


@pytest.mark.parametrize(("bits", "precision"), [(12, 12), (12, 16), (16, 16)])
@pytest.mark.parametrize("signed", [False, True])
def test_jpeg_lossless_is_the_same_with_and_without_imagecodecs(bits, precision, signed, tmp_path, monkeypatch):
    (dataset,), hu = dicom_slices(PHANTOM.image[:, :, 15:16]), PHANTOM.hu[15]
    store_pixels(dataset, hu, 1, 0 if signed else -1024, signed)
    stored = dataset.pixel_array.view(np.uint16) & (2**precision - 1)
    dataset.BitsStored, dataset.HighBit, dataset.file_meta.TransferSyntaxUID = bits, bits - 1, uid.JPEGLosslessSV1
    stream = imagecodecs.jpeg8_encode(stored, lossless=True, predictor=1, bitspersample=precision)
    dataset.add_new("PixelData", "OB", encaps.encapsulate([bytes(stream)]))
    frames = read_frames(PlainFile(*save_slices([dataset], tmp_path)))
    with monkeypatch.context() as without_itk:
        without_itk.delattr(sitk, "ReadImage")
        np.testing.assert_array_equal(*read_slices(frames), hu)
    monkeypatch.setattr(pixels, "_HAS_IMAGECODECS", False)
    np.testing.assert_array_equal(*read_slices(frames), hu)


def test_enhanced_ct_in_several_files(tmp_path):
    slices = variously_scaled(True)
    save_slices([as_enhanced(slices[10:]), as_enhanced(slices[:10])], tmp_path)
    assert_is_phantom(read_scan(tmp_path))


def test_files_without_a_preamble(tmp_path):
    for number, dataset in enumerate(dicom_slices(PHANTOM.image)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(number), implicit_vr=True)
    assert_is_phantom(read_scan(tmp_path))


@pytest.mark.parametrize(("stored", "declared"), [(63536, False), (4095, True)])
def test_dense_padding_becomes_air(stored, declared, tmp_path):
    slices, expected = dicom_slices(PHANTOM.image), PHANTOM.hu.astype(int)
    expected[:, :3] = stored - 1024
    for dataset, hu in zip(slices, expected, strict=True):
        store_pixels(dataset, hu, signed=False)
        if declared:
            dataset.add_new("PixelPaddingValue", "US", stored)
    save_slices(slices, tmp_path)
    expected[:, :3] = -1024
    np.testing.assert_array_equal(read_scan(tmp_path).hu, expected)


def test_a_lost_intercept_is_refused(tmp_path):
    save_slices(dicom_slices(PHANTOM.image, RescaleIntercept=None), tmp_path)
    with pytest.raises(Refusal, match=r"HU \+ 1024"):
        read_scan(tmp_path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1], ids=lambda syntax: syntax.keyword)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_cut_anywhere_is_named(syntax, tmp_path):
    slices = dicom_slices(PHANTOM.image)[14:17]
    encode(slices[-1], syntax, tmp_path)
    last = save_slices(slices, tmp_path)[-1]
    size = last.stat().st_size
    for kept in [size - 10, size // 2, *range(1300, -1, -13)]:
        os.truncate(last, kept)
        try:
            said = " ".join(in_the_shell(read_scan(tmp_path).defects))
        except Refusal as refusal:
            said = str(refusal)
        assert "IM0003.dcm" in said, kept
        assert "cut off" in said


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_of_pydicoms_samples_is_read_or_refused():
    read = set()
    for path in SAMPLES.rglob("*"):
        with contextlib.suppress(Refusal):
            read_scan(path)
            read.add(path.name)
    assert {"CT_small.dcm", "693_J2KI.dcm"} <= read
    assert not [name for name in read if name.startswith(("MR", "SC", "rt", "liver"))]
    with pytest.raises(Refusal, match=r"MR_small\.dcm holds no CT volume, only an MR image"):
        read_scan(SAMPLES / "MR_small.dcm")


def test_jpeg_extended_is_decoded_and_is_lossy_whatever_its_header_says(tmp_path):
    dataset, sample = dicom_slices(PHANTOM.image)[0], pydicom.dcmread(SAMPLES / "JPGExtended.dcm")
    dataset.update(sample.group_dataset(0x0028))
    dataset.file_meta.TransferSyntaxUID, dataset["PixelData"] = uid.JPEGExtended12Bit, sample["PixelData"]
    del dataset.LossyImageCompression
    (frame,) = read_frames(PlainFile(save_slices([dataset], tmp_path)[0]))
    (expected,) = sitk.GetArrayFromImage(sitk.ReadImage(SAMPLES / "JPGExtended.dcm")) - 1024.0
    assert np.array_equal(*read_slices([frame]), expected) and frame.is_lossy

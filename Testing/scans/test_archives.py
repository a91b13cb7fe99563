import errno
import os
import shutil
import signal
import struct
import sys
import tempfile
import threading
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress

import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from pydicom import uid

from CovidScreenLib import Refusal
from CovidScreenLib.cli.main import main
from CovidScreenLib.scans import archives
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import as_enhanced, compress, dicom_slices, save_slices, write_dicom_series
from Testing.scans.chest import PHANTOM, assert_is_phantom

FLAGS, METHOD, UNPACKED_SIZE = 8, 10, 24
"""Offsets in an entry of a zip's index."""
BZIP2_BLOCK_START = b"1AY&SY"


def zipped(folder, method=zipfile.ZIP_DEFLATED, name="study/{}"):
    path = folder.with_name("Müller 肺.ZIP")
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(folder.iterdir()):
            archive.writestr(name.format(file.name), file.read_bytes())
        archive.writestr("__MACOSX/study/._ct.nii.gz", b"\0\5\26\7")
        archive.writestr("viewer/README.TXT", "Viewer")
    shutil.rmtree(folder)
    return path


@pytest.fixture
def study(tmp_path):
    return write_dicom_series(PHANTOM.image, tmp_path / "study")[0].parent


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zipped_study_is_read_without_a_file_being_written(method, study, scratch):
    scratch.rmdir()
    scan = read_scan(zipped(study, method))
    assert_is_phantom(scan)
    assert scan.warnings == ()
    assert patient_identity(scan.source)["ID"] == "PHANTOM-1"


@pytest.mark.parametrize("name", ["./{}", "a\\b\\{}", "../{}", "/{}", "all alike"])
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_however_the_files_are_named(name, study):
    assert_is_phantom(read_scan(zipped(study, name=name)))


def test_compressed_slices_leave_no_identifier_in_the_temporary_folder(tmp_path, scratch):
    dataset = as_enhanced(dicom_slices(PHANTOM.image))
    compress(dataset, uid.JPEGLSLossless, tmp_path)
    archive, seen = zipped(save_slices([dataset], tmp_path / "study")[0].parent), []

    def look(*_):
        for path in scratch.glob("*/*"):
            with suppress(FileNotFoundError):  # Another thread is replacing it with its next slice.
                seen.append(path.read_bytes())

    scan = read_scan(archive, progress=look)
    assert_is_phantom(scan)
    assert seen and not any(b"Doe" in content or b"PHANTOM" in content for content in seen)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mhd", ".hdr"])
def test_a_zipped_image_file(extension, tmp_path, scratch):
    (tmp_path / "study").mkdir()
    sitk.WriteImage(PHANTOM.image, tmp_path / "study" / f"ct{extension}")
    assert_is_phantom(read_scan(zipped(tmp_path / "study")))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.nii", "b.nrrd"], "2 image files, such as a.nii and b.nrrd"),
        (["a.zip"], "other zip files"),
        ([], "no DICOM"),
    ],
)
def test_a_zip_without_one_scan_says_what_it_holds(names, message, tmp_path):
    (tmp_path / "study").mkdir()
    for name in names:
        (tmp_path / "study" / name).touch()
    with pytest.raises(Refusal, match=message):
        read_scan(zipped(tmp_path / "study"))


@pytest.mark.parametrize(
    ("offset", "layout", "value", "message"),
    [(FLAGS, "<H", 1, "password"), (METHOD, "<H", 9, "Deflate64"), (UNPACKED_SIZE, "<I", 4 * 10**9, "limit is 10 GB")],
)
def test_what_the_index_rules_out_is_refused(offset, layout, value, message, study):
    archive = zipped(study)
    content = bytearray(archive.read_bytes())
    entry = len(content)
    for _ in range(3):
        entry = content.rindex(b"PK\1\2", 0, entry)
        struct.pack_into(layout, content, entry + offset, value)
    archive.write_bytes(content)
    with pytest.raises(Refusal, match=message):
        read_scan(archive)


def test_too_many_files_are_refused(study, monkeypatch):
    monkeypatch.setattr(archives, "MOST_FILES", 31)
    with pytest.raises(Refusal, match="32 files, where the limit is 31"):
        read_scan(zipped(study))


def test_damage_is_refused(study):
    archive = zipped(study, zipfile.ZIP_STORED)
    content = bytearray(archive.read_bytes())
    content[8000] ^= 1
    archive.write_bytes(content)
    with pytest.raises(Refusal, match=r"IM0001\.dcm .*damaged"):
        read_scan(archive)
    os.truncate(archive, len(content) // 2)
    with pytest.raises(Refusal, match=r"\.ZIP .*cut off"):
        read_scan(archive)


def test_damaged_bzip2_is_refused(study):
    archive = zipped(study, zipfile.ZIP_BZIP2)
    content = bytearray(archive.read_bytes())
    content[3000] ^= 1
    archive.write_bytes(content)
    with pytest.raises(Refusal, match="damaged"):
        read_scan(archive)


@pytest.mark.parametrize("wanted", [10, -1])
def test_damage_that_lengthens_a_bzip2_block_is_refused(wanted, tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("slice", bytes(range(256)) * 400)
        archive.getinfo("slice").file_size = 50_000
    content = bytearray(path.read_bytes())
    content[content.index(BZIP2_BLOCK_START) + len(BZIP2_BLOCK_START)] ^= 1  # The block's checksum.
    path.write_bytes(content)
    with archives.open_zip(path) as (file,), pytest.raises(Refusal, match="damaged"), file.open() as stream:
        stream.read(wanted)


@pytest.mark.parametrize("stated_size", [30_000_000, 1000])
def test_bzip2_is_unpacked_no_further_than_it_is_read_or_than_its_index_says(stated_size, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("zeros", bytes(30_000_000))
        archive.getinfo("zeros").file_size = stated_size
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="no DICOM"):
            read_scan(tmp_path / "a.zip")
        with archives.open_zip(tmp_path / "a.zip") as (file,):
            assert file.unpack(tmp_path).stat().st_size == stated_size
        assert tracemalloc.get_traced_memory()[1] < 15e6
    finally:
        tracemalloc.stop()


def test_a_thread_waits_until_another_has_closed_its_file(study):
    order = []

    def read(file):
        with file.open():
            order.append("second opened")

    with archives.open_zip(zipped(study)) as (first, second, *_):
        thread = threading.Thread(target=read, args=[second])
        with first.open():
            thread.start()
            thread.join(0.2)
            order.append("first closed")
        thread.join()
    assert order == ["first closed", "second opened"]


@contextmanager
def no_room():
    import resource

    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.skipif(sys.platform == "win32", reason="Needs a limit on file size")
def test_a_full_temporary_folder_is_our_failure_and_not_the_scans(tmp_path, scratch):
    (dataset,) = dicom_slices(PHANTOM.image[:, :, 15:16])
    compress(dataset, uid.JPEGLSLossless, tmp_path)
    (tmp_path / "study").mkdir()
    sitk.WriteImage(PHANTOM.image, tmp_path / "study" / "ct.nrrd")
    for path in (*save_slices([dataset], tmp_path), zipped(tmp_path / "study")):
        with pytest.raises(OSError, match="temporary folder cannot be written: File too large") as caught, no_room():
            read_scan(path)
        assert caught.value.errno == errno.EFBIG
    assert not list(scratch.iterdir())


def test_the_command_names_a_temporary_folder_that_fails(tmp_path, scratch):
    (dataset,) = dicom_slices(PHANTOM.image[:, :, 15:16])
    compress(dataset, uid.JPEGLSLossless, tmp_path)
    (path,) = save_slices([dataset], tmp_path)
    scratch.rmdir()
    run = CliRunner().invoke(main, ["analyze", str(path), "--out", str(tmp_path / "out")])
    assert run.exit_code == 2
    assert run.stderr.splitlines()[-1].startswith("Refused: The temporary folder cannot be written")

import errno
import os
import sys

import pytest

from CovidScreenLib import Refusal
from CovidScreenLib.scans.folders import DEEPEST_LEVEL, files_under
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import dicom_slices, save_slices, write_dicom_series
from Testing.scans.chest import PHANTOM, assert_is_phantom, in_the_shell

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege there")


@pytest.fixture
def study(tmp_path):
    slices = dicom_slices(PHANTOM.image)
    save_slices(slices[:27], tmp_path / "study" / "lower")
    save_slices(slices[27:], tmp_path / "study" / "upper")
    return tmp_path / "study"


@pytest.fixture
def lock(monkeypatch):
    """Permissions would not stop the administrator, as whom tests often run."""
    locked, scandir = set(), os.scandir

    def refusing(path):
        if path in locked:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    return locked.add


def test_an_unreadable_sub_folder_gives_no_grade_from_the_rest(study, lock):
    lock(study / "upper")
    defects = read_scan(study).defects
    assert in_the_shell(defects) == [
        "upper cannot be read (Permission denied), and may hold slices. Mend or remove it."
    ]
    assert "upper" not in str(defects[0].as_json())
    with pytest.raises(Refusal, match="upper cannot be read"):
        files_under(study)
    lock(study / "lower")
    with pytest.raises(Refusal, match="lower cannot be read: Permission denied"):
        read_scan(study)


def test_a_disks_own_locked_folders_hide_nothing(study, lock):
    (study / "lost+found").mkdir()
    lock(study / "lost+found")
    assert_is_phantom(read_scan(study))


@needs_links
@pytest.mark.parametrize(("name", "target"), [("more", "more"), ("IM0031.dcm", "absent"), ("part 3", "absent")])
def test_a_broken_link_that_may_stand_for_slices_gives_no_grade(name, target, study):
    (study / name).symlink_to(target)
    scan = read_scan(study)
    assert len(scan.hu) == 30
    assert in_the_shell(scan.defects)[0].startswith(f"{name} cannot be read")
    with pytest.raises(Refusal, match=f"{name} cannot be read"):
        read_scan(study / name)


@needs_links
def test_a_link_upwards_is_named_and_brings_in_no_other_patient(study):
    write_dicom_series(PHANTOM.image, study.parent / "other", PatientID="SECOND")
    (study / "upper" / "up").symlink_to("../..")
    (study / "again").symlink_to("lower")
    scan = read_scan(study)
    assert_is_phantom(scan)
    assert in_the_shell(scan.warnings) == ["The link up loops back to a folder above it, and was not followed."]


def test_a_folder_copied_into_itself_is_named_and_not_searched_to_the_end(tmp_path):
    deepest = tmp_path.joinpath(*"a" * DEEPEST_LEVEL)
    deepest.mkdir(parents=True)
    (deepest / "file").touch()
    assert files_under(tmp_path) == [deepest / "file"]
    (deepest / "a").mkdir()
    with pytest.raises(Refusal, match="more than 40 folders deep"):
        files_under(tmp_path)

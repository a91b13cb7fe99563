import errno
import os
import random
import shutil
import sys
from pathlib import Path, PurePosixPath

import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib import Refusal
from CovidScreenLib.cohort.discovery.case import FoundCase
from CovidScreenLib.cohort.discovery.masks import MaskFolder
from CovidScreenLib.cohort.discovery.names import folded, name_cases, patients_of
from CovidScreenLib.cohort.discovery.survey import survey
from CovidScreenLib.scans.folders import DEEPEST_LEVEL
from Testing.dicom_writer import write_dicom_series


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")


def dicom(folder, patient, **tags):
    return write_dicom_series(sitk.Image(4, 4, 2, sitk.sitkInt16), folder, PatientID=patient, **tags)


def find_cases(root, left_out=()):
    return survey(root, dict.fromkeys(left_out, "left out")).cases


def passed_over(root):
    return {str(path): reason for path, reason in survey(root).passed_over.items()}


def named(root, earlier=None, left_out=()):
    cases = name_cases(find_cases(root, left_out), earlier or {}, reserved=["cohort.csv"])
    return {name: str(case.input) for name, case in cases.items()}


def test_image_files_at_any_depth_are_cases_and_nothing_else_is(tmp_path):
    touch(tmp_path, "a.b.NII.GZ", "deep/er/c.mhd", "deep/er/c.raw", "notes.txt", "._a.nii", "a.seg.nrrd")
    touch(tmp_path, "__MACOSX/d.nii", "old/a/result.json", "old/a/lungs.nii.gz", "out/e.nii")
    assert named(tmp_path, left_out=[tmp_path / "out"]) == {"a.b": "a.b.NII.GZ", "c": "deep/er/c.mhd"}


def test_mosmeds_masks_are_not_cases(tmp_path):
    touch(tmp_path, "studies/CT-0/study_0001.nii.gz", "studies/CT-1/study_0255.nii.gz", "masks/study_0255_mask.nii.gz")
    assert list(named(tmp_path)) == ["study_0001", "study_0255"]


def test_a_dicom_case_is_the_highest_folder_that_holds_one_study(tmp_path):
    dicom(tmp_path / "export/DICOM/ST1/SE1", "A")
    dicom(tmp_path / "export/DICOM/ST1/SE2", "A")
    dicom(tmp_path / "covid/P1/SR_2", "B")
    dicom(tmp_path / "covid/P2", "C")
    dicom(tmp_path / "twice/march", "D", StudyInstanceUID="1.2.3")
    dicom(tmp_path / "twice/april", "D", StudyInstanceUID="1.2.4")
    touch(tmp_path, "export/DICOMDIR", "covid/P3/broken.dcm")
    assert set(named(tmp_path)) == {"export", "P1", "P2", "P3", "twice_march", "twice_april"}


@pytest.mark.parametrize(
    ("patients", "names"),
    [
        (
            {
                "TCIA/007/01-02-2020-CT-1/3.0": "007",
                "TCIA/007/03-04-2020-CT-2/2.0": "007",
                "TCIA/008/05-06-2020/1": "008",
            },
            ["007_01-02-2020-CT-1", "007_03-04-2020-CT-2", "008"],
        ),
        ({"all/p-007/CT/a": "007", "all/p-007/CT/b": "007"}, ["p-007_CT_a", "p-007_CT_b"]),
        ({"007/2020-01-02": "", "007/20200304": ""}, ["007_2020-01-02", "007_20200304"]),
        ({"covid/P1": "Anonymous", "covid/P2": "Anonymous", "P3": "C"}, ["P3", "P1", "P2"]),
        ({"covid/P1": "TRIAL", "covid/P2": "TRIAL"}, ["P1", "P2"]),
        ({"2020-01-02": "007", "2020-03-04": "007"}, ["2020-01-02", "2020-03-04"]),
    ],
)
def test_one_of_a_patients_studies_keeps_the_patients_folder_in_its_name(tmp_path, patients, names):
    for number, (folder, patient) in enumerate(patients.items()):
        dicom(tmp_path / folder, patient, StudyInstanceUID=f"1.2.{number}")
    cases = named(tmp_path)
    assert list(cases) == names
    as_released = {source: source.rpartition("/")[2] for source in cases.values()}
    assert list(named(tmp_path, earlier=as_released)) == list(as_released.values())


def test_cases_are_of_one_patient_by_their_id_or_as_visits_in_one_folder(tmp_path):
    for number, (folder, patient) in enumerate({"a": "007", "b": "008", "c": "007", "d": "ANON", "e": "ANON"}.items()):
        dicom(tmp_path / folder, patient, StudyInstanceUID=f"1.2.{number}")
    touch(
        tmp_path,
        "p/1.nii",
        "p/2.nii",
        "q/1.nii",
        "q/2.nii",
        "r/2020-01-02.nii",
        "r/2020-03-04.nii",
        "s/x.nii",
        "s/y.nii",
    )
    patients = patients_of(name_cases(find_cases(tmp_path), {}, reserved=[]))
    later = {name: first for name, first in patients.items() if name != first}
    assert later == {"c": "a", "p_2": "p_1", "q_2": "q_1", "2020-03-04": "2020-01-02"}


def test_copies_of_a_study_are_separate_cases(tmp_path):
    dicom(tmp_path / "site/one", "A")
    shutil.copytree(tmp_path / "site/one", tmp_path / "site/two")
    assert set(named(tmp_path)) == {"one", "two"}


def test_loose_dicom_is_one_case_alone_and_a_series_among_others(tmp_path):
    dicom(tmp_path, "A", SeriesInstanceUID="1.2.3")
    assert named(tmp_path) == {tmp_path.name: "."}
    dicom(tmp_path / "other", "B")
    assert [(case.stem, case.series) for case in find_cases(tmp_path)] == [("IM0001", "1.2.3"), ("other", None)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "store/a.nii", "scans/b.nii")
    (tmp_path / "scans/linked").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(tmp_path / "scans")
    assert set(named(tmp_path / "scans")) == {"a", "b"}


def test_zips_and_scans_beside_a_result_are_cases_and_all_else_is_listed(tmp_path):
    result = ["result.json", "lungs.nii.gz", "opacities.nii.gz", "segmentation.seg.nrrd", "segmentation.dcm"]
    touch(tmp_path, *(f"A/{name}" for name in result), "A/ct.nii.gz", "A/.covidscreen.json", "B/lungs.nii.gz")
    touch(
        tmp_path, "p1.ZIP", "p2.nii.zip", "p3.tar.gz", "p4.7z", ".p5.nii", "Masks/m.nii", "v.mhd", "v.raw", "notes.txt"
    )
    touch(tmp_path, "pair.hdr", "pair.img.gz")
    touch(tmp_path, "A/unfinished-covidscreen-output/lungs.nii.gz", "study/result.json", "study/lungs.nii.gz")
    dicom(tmp_path / "study", "A")
    assert set(named(tmp_path)) == {"ct", "lungs", "p1", "p2", "pair", "v", "study"}
    ours = [*(f"A/{name}" for name in result), "A/unfinished-covidscreen-output", "study/result.json"]
    assert passed_over(tmp_path) == {
        **dict.fromkeys([*ours, "study/lungs.nii.gz"], "CovidScreen's own output"),
        **dict.fromkeys(["p3.tar.gz", "p4.7z"], "an archive that is not a zip: unpack it"),
        ".p5.nii": "hidden",
        "Masks": "a folder of masks",
        "notes.txt": "not a kind of file that CovidScreen reads",
    }


def test_a_link_that_loops_is_named_and_hides_nothing(tmp_path):
    touch(tmp_path, "scans/site/a.nii", "scans/z/b.nii", "other cohort/c.nii")
    links = {"site/self": "self", "site/up": "..", "above": "..", "alias": "z", "gone": "nowhere", "d.nii": "d.nii"}
    for name, target in links.items():
        (tmp_path / "scans" / name).symlink_to(target)
    assert named(tmp_path / "scans") == {"a": "site/a.nii", "b": "z/b.nii", "d": "d.nii"}
    listed = passed_over(tmp_path / "scans")
    assert listed.keys() == links.keys() - {"d.nii"}
    assert all("a link that loops" in reason for reason in listed.values())


def test_an_unreadable_folder_is_a_refused_case_and_its_study_is_done_again_once_it_opens(tmp_path, monkeypatch):
    dicom(tmp_path / "study/open", "A")
    (tmp_path / "study/locked").mkdir()
    (opened,), scandir = find_cases(tmp_path), os.scandir

    def forbidding(path):
        if Path(path).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", forbidding)
    study, locked = find_cases(tmp_path)
    assert locked.refusal == "The folder locked cannot be read: Permission denied."
    assert (study.scan, study.stamp != opened.stamp) == (tmp_path / "study", True)


def test_each_folder_is_listed_once_and_none_beyond_the_limit(tmp_path, monkeypatch):
    """Two links at each level give 2 ** 40 paths to the last."""
    for level in range(200):
        folder = tmp_path.joinpath(*"d" * level)
        (folder / "d").mkdir()
        (folder / "alias").symlink_to("d")
    touch(tmp_path.joinpath(*"d" * DEEPEST_LEVEL), "deepest.nii")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    cases = find_cases(tmp_path)
    assert len(listed) == DEEPEST_LEVEL + 1
    assert [case.stem for case in cases if not case.refusal] == ["deepest"]
    assert [case.refusal for case in cases if case.refusal] == [
        "The folder d cannot be read: It lies more than 40 folders deep."
    ]


@pytest.mark.parametrize("seed", range(20))
def test_every_file_of_a_random_tree_is_in_one_case_or_listed(tmp_path, seed):
    choose = random.Random(seed)
    names = ["a.nii", "b.zip", "c.tar", "d.txt", ".e", "f.dcm", "result.json", "lungs.nii.gz", "g.seg.nrrd"]
    folders = [choose.choices(["x", "y", "masks", ".h"], k=choose.randint(1, 3)) for _ in range(25)]
    files = {PurePosixPath(*folder, choose.choice(names)) for folder in folders}
    touch(tmp_path, *files)
    found = survey(tmp_path)
    inputs = [case.input for case in found.cases]
    for file in files:
        listed = any(file.is_relative_to(path) for path in found.passed_over)
        if file.name in ("a.nii", "b.zip"):
            assert inputs.count(file) + listed == 1
        else:
            beside_dicom = (tmp_path / file.parent / "f.dcm").exists()
            assert listed or file in inputs or (beside_dicom and file.name != "c.tar")


def test_two_files_of_one_name_size_and_date_have_other_stamps(tmp_path):
    for cohort in "ab":
        (tmp_path / cohort).mkdir()
        (tmp_path / cohort / "p1.nii").write_text(cohort * 100)
        os.utime(tmp_path / cohort / "p1.nii", (0, 0))
    assert find_cases(tmp_path / "a")[0].stamp != find_cases(tmp_path / "b")[0].stamp


def test_a_changed_slice_or_voxel_file_changes_only_its_cases_stamp(tmp_path):
    files = dicom(tmp_path / "a", "A")
    touch(tmp_path, "b.mhd", "b.raw", "c.nii")
    before = find_cases(tmp_path)
    files[1].unlink()
    (tmp_path / "b.raw").write_bytes(b"other")
    assert [old == new for old, new in zip(before, find_cases(tmp_path), strict=True)] == [False, False, True]


def test_cases_of_one_name_get_their_folders_in_front(tmp_path):
    touch(tmp_path, "a/ct.nii", "b/CT.nii", "b/other.nii", "x.nii", "x.nrrd", "cohort.csv.nii")
    assert set(named(tmp_path)) == {"a_ct", "b_CT", "other", "x_1", "x_2", "cohort.csv_1"}


def test_a_newcomer_does_not_rename_an_earlier_case(tmp_path):
    touch(tmp_path, "a/ct.nii", "b/ct.nii")
    assert named(tmp_path, earlier={"b/ct.nii": "ct"}) == {"a_ct": "a/ct.nii", "ct": "b/ct.nii"}


@settings(derandomize=True, deadline=None)
@given(
    st.sets(
        st.lists(st.sampled_from(["a", "A", "a_a", "a_1", "é", "e\u0301", "肺" * 70]), min_size=1, max_size=3).map(
            tuple
        ),
        min_size=1,
    )
)
def test_every_case_gets_a_folder_of_its_own(paths):
    cases = [FoundCase(PurePosixPath(*path), path[-1], Path(*path), "") for path in sorted(paths)]
    names = name_cases(cases, {}, reserved=[])
    assert len({folded(name) for name in names}) == len(cases)
    assert all(0 < len(name.encode()) <= 110 for name in names)


@pytest.mark.parametrize(
    ("stem", "name"),
    [("Patient 1 ", "Patient 1"), ("aux", "aux_"), ("COM1.a", "COM1_.a"), ("10:30?", "10_30_"), ("auxin", "auxin")],
)
def test_a_cases_name_works_on_windows(stem, name):
    assert list(name_cases([FoundCase(PurePosixPath(stem), stem, Path(stem), "")], {}, reserved=[])) == [name]


def test_matching_masks_does_the_same_work_for_each_case_however_many_share_a_name(tmp_path):
    def calls(count):
        root, made = tmp_path / str(count), []
        touch(root, *(f"{kind}/P{number}/ct.nii" for kind in "sm" for number in range(count)))
        sys.setprofile(lambda *_: made.append(None))
        try:
            masks = masks_for(root, "lungs")
            found = [masks.mask_of(f"P{number}_ct") for number in range(count)]
        finally:
            sys.setprofile(None)
        assert found == [root / f"m/P{number}/ct.nii" for number in range(count)]
        return len(made)

    assert calls(80) < 4.1 * calls(20)


def masks_for(root, option):
    return MaskFolder(option, root / "m", name_cases(find_cases(root / "s"), {}, reserved=[]))


@pytest.mark.parametrize("mask", ["p1.nii", "P1_mask.nrrd", "p1-lungs.nii.gz", "p1_lung_seg.mha", "p1/lungs.nii.gz"])
def test_a_mask_is_found_by_its_cases_name(tmp_path, mask):
    touch(tmp_path, "s/p1.nii", "s/p10.nii", f"m/{mask}", "m/p10.nii", "m/p1_lobes.nii", "m/p1/opacities.nii.gz")
    assert masks_for(tmp_path, "lungs").mask_of("p1") == tmp_path / "m" / mask


def test_namesakes_take_masks_by_folder_or_full_name_and_share_none(tmp_path):
    touch(tmp_path, "s/a/ct.nii", "s/b/ct.nii", "s/c/ct.nii", "m/a/ct.nii", "m/b_ct_mask.nii", "m/ct.nii")
    masks = masks_for(tmp_path, "lungs")
    assert [masks.mask_of("a_ct"), masks.mask_of("b_ct")] == [tmp_path / "m/a/ct.nii", tmp_path / "m/b_ct_mask.nii"]
    with pytest.raises(Refusal, match="no lungs mask"):
        masks.mask_of("c_ct")


def test_two_masks_for_a_case_are_refused(tmp_path):
    touch(tmp_path, "s/p1.nii", "m/p1.nii", "m/p1_mask.nii")
    with pytest.raises(Refusal, match=r"Several lobes masks.*p1_mask"):
        masks_for(tmp_path, "lobes").mask_of("p1")

import shutil
from collections import Counter

import pytest
import SimpleITK as sitk

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import grade_named
from CovidScreenLib.training.data.listing import list_studies
from Testing.dicom_writer import write_dicom_series


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_mosmeds_real_registry(shared_data, tmp_path):
    shutil.copy(shared_data / "mosmed/dataset_registry.xlsx", tmp_path)
    with pytest.raises(Refusal, match="None of the 1110 studies"):
        list_studies(tmp_path, print)
    touch(tmp_path, "studies/CT-0/study_0001.nii.gz")
    studies = list_studies(tmp_path, print)
    assert Counter(study.label for study in studies) == {"NOR": 254, "MiNCP": 684, "MoNCP": 125, "SeNCP": 47}
    assert studies[-1].path == tmp_path.resolve() / "studies/CT-4/study_1110.nii.gz"


def test_a_folder_per_grade(tmp_path):
    touch(
        tmp_path,
        "CT-0/a.nii.gz",
        "CT-0/._a.nii.gz",
        "CT-0/a_mask.nii.gz",
        "mild/p1/b.nrrd",
        "mild/p2/c.mha",
        "other/d.nii",
    )
    write_dicom_series(sitk.Image(4, 4, 2, sitk.sitkInt16), tmp_path / "CT-4/study/series")
    told = []
    studies = [(study.path.name, study.label, study.patient) for study in list_studies(tmp_path, told.append)]
    assert studies == [
        ("a.nii.gz", "NOR", ""),
        ("study", "SeNCP", ""),
        ("b.nrrd", "MiNCP", "p1"),
        ("c.mha", "MiNCP", "p2"),
    ]
    assert "other is not named after a grade" in told[0]


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        ("ct 2", "MoNCP"),
        ("CT\u20133", "SeNCP"),
        ("1,0", "MiNCP"),
        ("mincp", "MiNCP"),
        ("COVID-19", "NCP"),
        ("-1", None),
        ("1.5", None),
        ("5", None),
        ("CT-1/2", None),
    ],
)
def test_names_of_grades(text, grade):
    assert grade_named(text) == grade


@pytest.mark.parametrize(
    ("lines", "cause"),
    [("a.nii,bad", "line 2: 'bad' is not a grade"), ("a.nii,NOR\n./a.nii,CT-1", "line 3.*second time")],
)
def test_a_wrong_table_is_refused_by_line(tmp_path, lines, cause):
    (tmp_path / "t.csv").write_text(f"file,grade\n{lines}")
    with pytest.raises(Refusal, match=cause):
        list_studies(tmp_path / "t.csv", print)

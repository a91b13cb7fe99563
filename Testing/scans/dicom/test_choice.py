import os

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from CovidScreenLib import Refusal
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Source
from Testing.dicom_writer import dicom_slices, save_slices, write_dicom_series
from Testing.scans.chest import PHANTOM, assert_is_phantom, image_of

CHEST, OTHER = "1.2.3.1", "1.2.3.2"
CORONAL = sitk.DICOMOrient(PHANTOM.image, "LIP")


@pytest.fixture
def study(tmp_path):
    write_dicom_series(PHANTOM.image, tmp_path / "chest", SeriesInstanceUID=CHEST, SeriesNumber=5)
    return tmp_path


def test_scouts_and_reports_are_passed_over(study):
    scout = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    write_dicom_series(CORONAL[:, :, 30:31], study / "scout", ImageType=scout, SeriesNumber=1)
    same = {"SeriesInstanceUID": CHEST, "SeriesNumber": 5}
    write_dicom_series(PHANTOM.image[:, :, 3:4] + 50, study / "scout in the series", ImageType=scout, **same)
    write_dicom_series(CORONAL[:, :, 30:31], study / "unmarked scout in the series", **same)
    report, screen, protocol = dicom_slices(PHANTOM.image, SeriesNumber=99)[:3]
    del protocol.PixelData, protocol.Rows, protocol.Columns, protocol.SeriesInstanceUID
    protocol.SOPClassUID = uid.CTPerformedProcedureProtocolStorage
    del report.PixelData, report.Rows, report.Columns
    report.SOPClassUID, report.Modality = uid.XRayRadiationDoseSRStorage, "SR"
    del screen.ImagePositionPatient, screen.ImageOrientationPatient, screen.PixelSpacing
    save_slices([report, screen, protocol], study / "dose")
    scan = read_scan(study)
    assert_is_phantom(scan)
    assert (scan.source.description, scan.source.series_uid) == ("DICOM series 5, 30 slices", CHEST)
    assert {path.parent.name for path in scan.source.dicom_files} == {"chest"}


def finer(image):
    return sitk.Expand(image, (1, 1, 3), sitk.sitkNearestNeighbor)


RIVALS = {
    "thicker": (PHANTOM.image[:, :, ::2] + 9, {}),
    "coronal": (CORONAL + 9, {}),
    "abdomen labelled as chest": (finer(image_of(np.where(PHANTOM.lungs, 40, PHANTOM.hu))), {}),
    "thin bases": (finer(PHANTOM.image[:, :, :14]), {}),
    "projection": (finer(PHANTOM.image), {"SeriesDescription": "Ax_MIP 8mm"}),
    "derived": (PHANTOM.image + 9, {"ImageType": ["DERIVED", "SECONDARY"]}),
}


@pytest.mark.parametrize("rival", RIVALS)
def test_the_chest_is_chosen_and_the_other_can_be_asked_for(rival, study):
    image, tags = RIVALS[rival]
    write_dicom_series(image, study / "a", SeriesInstanceUID=OTHER, SeriesNumber=3, **tags)
    scan = read_scan(study)
    assert_is_phantom(scan)
    assert OTHER in scan.source.other_series and OTHER not in scan.warnings[0] and "--" not in scan.warnings[0]
    for wanted in (OTHER, "3"):
        other = read_scan(study, series=wanted)
        assert other.source.series_uid == OTHER
        assert ["intensity projection" in defect for defect in other.defects] == [True] * (rival == "projection")


def test_two_reconstructions_in_one_series_are_not_mixed(study):
    second = PHANTOM.image[:, :, 1:] + 20
    write_dicom_series(second, study / "a", SeriesInstanceUID=CHEST, SeriesNumber=5, ConvolutionKernel="B70f")
    assert_is_phantom(read_scan(study))


def test_acquisitions_that_follow_each_other_are_one_volume(tmp_path):
    slices = dicom_slices(PHANTOM.image)
    for index, dataset in enumerate(slices):
        dataset.AcquisitionNumber = index // 4
    save_slices(slices, tmp_path)
    assert_is_phantom(read_scan(tmp_path))


def test_damage_to_the_best_series_is_not_hidden_by_another(study):
    write_dicom_series(PHANTOM.image[:, :, ::2], study / "thick")
    for path in (study / "chest").iterdir():
        os.truncate(path, 3000)
    with pytest.raises(Refusal, match="cut off"):
        read_scan(study)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"PatientID": "SECOND", "PatientName": "Roe^Ann"}, "2 patients"),
        ({"StudyInstanceUID": "1.9"}, "2 chest studies"),
    ],
)
def test_two_patients_or_visits_are_refused_with_a_list_that_names_nobody(tags, message, study):
    write_dicom_series(PHANTOM.image + 9, study / "a", SeriesInstanceUID=OTHER, **tags)
    with pytest.raises(Refusal, match=f"{message}.*{OTHER}.*{CHEST}") as refusal:
        read_scan(study)
    assert not any(word in str(refusal.value) for word in ("Doe", "Roe", "PHANTOM", "SECOND"))
    assert_is_phantom(read_scan(study, series=CHEST))


def test_an_unknown_series_is_refused_with_those_there_are(study):
    with pytest.raises(Refusal, match=f"no series 7.*{CHEST}"):
        read_scan(study, series="7")


@pytest.mark.parametrize(
    ("tags", "kind"), [({"Modality": "MR"}, "MR"), ({"Modality": "PT"}, "PET"), ({"BitsAllocated": 8}, "8-bit")]
)
def test_other_images_are_refused_as_what_they_are(tags, kind, tmp_path):
    write_dicom_series(PHANTOM.image[:, :, :3], tmp_path, **tags)
    with pytest.raises(Refusal, match=kind):
        read_scan(tmp_path)


def test_the_patient_is_named_only_on_request(tmp_path):
    tags = {"PatientName": "Müller^Zoë^Ann", "SeriesDescription": "Thorax_MÜLLER", "SpecificCharacterSet": "ISO_IR 100"}
    write_dicom_series(PHANTOM.image[:, :, 14:16], tmp_path, **tags)
    source = read_scan(tmp_path).source
    assert source.description == "DICOM series 2, 2 slices"
    assert patient_identity(source) == {
        "Name": "Müller, Zoë Ann",
        "ID": "PHANTOM-1",
        "Birth date": "1970-01-02",
        "Age": "50 years",
        "Sex": "F",
        "Study date": "2020-03-05",
    }
    assert patient_identity(Source()) == {}

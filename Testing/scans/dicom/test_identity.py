import pytest

from CovidScreenLib.scans.dicom.identity import patient_check
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import write_dicom_series
from Testing.scans.chest import PHANTOM


@pytest.fixture
def check(tmp_path):
    def check(**tags):
        write_dicom_series(PHANTOM.image[:, :, 14:16], tmp_path, **tags)
        return read_scan(tmp_path).source.patient_check

    return check


def test_the_id_tells_patients_apart_whatever_their_names(check):
    assert check(PatientID="A-17") == check(PatientID="a17", PatientName="Married^Jane") != check(PatientID="A-18")
    assert read_scan(PHANTOM.image).source.patient_check is None


def test_without_an_id_the_name_does_in_any_character_set(check):
    latin = check(PatientID="", PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100")
    assert latin == check(PatientID="ANON", PatientName="MÜLLER^ZOË^^") != check(PatientID="", PatientName="Roe^Ann")


@pytest.mark.parametrize("placeholder", ["", "Anonymous", "ANONYMIZED^^", "000000", "XXXX", "n/a", "No Name", "***"])
def test_a_placeholder_names_nobody(placeholder, check):
    assert check(PatientID=placeholder, PatientName=placeholder) is None


def test_many_patients_share_each_value():
    assert len({patient_check(f"ANON{number}", "") for number in range(1, 60_000)}) == 4096

"""What the headers say of the scan and the patient, and which of it reaches a result."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.dataset import Dataset

from CovidScreenLib.analysis.findings import acquisition_of
from CovidScreenLib.scans.dicom.identity import age_in_years, patient_identity
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import as_enhanced, dicom_slices, save_slices, write_dicom_series
from Testing.scans.chest import PHANTOM

SLAB = PHANTOM.image[:, :, 12:17]
SCANNER = {"Manufacturer": "SIEMENS", "ManufacturerModelName": "Sensation 16", "ConvolutionKernel": ["I70f", "1"]}


def scan_with(folder, **tags):
    write_dicom_series(SLAB[:, :, :2], folder, **tags)
    return read_scan(folder)


def test_thickness_is_not_spacing_and_short_identifiers_blank_nothing(tmp_path):
    assert acquisition_of(scan_with(tmp_path, SliceThickness=1.25, PatientID="1", **SCANNER)) == {
        "slice_thickness_mm": 1.25,
        "slice_spacing_mm": 10,
        "pixel_mm": 5,
        "kernel": "I70f/1",
        "scanner": "SIEMENS Sensation 16",
        "contrast": False,
    }


def test_enhanced_ct_keeps_its_kernel_in_a_group_and_its_frames_are_counted(tmp_path):
    dataset, reconstruction = as_enhanced(dicom_slices(SLAB)[::-1]), Dataset()
    reconstruction.ConvolutionKernel = "FC51"
    dataset.SharedFunctionalGroupsSequence[0].CTReconstructionSequence = [reconstruction]
    source = read_scan(save_slices([dataset], tmp_path)[0]).source
    assert (source.kernel, source.slice_thickness_mm, source.image_numbers) == ("FC51", 10, (5, 4, 3, 2, 1))


@pytest.mark.parametrize(
    ("tags", "contrast"),
    [
        ({"ContrastBolusAgent": "Omnipaque 350"}, True),
        ({"ContrastBolusVolume": 80}, True),
        ({"ContrastBolusAgent": "NONE", "ContrastBolusVolume": 0}, False),
        ({"ContrastBolusAgent": "no contrast"}, False),
        ({"ContrastBolusAgent": "", "ContrastBolusVolume": "0.0"}, False),
    ],
)
def test_contrast(tmp_path, tags, contrast):
    assert scan_with(tmp_path, **tags).source.contrast is contrast


@pytest.mark.parametrize("typed", ["DOE", "jane", "X007123", "A99881", "19700102"])
def test_no_identifier_leaks_through_a_free_text_field(tmp_path, typed):
    fields = ("Manufacturer", "ManufacturerModelName", "ConvolutionKernel", "ContrastBolusAgent", "SeriesDescription")
    scan = scan_with(tmp_path, PatientID="X007123", AccessionNumber="A99881", **dict.fromkeys(fields, f"CT {typed}"))
    assert typed not in json.dumps([acquisition_of(scan), scan.source.description, scan.warnings])


def test_an_anonymisers_name_does_not_blank_the_kernel(tmp_path):
    assert scan_with(tmp_path, PatientName="LUNG1-001", ConvolutionKernel="LUNG").source.kernel == "LUNG"


@pytest.mark.parametrize(
    ("tags", "age", "years"),
    [
        ({"PatientAge": "063Y"}, "63 years", 63),
        ({"PatientAge": "030M"}, "30 months", 2),
        ({"PatientAge": "000Y", "PatientBirthDate": "19700306"}, "49 years", 49),
        ({"PatientBirthDate": "19700305"}, "50 years", 50),
        ({"PatientBirthDate": "19000101"}, None, None),
        ({"PatientBirthDate": ""}, None, None),
    ],
)
def test_age(tmp_path, tags, age, years):
    identity = patient_identity(scan_with(tmp_path, AccessionNumber="0042", **tags).source)
    assert (identity.get("Age"), identity["Accession number"]) == (age, "0042")
    assert age is None or age_in_years(age) == years


@pytest.mark.parametrize("orientation", ["LPS", "LPI", "RPS", "LAI"])
def test_an_image_number_is_that_of_the_file_which_shows_the_slice(tmp_path, orientation):
    hu = sitk.GetArrayFromImage(SLAB)
    hu[:, 0, 0] = 100 + np.arange(len(hu))
    marked = sitk.GetImageFromArray(hu)
    marked.CopyInformation(SLAB)
    slices = dicom_slices(sitk.DICOMOrient(marked, orientation))
    for dataset in slices:
        corners = dataset.pixel_array[[0, 0, -1, -1], [0, -1, 0, -1]]
        dataset.InstanceNumber = int(corners.max()) - 1024
    save_slices(slices[:2] + slices[3:], tmp_path)
    scan = read_scan(tmp_path)
    assert [scan.image_number(z) for z in range(5)] == scan.hu[:, 0, 0].tolist()


def test_there_are_no_image_numbers_where_they_would_mislead(tmp_path):
    write_dicom_series(sitk.DICOMOrient(PHANTOM.image, "LIP")[:, :, 40:43], tmp_path / "coronal")
    scans = read_scan(tmp_path / "coronal"), scan_with(tmp_path / "alike", InstanceNumber=1), PHANTOM.scan
    assert [scan.image_number(0) for scan in scans] == [None] * 3

"""What a PACS gets: the report as a document, the overlay series, and all of it in a real archive."""

import os
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.dataset import Dataset

from CovidScreenLib import Refusal, analyze
from CovidScreenLib.export.dicom import write_dicom
from CovidScreenLib.export.overlays import Overlay
from CovidScreenLib.export.pdf.report import write_report
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import dicom_slices, save_slices
from Testing.export.dicom import orthanc
from Testing.pdf_reading import pages_of
from Testing.scans.chest import PHANTOM, assert_is_phantom, image_of

NAME, DESCRIPTION, PROCEDURE = "Иванова^Мария", "Грудная клетка", "Томография"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """In a character set that is not ours, also inside a sequence."""
    procedure = Dataset()
    procedure.CodeValue, procedure.CodingSchemeDesignator, procedure.CodeMeaning = "1", "99SITE", PROCEDURE
    tags = {"PatientName": NAME, "StudyDescription": DESCRIPTION, "ProcedureCodeSequence": [procedure]}
    folder = tmp_path_factory.mktemp("study")
    save_slices(dicom_slices(PHANTOM.image, SpecificCharacterSet="ISO_IR 144", AccessionNumber="A-77", **tags), folder)
    return folder


@pytest.fixture(scope="module")
def result(study):
    return analyze(study, lungs=image_of(PHANTOM.lungs), opacities=image_of(PHANTOM.opacities))


@pytest.fixture(scope="module")
def out(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    write_report(result, folder / "report.pdf", identify=True)
    write_dicom(result, folder, folder / "report.pdf", identify=True)
    return folder


def test_every_object_has_the_sources_patient_and_study(study, out):
    source = pydicom.dcmread(study / "IM0001.dcm")
    for path in out.glob("*.dcm"):
        own = pydicom.dcmread(path)
        for keyword in ("PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"):
            assert own[keyword].value == source[keyword].value
        assert (own.PatientName, own.StudyDescription, own.AccessionNumber) == (NAME, DESCRIPTION, "A-77")
        assert own.ProcedureCodeSequence[0].CodeMeaning == PROCEDURE


def test_the_document_is_the_report_and_is_valid(study, out):
    document = pydicom.dcmread(out / "report.dcm")
    assert document.EncapsulatedDocument[: document.EncapsulatedDocumentLength] == (out / "report.pdf").read_bytes()
    assert document.BurnedInAnnotation == "YES"
    assert len(document.SourceInstanceSequence) == len(list(study.iterdir()))
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, from dicom3tools, is not installed")
    verdict = subprocess.run(["dciodvfy", out / "report.dcm"], capture_output=True, text=True, errors="replace").stderr
    assert "EncapsulatedPDF" in verdict and "Error" not in verdict


def test_the_overlay_runs_from_the_head_through_all_of_the_lungs(out):
    captures = [pydicom.dcmread(path) for path in sorted(out.glob("overlay-*.dcm"))]
    levels = np.flatnonzero(PHANTOM.lungs.any(axis=(1, 2)))[::-1]
    heights = PHANTOM.grid.origin[2] + levels * PHANTOM.spacing[0]
    assert [capture.ImagePositionPatient[2] for capture in captures] == pytest.approx(heights)
    assert [capture.InstanceNumber for capture in captures] == list(range(1, len(levels) + 1))
    assert len({capture.SeriesInstanceUID for capture in captures}) == 1
    assert {(capture.BurnedInAnnotation, capture.LossyImageCompression) for capture in captures} == {("NO", "01")}


@pytest.mark.parametrize("level", [0, 123, 299])
def test_a_thin_slice_scan_gives_few_images_and_none_skips_a_lone_opacity(level):
    lungs = np.ones((300, 2, 2), np.uint8)
    marks = np.zeros_like(lungs)
    marks[level] = 1
    shown = Overlay(lungs, lungs, marks, (1, 1, 1)).stack(60)
    assert len(set(shown)) == 60 and level in shown


def test_our_objects_beside_the_study_do_not_change_what_is_read(study, out, tmp_path):
    for folder in (study, out):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    scan = read_scan(tmp_path)
    assert_is_phantom(scan)
    assert scan.warnings == ()
    with pytest.raises(Refusal):
        read_scan(out)


def test_the_hospital_page_takes_a_study_from_orthanc_and_files_every_object_with_it(study, tmp_path):
    if reason := orthanc.why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    back = tmp_path / "archive"
    index = orthanc.round_trip(study.iterdir(), back)
    (out,) = (back / "results").iterdir()
    ours = sorted(out.glob("*.dcm"))

    (patient,), (filed,) = index["patients"], index["studies"]
    assert (patient["MainDicomTags"]["PatientName"], filed["MainDicomTags"]["AccessionNumber"]) == (NAME, "A-77")
    counts = {series["MainDicomTags"]["Modality"]: len(series["Instances"]) for series in index["series"]}
    assert counts == {"CT": len(PHANTOM.hu), "SEG": 1, "SR": 1, "DOC": 1, "OT": len(ours) - 3}

    def returned(path, extension="dcm"):
        return back / f"{pydicom.dcmread(path).SOPInstanceUID}.{extension}"

    for path in ours:
        assert pydicom.dcmread(returned(path)) == pydicom.dcmread(path)
    assert "Иванова" in pages_of(returned(out / "report.dcm", "pdf"))[0]
    middle = out / "overlay-12.dcm"
    shown = np.asarray(Image.open(returned(middle, "png")), int)
    assert np.abs(shown - pydicom.dcmread(middle).pixel_array).mean() < 1
    for evidence in hd.sr.srread(returned(out / "measurements.dcm")).get_evidence():
        assert (back / f"{evidence[2]}.dcm").exists()

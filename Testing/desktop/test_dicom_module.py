"""From Slicer's DICOM database to the panel, and the exported objects back."""

import pydicom
import pytest
import slicer
from DICOMLib import DICOMUtils

from Testing.dicom_writer import write_dicom_series
from Testing.gui.scenes import count, phantom

pytestmark = pytest.mark.desktop


@pytest.fixture
def database(tmp_path):
    with DICOMUtils.TemporaryDICOMDatabase(str(tmp_path / "database")) as database:
        yield database


def measurements_by_group(path):
    """The names of the numbers that each group of the report holds, in the file's order, and the numbers."""
    (container,) = (
        item
        for item in pydicom.dcmread(path).ContentSequence
        if item.ConceptNameCodeSequence[0].CodeMeaning == "Imaging Measurements"
    )
    return [
        [
            (item.ConceptNameCodeSequence[0].CodeMeaning, float(item.MeasuredValueSequence[0].NumericValue))
            for item in group.ContentSequence
            if item.ValueType == "NUM"
        ]
        for group in container.ContentSequence
    ]


def test_a_series_of_the_database_is_named_and_its_report_is_shown_under_the_right_headings(panel, database, tmp_path):
    write_dicom_series(phantom().image, tmp_path / "study", PatientName="Roe^Mary", PatientID="H-77")
    DICOMUtils.importDicom(str(tmp_path / "study"), database)
    DICOMUtils.loadPatientByPatientID("H-77")
    panel.click("analyzeButton")
    assert (panel.ui.patientLabel.text.startswith("Roe, Mary"), panel.ui.gradeLabel.text) == (True, "MiNCP")

    for option in ("Dicom", "Database"):
        panel.click(f"export{option}CheckBox")
    panel.click("exportButton", tmp_path / "result")
    slicer.mrmlScene.Clear(0)
    report = tmp_path / "result" / "measurements.dcm"
    DICOMUtils.loadSeriesByUID([str(pydicom.dcmread(report).SeriesInstanceUID)])
    assert count("Segmentation") == 1

    (table,) = slicer.util.getNodesByClass("vtkMRMLTableNode")
    for row, measurements in enumerate(measurements_by_group(report)):
        for column, (name, value) in enumerate(measurements[: table.GetNumberOfColumns() - 1], 1):
            assert name in table.GetColumnDescription(table.GetColumnName(column)) + table.GetColumnName(column)
            assert float(table.GetCellText(row, column)) == pytest.approx(value)

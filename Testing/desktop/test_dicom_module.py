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


def test_a_series_of_the_database_is_named_and_its_report_is_shown_under_the_right_headings(panel, database, tmp_path):
    write_dicom_series(phantom().image, tmp_path / "study", PatientName="Roe^Mary", PatientID="H-77")
    DICOMUtils.importDicom(str(tmp_path / "study"), database)
    DICOMUtils.loadPatientByPatientID("H-77")
    panel.click("analyzeButton")
    assert (panel.ui.patientLabel.text.startswith("Roe, Mary"), panel.ui.gradeLabel.text) == (True, "MiNCP")

    for option in ("Dicom", "Database"):
        panel.click(f"export{option}CheckBox")
    panel.click("exportButton", tmp_path / "result")
    exported = {str(pydicom.dcmread(file).SeriesInstanceUID) for file in (tmp_path / "result").rglob("*.dcm")}
    assert exported < set(DICOMUtils.allSeriesUIDsInDatabase(database))

    findings = panel.result.findings
    slicer.mrmlScene.Clear(0)
    report = tmp_path / "result" / "measurements.dcm"
    DICOMUtils.loadSeriesByUID([str(pydicom.dcmread(report).SeriesInstanceUID)])
    assert count("Segmentation") == 1

    (table,) = slicer.util.getNodesByClass("vtkMRMLTableNode")
    headings = [table.GetColumnName(column) for column in range(table.GetNumberOfColumns())]
    rows = {
        table.GetCellText(row, 0): {name: table.GetCellText(row, column) for column, name in enumerate(headings)}
        for row in range(table.GetNumberOfRows())
    }
    assert float(rows["Right lung"]["Share of lung involved [%]"]) == findings.involvement_percent["right"]
    assert float(rows["Left lung"]["Below -950 HU [%]"]) == findings.density["left"]["below_950_percent"]
    for name, cells in rows.items():
        numbers = {heading: float(cells[heading]) for heading in headings[1:] if cells[heading]}
        assert all(0 <= value <= 100 for heading, value in numbers.items() if heading.endswith("[%]")), name
        assert all(-1000 < value < 100 for heading, value in numbers.items() if "hnsf" in heading), name
    panel.app.take_vtk_complaints()  # Slicer's own plug-in calls deprecated methods.

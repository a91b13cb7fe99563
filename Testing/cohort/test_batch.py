import re

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import Refusal, open_review
from CovidScreenLib.cohort.running import pool
from CovidScreenLib.core.threads import usable_cores
from Testing.cohort.batches import result, run, run_command, table
from Testing.dicom_writer import write_dicom_series
from Testing.pdf_reading import fonts_left_to_the_viewer, pages_of

ODD_NAME = "=1+1, 'é肺' &amp;"


def test_a_mixed_folder_gives_a_row_a_case_and_a_rerun_starts_nothing(
    tmp_path, add_scan, small_phantoms, worker_starts
):
    add_scan(f"{ODD_NAME}.nii.gz")
    add_scan("a/ct.nii.gz", "right")
    add_scan("b/ct.nii.gz", "left")
    add_scan("c/killer.nii.gz")
    add_scan("cut.nii.gz").write_bytes(add_scan("cut.nii.gz").read_bytes()[:9000])
    write_dicom_series(small_phantoms["left"].image, tmp_path / "scans/export/DICOM/1")

    first = run_command(tmp_path)
    assert first.returncode == 0, first.stderr
    assert "4 analysed (0 of them not graded), 2 refused" in first.stdout
    rows = {row["case"]: row for row in table(tmp_path)}
    assert list(rows) == [f"'{ODD_NAME}", "a_ct", "b_ct", "killer", "cut", "export"]
    assert list(rows["cut"])[:3] == ["case", "status", "grade"]
    assert [rows[name]["grade"] for name in ("a_ct", "b_ct", "export", "cut")] == ["MiNCP", "MoNCP", "MoNCP", ""]
    assert float(rows["b_ct"]["left_percent"]) == result(tmp_path / "out/b_ct")["involvement_percent"]["left"]
    assert rows["killer"]["status"] == rows["cut"]["status"] == "refused"
    assert "killed its worker (exit status 137)" in rows["killer"]["reason"]
    assert "cut off" in rows["cut"]["reason"]
    assert len(worker_starts()) == 1 + pool.ATTEMPTS
    assert (tmp_path / "out" / ODD_NAME / "report.pdf").is_file()
    assert ODD_NAME in pages_of(tmp_path / "out/contact_sheet.pdf")[0]
    assert fonts_left_to_the_viewer(tmp_path / "out/contact_sheet.pdf") == set()
    assert "Cohort of 6 cases, 4 of them graded" in pages_of(tmp_path / "out/summary.pdf")[0]

    again = run_command(tmp_path, "--workers=2", python=["-X", "importtime"])
    assert "2 refused; 6 unchanged" in again.stdout
    assert table(tmp_path) == list(rows.values())
    assert len(worker_starts()) == 1 + pool.ATTEMPTS
    assert re.search(r"\| +pydicom$", again.stderr, re.MULTILINE)
    assert not re.search(r"\| +(torch|dask|distributed|reportlab)$", again.stderr, re.MULTILINE)


def test_masks_come_from_folders_and_lobes_reach_the_table(tmp_path, add_scan, small_phantoms):
    phantom = small_phantoms["right"]
    height = np.arange(len(phantom.lungs))[:, None, None] / len(phantom.lungs)
    lobes = np.choose(phantom.lungs, [0, 5 - (height > 0.45) - (height > 0.6), 2 - (height > 0.5)]).astype(np.uint8)
    add_scan("p1.nii.gz"), add_scan("p2.nii.gz")
    folder = tmp_path / "scans/mine"
    folder.mkdir()
    for option, labels in {"lungs": phantom.lungs, "opacities": phantom.opacities, "lobes": lobes}.items():
        sitk.WriteImage(phantom.grid.image(labels), str(folder / f"p1_{option}.nii.gz"))
    options = {"lungs": folder, "opacities": str(folder), "lobes": folder}

    rows, _ = run(tmp_path, **options)
    assert list(rows) == ["p1", "p2"]
    assert rows["p1"]["right_percent"] == pytest.approx(14, abs=0.05)
    assert "no lungs mask" in rows["p2"]["reason"]
    stored = table(tmp_path)[0]
    assert int(stored["severity_score"]) == result(tmp_path / "out/p1")["lobes"]["severity_score"] > 0
    assert float(stored["right_lower_lobe_percent"]) > 0 == float(stored["left_lower_lobe_percent"])

    sitk.WriteImage(phantom.grid.image(0 * phantom.opacities), str(folder / "p1_opacities.nii.gz"))
    assert run(tmp_path, **options)[0]["p1"]["grade"] == "NOR"


def test_dicom_export_covers_the_dicom_cases_of_a_mixed_cohort(tmp_path, add_scan, small_phantoms):
    add_scan("file.nii.gz")
    write_dicom_series(small_phantoms["left"].image, tmp_path / "scans/study")
    rows, _ = run(tmp_path, dicom=True, series="2")
    assert [path.parent.name for path in tmp_path.glob("out/*/segmentation.dcm")] == ["study"]
    assert rows["file"]["grade"] == "MiNCP"
    assert "input is not DICOM" in rows["file"]["warnings"]


def test_a_phase_applies_to_every_case_and_the_review_reopens_that_phase(tmp_path, add_scan, small_phantoms):
    chest = small_phantoms["right"]
    for phase, image in enumerate((chest.image, chest.image + 9), 1):
        tags = {"SeriesInstanceUID": "1.2.3", "SeriesNumber": 4, "TemporalPositionIdentifier": phase}
        write_dicom_series(image, tmp_path / f"scans/study/{phase}", **tags)
    add_scan("second case.nii.gz").write_text("damaged")
    assert run(tmp_path, series="4:2")[0]["study"]["grade"] == "MiNCP"
    np.testing.assert_array_equal(open_review(tmp_path / "out").load("study").scan.hu, chest.hu + 9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lungs": __file__}, "One lungs mask cannot fit 2 cases"),
        ({"lobes": __file__}, "One lobes mask cannot fit 2 cases"),
        ({"lobes": sitk.Image(2, 2, 2, sitk.sitkUInt8)}, "not an image in memory"),
        ({"opacities": "spcn"}, "learned, spcnn"),
        ({"series": "1.2.3"}, "One series UID"),
        ({"model": __file__}, "not a CovidScreen model"),
        ({"out": "scans"}, "mix with the scans"),
        ({"out": "scans/a.nii.gz"}, "cannot be written"),
        ({"workers": 0}, "at least one worker"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
    ],
)
def test_what_can_fit_no_case_stops_the_batch_before_it_starts(tmp_path, add_scan, options, cause):
    add_scan("a.nii.gz"), add_scan("b.nii.gz")
    with pytest.raises(Refusal, match=cause):
        run(tmp_path, **options)
    assert not (tmp_path / "out").exists()


def test_a_folder_without_cases_is_refused(tmp_path):
    with pytest.raises(Refusal, match="not a folder"):
        run(tmp_path)
    (tmp_path / "scans").mkdir()
    with pytest.raises(Refusal, match="holds no case"):
        run(tmp_path)


def test_workers_share_the_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [usable_cores(workers) for workers in (1, 3, 16)] == [8, 2, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert [usable_cores(workers) for workers in (1, 4)] == [3, 2]

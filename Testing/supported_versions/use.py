"""A short analysis, batch and export, with no test tools: python -m Testing.supported_versions.use SCRATCH."""

import csv
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import openpyxl
import pydicom
import SimpleITK as sitk

from CovidScreenLib.scans.phantom import make_phantom
from Testing.dicom_writer import compress, dicom_slices, save_slices

SPACING = (7.5, 2.5, 2.5)
REPORTED = ("numpy", "scipy", "SimpleITK", "onnxruntime", "pillow", "pydicom", "highdicom")


def covidscreen(*arguments):
    run = subprocess.run([sys.executable, "-m", "CovidScreenLib", *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stdout + run.stderr


def write_scans(scratch):
    slices = dicom_slices(make_phantom(14, 0, spacing=SPACING).image)
    for dataset in slices[::4]:
        compress(dataset, pydicom.uid.JPEGLosslessSV1, scratch)
    save_slices(slices, scratch / "study")
    (scratch / "scans").mkdir()
    shutil.make_archive(str(scratch / "scans/mild"), "zip", scratch / "study")
    sitk.WriteImage(make_phantom(38, 0, spacing=SPACING).image, str(scratch / "scans/Muñoz.nii.gz"))


def analyze(scratch):
    out = scratch / "one"
    covidscreen("analyze", scratch / "scans/mild.zip", "--out", out, "--dicom", "--identify")
    result = json.loads((out / "result.json").read_text(encoding="utf-8"))
    assert result["grade"] == "MiNCP" and result["probabilities"] and result["lobes"]["by_lobe"], result
    assert abs(result["involvement_percent"]["right"] - 14) < 4, result["involvement_percent"]
    assert [pydicom.dcmread(out / name).Modality for name in ("segmentation.dcm", "measurements.dcm")] == ["SEG", "SR"]
    assert (out / "report.pdf").read_bytes().startswith(b"%PDF")
    return result


def batch(scratch, alone):
    out = scratch / "cohort"
    covidscreen("batch", scratch / "scans", "--out", out)
    with (out / "cohort.csv").open(encoding="utf-8-sig", newline="") as table:
        assert {row["case"]: row["grade"] for row in csv.DictReader(table)} == {"mild": "MiNCP", "Muñoz": "MoNCP"}
    in_batch = json.loads((out / "mild/result.json").read_text(encoding="utf-8"))
    assert in_batch["involvement_percent"] == alone["involvement_percent"]

    readings = openpyxl.Workbook()
    for row in (("case", "reader"), ("mild", "MiNCP"), ("Muñoz", "SeNCP")):
        readings.active.append(row)
    readings.save(scratch / "readings.xlsx")
    covidscreen("agree", out, scratch / "readings.xlsx", "--out", scratch / "agreement")
    agreement = json.loads((scratch / "agreement/agreement.json").read_text(encoding="utf-8"))
    assert agreement["readers"]["reader"]["agreement"] == 0.5


if __name__ == "__main__":
    print(f"Python {sys.version.split()[0]} with", ", ".join(f"{name} {version(name)}" for name in REPORTED))
    folder = Path(sys.argv[1])
    write_scans(folder)
    batch(folder, analyze(folder))
    print("The analysis, the batch and the exports work.")

"""Without --identify, nothing that is written names a patient, but for a case's own name and the DICOM objects."""

import gzip
import hashlib
import io
import json
import shutil
import zipfile

import pydicom
import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib import open_review
from CovidScreenLib.cli.main import main
from Testing.cohort.batches import METHODS, cells, correct
from Testing.dicom_writer import write_dicom_series
from Testing.pdf_reading import pages_of
from Testing.storage.snapshots import snapshot

MARKER = "Zyxwort"
REPORTED = {"Manufacturer", "ManufacturerModelName", "ConvolutionKernel"}
"""The scanner and its kernel are measurements' conditions, and are in every result on purpose."""
TEXT_HEADERS = [
    keyword
    for tag, (kind, _, _, retired, keyword) in pydicom.datadict.DicomDictionary.items()
    if tag >> 16 in (0x0008, 0x0010, 0x0020, 0x0032, 0x0038) and kind in ("PN", "LO", "SH", "ST", "LT") and not retired
    if keyword not in REPORTED
]


def text_of(path):
    content = path.read_bytes()
    if path.suffix == ".pdf":
        content += " ".join(pages_of(path)).encode()
    elif path.suffix == ".gz":
        content += gzip.decompress(content)
    elif path.suffix == ".xlsx":
        with zipfile.ZipFile(io.BytesIO(content)) as parts:
            content += b"".join(map(parts.read, parts.namelist()))
    return content.lower()


def covidscreen(*arguments):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def test_a_marker_in_every_header_file_name_and_folder_name_reaches_nothing(tmp_path, small_phantoms):
    top = tmp_path / f"{MARKER} top"
    scans, written = top / f"{MARKER} scans", top / "written"
    inner, image = scans / f"{MARKER} ward", small_phantoms["right"].image
    tags = dict.fromkeys(TEXT_HEADERS, MARKER) | {
        "SeriesDescription": "Quillon's chest",
        "PatientID": "MRN884421",
        "PatientName": f"{MARKER}^",
    }
    for number, file in enumerate(write_dicom_series(image, inner / "study" / MARKER, **tags)):
        file = file.rename(file.with_name(f"{MARKER}_{number}.dcm"))
        if number == 20:
            file.write_bytes(file.read_bytes()[:400])
    write_dicom_series(image[:, :, :2], inner / "two" / MARKER, **tags | {"PatientID": MARKER})
    described = sitk.Image(image)
    described.SetMetaData("descrip", MARKER)
    sitk.WriteImage(described, inner / "image.nii.gz")
    (inner / "damaged.nii").write_text(MARKER)
    with zipfile.ZipFile(inner / "zipped.zip", "w") as archive:
        archive.writestr(f"{MARKER}/{MARKER}.nii.gz", MARKER)
    for stray in (f"{MARKER}.txt", f"notes.{MARKER}", f".{MARKER}", f"{MARKER}.seg.nrrd"):
        (inner / stray).write_text(MARKER)
    (inner / "gone.nii").symlink_to(MARKER)
    (top / f"{MARKER} masks").mkdir()
    (top / "readings.csv").write_text(f"case,A\nimage,mild\n{inner / 'study'},mild")
    methods, out = [f"--{mask}={method}" for mask, method in METHODS.items()], written / f"{MARKER} batch/out"

    said = covidscreen("batch", scans, "--out", out, *methods, "--dicom")
    assert f"{MARKER}.txt" in said and cells(out.parent, "status")["study"] == "analysed"
    review = open_review(out)
    review.accept("study"), correct(review, "image", 11)
    covidscreen("batch", scans, "--out", written / "unmasked", "--lungs", top / f"{MARKER} masks")
    covidscreen("analyze", inner / "study", "--out", written / "single", *methods, "--no-report")
    covidscreen("compare", out / "study", written / "single", "--out", written / "comparison")
    covidscreen("agree", out, top / "readings.csv", "--out", written / "agreement")

    shutil.move(out, written / "batch")
    names = [MARKER, "Quillon", "MRN884421"]
    names += [hashlib.sha256(form.encode()).hexdigest()[:12] for name in names for form in (name, json.dumps(name))]
    files = [name for name in snapshot(written) if not name.endswith(".dcm")]
    assert {"batch/study/report.pdf", "batch/cohort.xlsx", "batch/.batch/index"} <= set(files)
    texts = {file: file.lower().encode() + text_of(written / file) for file in files}
    assert [(file, name) for file, text in texts.items() for name in names if name.lower().encode() in text] == []

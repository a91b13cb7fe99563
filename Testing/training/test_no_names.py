"""People share models and caches. A marker in every header, file name and folder name must reach neither."""

import hashlib
import json
import shutil

import numpy as np
import pytest

from CovidScreenLib import train_grader, train_slices
from CovidScreenLib.scans.phantom import make_phantom
from Testing.dicom_writer import write_dicom_series
from Testing.phantoms import UNSUPERVISED

pytestmark = pytest.mark.usefixtures("no_plots")
MARKER = "zq7marker"
QUICK = {"epochs": 1, "device": "cpu", "notify": lambda _: None}


def leaks(files, names, markers=(MARKER,)):
    """The files that hold a marker, or the start of a digest by which a guess at one of `names` is confirmed."""
    spellings = [spelling for name in map(str, names) for spelling in (name, json.dumps(name))]
    signs = [*markers, *(hashlib.sha256(spelling.encode()).hexdigest()[:12] for spelling in spellings)]
    contents = {file: (file.name.encode() + file.read_bytes()).lower() for file in files if file.is_file()}
    assert contents
    return [file.name for file, content in contents.items() if any(sign.encode() in content for sign in signs)]


def tags(patient):
    return {"PatientID": patient, "PatientName": f"{MARKER}^{patient}", "SeriesDescription": MARKER}


def test_the_search_finds_a_digest(tmp_path):
    (tmp_path / "model").write_text(hashlib.sha256(b'"smith"').hexdigest()[:16])
    assert (leaks(tmp_path.iterdir(), ["smith"]), leaks(tmp_path.iterdir(), ["jones"])) == (["model"], [])


def test_a_grader_and_its_cache_know_dicom_patients_apart_without_naming_them(tmp_path):
    data, patients = tmp_path / MARKER, [f"{MARKER}{number}" for number in (0, 1, 2, 3, 3)]
    lines = ["file,grade,site"]
    for number, patient in enumerate(patients):
        chest, study = make_phantom(30 * (number > 1), spacing=(15, 5, 5), seed=number), f"{MARKER} study {number}"
        write_dicom_series(chest.image, data / study, **tags(patient))
        if number == 4:
            study = shutil.make_archive(data / study, "zip", data / study)
        lines.append(f"{study},{'NCP' if number > 1 else 'NOR'},{MARKER} hospital")
    (data / "studies.csv").write_text("\n".join(lines))
    for _first_and_from_the_cache in range(2):
        train_grader(data / "studies.csv", tmp_path / "out", stages=["C1"], **QUICK | UNSUPERVISED)
        studies = json.loads((tmp_path / "out/cache/studies.json").read_text())["studies"]
        assert [patient for _, _, patient, *_ in studies] == list("01233")
    assert leaks((tmp_path / "out").rglob("*"), [*patients, *data.iterdir()]) == []


def test_a_picture_classifier_and_its_cache(tmp_path):
    data, patients = tmp_path / MARKER, [f"{MARKER}{number}" for number in range(4)]
    chest = make_phantom(spacing=(20, 10, 10))
    for number, patient in enumerate(patients):
        noisy = chest.hu + np.random.default_rng(number).integers(20, size=chest.hu.shape, dtype=np.int16)
        folder = data / ("normal", "covid")[number % 2]
        for file in write_dicom_series(chest.grid.image(noisy)[:, :, 7:9], folder, **tags(patient)):
            file.rename(file.with_stem(f"{patient} {file.stem}"))
    told = []
    train_slices(data, tmp_path / "out", size=32, test_share=0, **QUICK | {"notify": told.append})
    assert told == []
    assert leaks((tmp_path / "out").rglob("*"), [*patients, *data.rglob("*.dcm")]) == []

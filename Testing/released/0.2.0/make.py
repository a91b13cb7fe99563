"""Writes what users of release 0.2.0 have stored, from phantoms, into this file's folder.

It runs on that release's code, and is kept to show where the files come from. They are never made again:

    PYTHONPATH=.:Testing/released python Testing/released/0.2.0/make.py
"""

import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk
from stored import CHEST, write_cohort

import CovidScreenLib
from CovidScreenLib.networks.segmenter.spec import SPECS, Network
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.training.data import training_set
from CovidScreenLib.training.lobes import train as lobe_training
from CovidScreenLib.training.slices import train_on_scans as slice_fitting
from Testing.dicom_writer import write_dicom_series

STORE = Path(__file__).resolve().parent
SPACING = (8.0, 3.5, 3.5)
TRUTH, LATER = make_phantom(30, 8, spacing=SPACING), make_phantom(12, 20, spacing=SPACING)
"""The first is the phantom that `CHEST` holds."""


def write(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path, useCompression=True)


def keep(source, name):
    (STORE / name).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if Path(source).is_dir() else shutil.copyfile)(source, STORE / name)


def true_masks(chest):
    return {"lungs": chest.grid.image(chest.lungs), "opacities": chest.grid.image(chest.opacities)}


def make_results():
    shutil.copyfile(CHEST, "chest.nii.gz")
    write_dicom_series(LATER.image, "later")
    learned = CovidScreenLib.analyze("chest.nii.gz")
    learned.save("learned")
    CovidScreenLib.analyze("later", lungs="unsupervised", opacities="spcnn").save("dicom", dicom=True)
    learned.correct(**true_masks(TRUTH)).save("corrected", report=False)
    relabelled = learned.relabel(learned.lesions[1]["position_lps_mm"], "nodule")
    signed = relabelled.assess("Reader A", grade="SeNCP", reason="Hypoxic", comment="Café =1+1", co_rads=5)
    signed.save("signed", report=False)
    CovidScreenLib.compare("learned", "dicom", "comparison")
    keep("comparison", "comparison")
    for name in ("learned", "dicom", "corrected", "signed"):
        keep(name, f"results/{name}")
    for image in sorted((STORE / "results/dicom").glob("overlay-*.dcm"))[2:]:  # They would double the store's size.
        image.unlink()


def make_batch():
    """With a case in each state of a review, and its agreement with a reader."""
    write_cohort(Path("cohort"))
    CovidScreenLib.run_batch("cohort", "batch", report=False)
    review = CovidScreenLib.open_review("batch", reader="Reader A")
    review.accept("accepted", note="Fine; café =1+1")
    review.accept("rejected")
    review.undo("rejected")
    review.reject("rejected", note="Motion")
    review.accept("corrected", note="One opacity was a vessel")
    review.delete_opacity("corrected", review.case("corrected").findings.lesions[1]["position_lps_mm"])
    result = review.load("lobes")
    lobes = result.lobe_labels.copy()
    lobes[:20][lobes[:20] == 1] = 2
    review.correct("lobes", lobes=result.scan.grid.image(lobes))
    Path("readings.csv").write_text("case,Reader grade\naccepted,MoNCP\ncorrected,MoNCP\nrejected,MiNCP\nlobes,MoNCP\n")
    CovidScreenLib.agree("batch", "readings.csv", "agreement")
    for name in ("batch", "agreement", "readings.csv"):
        keep(name, name)


def make_scene():
    """A corrected result, its comparison with a result folder, and settings that are not the defaults."""
    from Testing.slicer_harness.application import Application

    app = Application(Path.cwd())
    app.new_session()
    import slicer

    from CovidScreenLib.gui import packages
    from CovidScreenLib.gui.child_process import CHILD
    from CovidScreenLib.gui.panel.settings import Settings
    from Testing.gui.scenes import add_image

    with mock.patch.object(slicer.util, "confirmOkCancelDisplay", return_value=True):
        packages.ensure_for_job()
    logic = app.module.CovidScreenLogic()
    volume = add_image(TRUTH.image)
    logic.delete_opacity(volume, logic.analyze(volume).findings.lesions[1]["position_lps_mm"])
    logic.compare(Path("dicom"), volume)
    settings = Settings(logic.getParameterNode)
    settings["volume"], settings["device"], settings["exportReport"] = volume, "cpu", False
    assert slicer.mrmlScene.WriteToMRB(str(Path.cwd() / "scene.mrb"))
    keep("scene.mrb", "scene.mrb")
    CHILD.stop()


def make_segmenter_and_slice_classifier():
    for number, (right, left) in enumerate([(30, 5), (10, 40), (0, 0), (55, 20), (20, 20)]):
        chest = make_phantom(right, left, spacing=SPACING, seed=number + 1)
        for part, image in ({"ct": chest.image} | true_masks(chest)).items():
            write(image, f"annotated/{part}/{number}.nii.gz")
    narrow = replace(SPECS[Network.OPACITY], widths=(8, 12, 16, 16))
    with mock.patch.dict(SPECS, {Network.OPACITY: narrow}), mock.patch.object(training_set, "PHANTOMS", 0):
        segmenter = CovidScreenLib.train_segmenter("annotated", "segmenter", epochs=2, device="cpu")
        with mock.patch.object(slice_fitting, "BATCHES_AN_EPOCH", 10):
            return segmenter, CovidScreenLib.train_slices("annotated", "slices", epochs=1, device="cpu")


def make_grader():
    for number in range(12):
        grade = number // 3
        chest = make_phantom((0, 14, 38, 70)[grade], spacing=(12, 3, 3), seed=number)
        write(chest.image, f"graded/CT-{grade}/{number}.nii.gz")
    methods = {"lungs": "unsupervised", "opacities": "spcnn", "device": "cpu", "workers": 1}
    return CovidScreenLib.train_grader("graded", "grader", stages=["C1", "C2"], epochs=15, batch=4, **methods)


def make_lobe_model():
    for name in ("results/learned", "batch/lobes"):
        write(sitk.ReadImage(STORE / name / "lobes.nii.gz"), f"people/{Path(name).name}.nii.gz")
    narrow = (4, 4, 8, 8)
    with mock.patch.multiple(lobe_training, WIDTHS=narrow, CHESTS_A_BATCH=1):
        return lobe_training.train_lobes("people", "lobes", epochs=1, folds=2, device="cpu")


def make_models():
    """With what each gives for the stored CT."""
    from CovidScreenLib.networks.weights import read_model
    from CovidScreenLib.segmentation.lobes.finding import find_lobes

    (segmenter, slices), grader, lobes = make_segmenter_and_slice_classifier(), make_grader(), make_lobe_model()
    for kind, path in {"segmenter": segmenter, "grader": grader, "slices": slices, "lobes": lobes}.items():
        keep(path, f"models/{kind}.safetensors")
    CovidScreenLib.analyze("chest.nii.gz", model="segmenter/model.safetensors").save("own_segmenter", report=False)
    keep("own_segmenter", "results/own_segmenter")
    found = find_lobes(TRUTH.hu, TRUTH.lungs, TRUTH.spacing, model=read_model(lobes, "lobes"))
    answers = {
        "grader": CovidScreenLib.analyze(CHEST, model=grader, **true_masks(TRUTH)).network_probabilities,
        "slices": CovidScreenLib.classify(CHEST, slices).probabilities,
        "voxels_by_lobe": np.bincount(found.labels.ravel())[1:].tolist(),
    }
    (STORE / "models/answers.json").write_text(json.dumps(answers, indent=1))


if __name__ == "__main__":
    assert CovidScreenLib.__version__ == "0.2.0", "This is not the released code."
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make_results()
        make_batch()
        make_scene()
        make_models()

"""Writes what users of release 0.1.0 have stored, from phantoms, into this file's folder.

It runs on that release's code, and is kept to show where the files come from. They are never made again:

    git worktree add ../released b25f029
    PYTHONPATH=../released python Testing/released/0.1.0/make.py
"""

import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk

import CovidScreenLib
from CovidScreenLib.export.folder import findings_as_json
from CovidScreenLib.networks.segmenter import Segmenter
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.training.segmenter import fitting, train
from Testing.classification import phantom_slices
from Testing.dicom_writer import write_dicom_series

STORE = Path(__file__).resolve().parent
SPACING = (8.0, 3.5, 3.5)
"""About the coarsest that is still graded, as the CT is stored twice."""
NARROW = (8, 12, 16)
CHEST, LATER_CHEST = make_phantom(30, 8, spacing=SPACING), make_phantom(12, 20, spacing=SPACING)


def write(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path, useCompression=True)


def keep(source, name):
    (STORE / name).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if Path(source).is_dir() else shutil.copyfile)(source, STORE / name)


def true_masks(chest):
    return {"lungs": chest.grid.image(chest.lungs), "opacities": chest.grid.image(chest.opacities)}


def lobes_of(chest):
    """The left lung cut in two and the right in three, by height."""
    z = np.indices(chest.lungs.shape)[0]
    low, middle, high = np.quantile(z[chest.lungs > 0], [1 / 3, 1 / 2, 2 / 3])
    left = np.where(z > middle, 1, 2)
    right = np.select([z > high, z > low], [3, 4], 5)
    return chest.grid.image(np.choose(chest.lungs, [0, right, left]).astype(np.uint8))


def make_results():
    write(CHEST.image, "chest.nii.gz")
    keep("chest.nii.gz", "chest.nii.gz")
    write_dicom_series(LATER_CHEST.image, "later")
    CovidScreenLib.analyze("chest.nii.gz").save(STORE / "results/learned")
    with_lobes = CovidScreenLib.analyze("later", lobes=lobes_of(LATER_CHEST), **true_masks(LATER_CHEST))
    with_lobes.save(STORE / "results/lobes", dicom=True)
    corrected = CovidScreenLib.analyze("chest.nii.gz", edited_from="learned", **true_masks(CHEST))
    corrected.save(STORE / "results/corrected", report=False)
    CovidScreenLib.compare(STORE / "results/learned", STORE / "results/lobes", STORE / "comparison")


def make_batch():
    write(CHEST.image, "cohort/001.nii.gz")
    write(CHEST.image[:, :, 20:], "cohort/site/half.nii.gz")
    Path("cohort/broken.nii").write_text("not a scan")
    CovidScreenLib.run_batch("cohort", "batch", report=False)
    for path in Path("batch").rglob("*"):
        if path.suffix in (".csv", ".json"):  # That release named a refused file by its absolute path.
            path.write_bytes(path.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))
    keep("batch", "batch")


def make_segmenter():
    for number, (right, left) in enumerate([(30, 5), (10, 40), (0, 0), (55, 20), (20, 20)]):
        chest = make_phantom(right, left, spacing=SPACING, seed=number + 1)
        for part, image in ({"ct": chest.image} | true_masks(chest)).items():
            write(image, f"annotated/{part}/{number}.nii.gz")
    with (
        mock.patch.object(fitting, "Segmenter", partial(Segmenter, NARROW)),
        mock.patch.multiple(train, WIDTHS=NARROW, PHANTOMS=0),
    ):
        return CovidScreenLib.train_segmenter("annotated", "segmenter", epochs=4, device="cpu")


def make_grader():
    for number in range(12):
        grade = number // 3
        chest = make_phantom((0, 14, 38, 70)[grade], spacing=(12, 3, 3), seed=number)
        write(chest.image, f"graded/CT-{grade}/{number}.nii.gz")
    methods = {"lungs": "unsupervised", "opacities": "spcnn", "device": "cpu", "workers": 1}
    return CovidScreenLib.train_grader("graded", "grader", stages=["C1", "C2"], epochs=30, batch=4, **methods)


def make_slice_classifier():
    with mock.patch.object(CovidScreenLib, "train_slices", create=True):  # Only its pictures are wanted.
        pictures, _ = phantom_slices.trained(Path())
    return CovidScreenLib.train_slices(pictures, "slices", size=32, epochs=25, modality="ct", device="cpu")


def make_models():
    """With what each gives for the stored CT."""
    segmenter, grader, slices = make_segmenter(), make_grader(), make_slice_classifier()
    for kind, path in {"segmenter": segmenter, "grader": grader, "slices": slices}.items():
        keep(path, f"models/{kind}.safetensors")
    CovidScreenLib.analyze("chest.nii.gz", model=segmenter).save(STORE / "results/own_segmenter", report=False)
    graded = CovidScreenLib.analyze("chest.nii.gz", model=grader, **true_masks(CHEST))
    answers = {"grader": graded.probabilities, "slices": CovidScreenLib.classify("chest.nii.gz", slices).probabilities}
    (STORE / "models/probabilities.json").write_text(json.dumps(answers, indent=1))


def make_scene():
    """A result, its comparison with a result folder, and settings that are not the defaults."""
    from Testing.slicer_harness.application import Application

    app = Application(Path.cwd())
    app.new_session()
    import slicer

    from CovidScreenLib.gui.child_process import CHILD
    from CovidScreenLib.gui.panel.settings import Settings
    from Testing.gui.scenes import add_image

    logic = app.module.CovidScreenLogic()
    volume = add_image(CHEST.image)
    result = logic.analyze(volume)
    assert findings_as_json(result.findings)["format"] == 1
    logic.compare(STORE / "results/lobes", volume)
    settings = Settings(logic.getParameterNode)
    settings["volume"], settings["device"], settings["exportReport"] = volume, "cpu", False
    assert slicer.mrmlScene.WriteToMRB(str(Path.cwd() / "scene.mrb"))
    keep("scene.mrb", "scene.mrb")
    CHILD.stop()


if __name__ == "__main__":
    assert findings_as_json.__globals__["FORMAT"] == 1, "This is not the released code."
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make_results()
        make_batch()
        make_scene()
        make_models()

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib.training.data import training_set
from CovidScreenLib.training.engine import loop
from CovidScreenLib.training.segmenter import fitting
from Testing.phantoms import cropped, phantom


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    cases = {"a1": (30, "lungs opacities"), "a2": (30, "lungs"), "b": (12, "lungs opacities"), "c": (0, "")}
    for part in ("ct", "lungs", "opacities"):
        (folder / part).mkdir()
    for name, (percent, masks) in cases.items():
        chest = cropped(phantom(percent, 0), np.s_[22:26])
        sitk.WriteImage(chest.image, folder / "ct" / f"{name}.nii.gz")
        for mask in masks.split():
            sitk.WriteImage(chest.grid.image(getattr(chest, mask)), folder / mask / f"{name}.nrrd")
    (folder / "cases.csv").write_text("Case;Patient;Known\na1;Ann Lee;\na2;ann lee ;\nb;B;\nc;C;Normal\n")
    return folder


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(fitting, "BATCHES_AN_EPOCH", dict.fromkeys(fitting.BATCHES_AN_EPOCH, 3))
    monkeypatch.setattr(fitting, "PATCHES_A_BATCH", 2)
    monkeypatch.setattr(loop, "draw_curves", lambda *_: None)
    monkeypatch.setattr(training_set, "PHANTOMS", 0)

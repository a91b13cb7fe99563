import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from CovidScreenLib import Refusal, evaluate_slices, train_slices
from CovidScreenLib.cli.main import main
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.data.listing import list_class_folders
from CovidScreenLib.training.slices.settings import SliceSettings
from Testing.classification.phantom_slices import trained

pytestmark = pytest.mark.usefixtures("no_plots")


def marked_pictures(folder, place, count=12, seed=0):
    """Noise, with a bright square at `place` in the covid class."""
    random = np.random.default_rng(seed)
    for label in ("covid", "normal"):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 100, (32, 32), np.uint8)
            pixels[0, 16] = 255
            pixels[place] += 150 * (label == "covid")
            Image.fromarray(pixels).save(folder / label / f"{number}.png")
    return folder


def test_a_model_is_scored_only_on_the_patients_kept_from_it(tmp_path_factory, tmp_path):
    data, model = trained(tmp_path_factory.getbasetemp())
    moved = shutil.copytree(data, tmp_path / "moved")
    run = CliRunner().invoke(main, ["evaluate", "slices", str(moved), "--model", model, "--out", tmp_path / "out"])
    figures = json.loads((tmp_path / "out/evaluation.json").read_text())["sections"]["Patients not trained on"]
    assert figures["patients"] == 2
    assert figures["balanced_accuracy"] > 0.9
    assert "left out" in run.stdout


@pytest.mark.parametrize(("place", "in_border"), [(np.s_[:4], True), (np.s_[12:20, 12:20], False)])
def test_the_checks_catch_a_model_that_learnt_a_border_mark(tmp_path, place, in_border):
    data = marked_pictures(tmp_path / "data", place, count=40)
    outside = marked_pictures(tmp_path / "outside", np.s_[12:20, 12:20] if not in_border else np.s_[:0], 40, seed=1)
    card = evaluate_slices(data, outside=outside, folds=2, size=32, epochs=6, paper_recipe=True, notify=lambda _: None)
    assert card.figures["2 folds"]["auc"] > 0.95
    assert ("borders alone" in str(card), "Do not use this model" in str(card)) == (in_border, in_border)


def test_the_papers_split_ratios(tmp_path):
    card = evaluate_slices(marked_pictures(tmp_path, np.s_[:4], 10), size=32, epochs=1, notify=lambda _: None)
    assert [card.figures[f"Split {ratio}"]["cases"] for ratio in ("80/20", "70/30", "60/40")] == [4, 6, 8]


def test_gilanie_keeps_landmarks_for_each_modality(tmp_path):
    data = marked_pictures(tmp_path / "data", np.s_[:4], 4)
    lines = [
        f"{label}/{n}.png,{label}{n // 2},{('CT', 'X-ray')[n % 2]}" for label in ("covid", "normal") for n in range(4)
    ]
    (data / "labels.csv").write_text("\n".join(["file,patient,modality", *lines]))
    settings = read_model(train_slices(data, data / "out", network="gilanie", size=32, epochs=1), "slices").settings
    assert (sorted(settings["landmarks"]), settings["modalities"]) == (["any", "ct", "xray"], ["ct", "xray"])
    assert {example.label for example in list_class_folders(data, lambda f: list(f.iterdir()), print)} == {
        "covid",
        "normal",
    }


def test_gilanies_batch_of_128_is_reached_by_accumulation():
    settings = SliceSettings("gilanie", 512, paper_recipe=True)
    assert (settings.batch, settings.recipe.accumulate, settings.recipe.rate) == (4, 32, 2e-4)


def listed(data, table):
    (data / "labels.csv").write_text(table)
    told = []
    return list_class_folders(data, lambda folder: sorted(folder.iterdir()), told.append), told


def test_an_image_of_no_known_patient_is_left_out(tmp_path):
    examples, told = listed(marked_pictures(tmp_path, np.s_[:4], 1), "file,group\ncovid/0.PNG,g1\ngone.png,g2")
    assert [(example.label, example.patient) for example in examples] == [("covid", "g1")]
    assert ("gone.png" in told[0], "patient is unknown" in told[1]) == (True, True)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,label\ncovid/0.png,normal", "is in the folder covid"),
        ("file,patient\n0.png,a", "several images"),
        ("file,patient\ncovid/0.png,a\ncovid/0.png,b", "a second time"),
    ],
)
def test_a_table_that_contradicts_the_folders_is_refused(tmp_path, table, cause):
    with pytest.raises(Refusal, match=cause):
        listed(marked_pictures(tmp_path, np.s_[:4], 1), table)

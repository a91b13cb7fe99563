import json
import subprocess
import sys

import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from openpyxl import Workbook

from CovidScreenLib import Refusal, analyze, evaluate_grader, train_grader
from CovidScreenLib.cli.main import main
from CovidScreenLib.networks.attention import grader_attention
from CovidScreenLib.networks.weights import read_model, write_model
from CovidScreenLib.scans.phantom import make_phantom
from Testing.phantoms import shown_to

pytestmark = pytest.mark.usefixtures("no_plots")

METHODS = {"lungs": "unsupervised", "opacities": "spcnn", "device": "cpu"}
QUICK = {"stages": ["C1", "C2"], "epochs": 2, "batch": 4, "notify": lambda _: None, "device": "cpu"}
SPACING = (12, 3, 3)


@pytest.fixture(scope="module")
def mosmed(tmp_path_factory):
    """MosMed's layout with three phantoms a grade, stored LAS as its scans are, and one damaged file."""
    root, book = tmp_path_factory.mktemp("mosmed"), Workbook()
    book.active.append(["study_id", "category", "study_file", "mask_file"])
    for number in range(13):
        grade = min(number // 3, 4)
        name = f"studies/CT-{grade}/study_{number:04}.nii.gz"
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        book.active.append([number, f"CT-{grade}", f"/{name}"])
        if grade < 4:
            phantom = make_phantom((0, 14, 38, 70)[grade], spacing=SPACING, seed=number)
            sitk.WriteImage(sitk.DICOMOrient(phantom.image, "LAS"), root / name)
    (root / name).write_text("damaged")
    book.save(root / "dataset_registry.xlsx")
    return root


@pytest.fixture(scope="module")
def cache(mosmed, tmp_path_factory):
    told = []
    cache = train_grader(mosmed, tmp_path_factory.mktemp("run"), prepare_only=True, notify=told.append, **METHODS)
    assert [sentence for sentence in told if "Skipped" in sentence and "study_0012" in sentence]
    return cache


@pytest.fixture(scope="module")
def model(cache, tmp_path_factory):
    return train_grader(cache, tmp_path_factory.mktemp("model"), **QUICK | {"epochs": 4})


def test_a_trained_model_grades_a_new_chest_and_looks_at_its_lesions(model):
    phantom = make_phantom(0, 70, spacing=SPACING, seed=50)
    result = analyze(phantom.image, model=model, **METHODS)
    assert max(result.probabilities, key=result.probabilities.get) == "SeNCP"
    assert "8 of the user's own studies" in result.probabilities_provenance
    heat = grader_attention(*shown_to(model, phantom), result.lungs, "cpu")
    assert not heat[result.lungs == 0].any()
    assert heat[phantom.opacities > 0].mean() > 2 * heat[phantom.lungs == 1].mean()


def test_evaluation_sets_network_measurement_and_paper_side_by_side(mosmed, cache, model, tmp_path):
    arguments = [str(mosmed), "--model", model, "--cache", cache, "--out", tmp_path, "--device", "cpu"]
    run = CliRunner().invoke(
        main, ["evaluate", "grader", *arguments, "--lungs", "unsupervised", "--opacities", "spcnn"]
    )
    sections = json.loads((tmp_path / "evaluation.json").read_text())["sections"]
    assert {title: figures["cases"] for title, figures in sections.items()} == {
        f"{method}, {count} classes": 4 for count in (4, 2) for method in ("3D-CNN", "Measured grade")
    }
    assert sections["3D-CNN, 2 classes"]["auc"] == sections["Measured grade, 2 classes"]["auc"] == 1
    assert all(words in run.stdout for words in ("0.914", "0.893", "flatter"))


def test_a_scan_that_the_analysis_does_not_grade_is_not_scored(model, tmp_path):
    chests = {grade: make_phantom(percent, spacing=SPACING, seed=60) for grade, percent in (("NOR", 0), ("SeNCP", 70))}
    for grade, chest in chests.items():
        sitk.WriteImage(chest.image, tmp_path / f"{grade}.nii")
    sitk.WriteImage(chests["SeNCP"].image[:, :, 10:17], tmp_path / "slab.nii")
    (tmp_path / "all.csv").write_text("file,grade\nNOR.nii,NOR\nSeNCP.nii,SeNCP\nslab.nii,MiNCP")
    (tmp_path / "slab.csv").write_text("file,grade\nslab.nii,MiNCP")
    options = {"cache": tmp_path / "cache", "notify": lambda _: None, "workers": 1, **METHODS}

    card = evaluate_grader(tmp_path / "all.csv", model, **options)
    assert [figures["cases"] for figures in card.figures.values()] == [2] * 4
    assert "no grade to 1 of the 3 studies (1 MiNCP)" in str(card)
    with pytest.raises(Refusal, match=r"no grade to 1 of the 1 studies.*part of the chest"):
        evaluate_grader(tmp_path / "slab.csv", model, **options)


def test_folds_score_every_study_once(cache, tmp_path):
    path = train_grader(cache, tmp_path, folds=3, classes=2, **QUICK | {"stages": ["C2"], "epochs": 1})
    figures = json.loads((tmp_path / "evaluation.json").read_text())["sections"]["3D-CNN, 2 classes"]
    assert [own["cases"] for own in figures["per_class"].values()] == [3, 9]
    assert evaluate_grader(cache, tmp_path / "fold1/model.safetensors").figures["3D-CNN, 2 classes"]["cases"] == 4
    assert read_model(path, "grader").settings["classes"] == ["NOR", "NCP"]


def test_each_ablation_changes_the_model(cache, tmp_path):
    switches = [{}, {"augmentations": []}, {"class_weights": False}, {"opacity_mask": False}, {"stages": ["C2"]}]
    options = QUICK | {"epochs": 1, "classes": 2}
    models = [train_grader(cache, tmp_path / str(number), **options | own) for number, own in enumerate(switches)]
    kernels = {read_model(path, "grader").tensors["base.blocks.0.0.weight"].tobytes() for path in models}
    assert len(kernels) == len(switches)


def test_the_paper_preset_trains_at_its_smallest_size(mosmed, tmp_path):
    lines = [f"{next(mosmed.rglob(f'study_{n:04}*'))},{'NOR' if n < 3 else 'NCP'},{n}" for n in (0, 1, 9, 10)]
    (tmp_path / "t.csv").write_text("\n".join(["file,grade,patient", *lines]))
    path = train_grader(tmp_path / "t.csv", tmp_path, preset="paper", stages=["P1"], epochs=1, **METHODS)
    phantom = make_phantom(spacing=SPACING)
    grader, prepared = shown_to(path, phantom)
    assert list(probabilities := grader.by_class(prepared, "cpu", [])) == ["NOR", "NCP"]
    assert sum(probabilities.values()) == pytest.approx(1)
    assert grader_attention(grader, prepared, phantom.lungs, "cpu").shape == phantom.hu.shape


def test_a_cache_trains_with_only_torch_numpy_and_safetensors(cache, tmp_path):
    absent = "SimpleITK scipy sklearn pydicom PIL matplotlib openpyxl click onnxruntime".split()  # noqa: SIM905
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import CovidScreenLib;"
        "CovidScreenLib.train_grader(*sys.argv[1:], epochs=1, device='cpu')"
    )
    subprocess.run([sys.executable, "-c", program, cache, tmp_path], check=True)
    assert len(read_model(tmp_path / "model.safetensors", "grader").settings["stages"]) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"preset": "paper"}, "another layout"), ({"stages": ["C1", "C3"]}, "neighbours"), ({"folds": 9}, "9 folds")],
)
def test_impossible_options_are_refused(cache, tmp_path, options, cause):
    with pytest.raises(Refusal, match=cause):
        train_grader(cache, tmp_path, **options)


@pytest.mark.parametrize("change", [{"classes": list("abcd")}, {"temperature": None}, {"input": {}}, {"stages": []}])
def test_a_model_with_foreign_settings_is_refused_by_name(model, tmp_path, change):
    good, phantom = read_model(model, "grader"), make_phantom(spacing=(20, 8, 8))
    write_model(tmp_path / "odd.safetensors", "grader", good.tensors, good.settings | change, {})
    with pytest.raises(Refusal, match=r"odd\.safetensors is damaged"):
        grader, prepared = shown_to(tmp_path / "odd.safetensors", phantom)
        grader.by_class(prepared, "cpu", [])

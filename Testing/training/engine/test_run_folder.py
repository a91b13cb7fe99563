import shutil

import pytest
from click.testing import CliRunner

from CovidScreenLib import Refusal, evaluate_slices, train_slices
from CovidScreenLib.cli.main import main
from CovidScreenLib.storage.folder import locked
from CovidScreenLib.training.engine import run_folder as module
from CovidScreenLib.training.engine.run_folder import run_folder, write_text
from Testing.released.stored import STORED
from Testing.storage.snapshots import change, snapshot
from Testing.training.slices.test_slices import marked_pictures

QUICK = {"size": 32, "epochs": 1, "modality": "xray", "notify": lambda _: None}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return marked_pictures(tmp_path_factory.mktemp("data"), slice(4), 10)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    """A trained model with its evaluation."""
    out = tmp_path_factory.mktemp("run")
    evaluate_slices(data, train_slices(data, out, **QUICK), out=out, notify=lambda _: None)
    return out


@pytest.mark.parametrize("kind", ["grader", "slices"])
def test_a_model_from_elsewhere_is_named_before_the_data_is_read(tmp_path, kind):
    shutil.copyfile(STORED / f"models/{kind}.safetensors", tmp_path / "model.safetensors")
    outcome = CliRunner().invoke(main, ["train", kind, "no data", "--out", str(tmp_path)])
    assert outcome.exit_code == 2 and "holds model.safetensors (not written" in outcome.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


@pytest.mark.parametrize("lost", [(), (".covidscreen.json",)], ids=["now", "as 0.1.0 left it"])
def test_a_run_and_its_evaluation_can_be_repeated(data, run, tmp_path, lost):
    out = shutil.copytree(run, tmp_path / "out", ignore=shutil.ignore_patterns(*lost))
    model = train_slices(data, out, **QUICK)
    evaluate_slices(data, model, out=out, notify=lambda _: None)
    assert model.read_bytes() == (run / "model.safetensors").read_bytes()


def test_an_evaluation_draws_each_of_its_sections(run):
    assert {path.stem for path in run.glob("*.png")} == {"curves", "patients-not-trained-on", "centre-blanked-out"}


def test_a_changed_file_is_kept_unless_told(data, run, tmp_path):
    out = shutil.copytree(run, tmp_path / "out")
    change(out / "curves.png")
    before = snapshot(out)
    with pytest.raises(Refusal, match=r"curves\.png \(changed"):
        train_slices(data, out, **QUICK)
    assert snapshot(out) == before
    train_slices(data, out, overwrite=True, **QUICK)
    assert (out / "curves.png").read_bytes() == (run / "curves.png").read_bytes()


def test_files_at_any_depth_are_guarded_and_an_input_always(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with run_folder(tmp_path):
        write_text(tmp_path / "fold1/C1/history.csv", "first")
        write_text(tmp_path / "fold1/C1/history.csv", "second")
        with pytest.raises(Refusal, match=r"mine\.txt"):
            write_text(tmp_path / "mine.txt", "ours")
    (tmp_path / "fold1/C1/history.csv").write_text("mine")
    with pytest.raises(Refusal, match=r"C1 holds history\.csv"), run_folder(tmp_path):
        pytest.fail("The work was started.")
    with pytest.raises(Refusal, match="is an input"), run_folder(tmp_path, True, [tmp_path / "mine.txt"]):
        write_text(tmp_path / "mine.txt", "ours")
    assert (tmp_path / "mine.txt").read_text() == "mine"


def test_a_second_run_on_the_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "WAIT_FOR_A_RUN_SECONDS", 0)
    with locked(tmp_path, 0), pytest.raises(Refusal, match="Another run"), run_folder(tmp_path):
        pytest.fail("The work was started.")

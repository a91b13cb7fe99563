import csv
import io

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from click.testing import CliRunner

from CovidScreenLib.cli.main import main
from CovidScreenLib.core.installation import SHIPPED_LOBES
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import Lobe, Side
from CovidScreenLib.networks.lobes.graph import (
    ATLAS_SHARE,
    INPUT_SHAPE,
    KIND,
    OUTPUT_SHAPE,
    fissure_sides,
    with_coordinates,
)
from CovidScreenLib.networks.lobes.modules import LobeNetwork
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.segmentation.lobes.finding import LobeCalibration
from CovidScreenLib.segmentation.lobes.fissures import Fissure
from CovidScreenLib.segmentation.lobes.painting import paint_lobes
from CovidScreenLib.training.lobes import train as fitting
from CovidScreenLib.training.lobes.evaluate import Evidence, evaluate_lobes
from CovidScreenLib.training.lobes.examples import draw_example, fields_of
from CovidScreenLib.training.lobes.shapes import LobeMap, label_files, read_lobe_map
from CovidScreenLib.training.lobes.train import calibrate
from Testing.phantoms import find_lobes

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def chest(small_phantoms):
    return small_phantoms["right"]


def lobes_of(chest, raised_mm=0, folds=None):
    traces = find_lobes(None, chest.lungs, chest.spacing, folds=folds).traces
    return paint_lobes(chest.lungs, chest.spacing, {f: trace.surface.raised(raised_mm) for f, trace in traces.items()})


def test_both_runtimes_give_the_same_chances():
    model = read_model(SHIPPED_LOBES, KIND)
    lungs = np.random.default_rng(0).random((2, *INPUT_SHAPE), np.float32)
    network = model.part("0").network(lambda settings: LobeNetwork(settings["widths"]))
    with torch.no_grad():
        in_torch = network(torch.from_numpy(with_coordinates(lungs[None]))).sigmoid()[0].numpy()
    blended = (1 - ATLAS_SHARE) * in_torch + ATLAS_SHARE * model.tensors["atlas.0"]
    np.testing.assert_allclose(fissure_sides(model, lungs, [0]), blended, atol=1e-3)


def test_an_example_keeps_its_fissures_where_they_lie_in_its_lungs(chest):
    lobes = lobes_of(chest)
    source, random = fields_of(LobeMap("", np.pad(lobes, 4), chest.spacing)), np.random.default_rng(0)
    shares = []
    for _ in range(9):
        lungs, above = draw_example(source, random)
        right, left = (resize(lung, OUTPUT_SHAPE) for lung in lungs)
        shares.append([np.average(own, weights=lung) for own, lung in zip(above[::2], (right, left), strict=True)])
    true = [np.isin(lobes[chest.lungs == f.side], f.lobes_above).mean() for f in list(Fissure)[::2]]
    assert np.median(shares, 0) == pytest.approx(true, abs=0.03)


def test_calibration_measures_a_known_error(chest):
    shapes = [LobeMap("", lobes_of(chest, raised_mm, folds=[0]), chest.spacing) for raised_mm in (4, -11)]
    calibration = calibrate(read_model(SHIPPED_LOBES, KIND), [shapes])
    assert list(calibration.shift_mm.values()) == pytest.approx([11] * 3, abs=1.5)


def test_label_maps_are_read_in_any_orientation_and_numbering_but_not_mirrored(chest, tmp_path):
    lobes = lobes_of(chest)
    sitk.WriteImage(chest.grid.image(lobes), tmp_path / "plain.nrrd")
    sitk.WriteImage(sitk.DICOMOrient(chest.grid.image((lobes + 9) * (lobes > 0)), "RAS"), tmp_path / "other.nii")
    sitk.WriteImage(chest.grid.image(lobes[..., ::-1].copy()), tmp_path / "mirrored.nii")
    assert read_lobe_map(tmp_path / "other.nii").fingerprint == read_lobe_map(tmp_path / "plain.nrrd").fingerprint
    with pytest.raises(Refusal, match="five lobes"):
        read_lobe_map(tmp_path / "mirrored.nii")


def test_a_trained_model_is_calibrated_and_scored_on_left_out_people(chest, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHESTS_A_BATCH", 1)
    monkeypatch.setattr(fitting, "BATCHES_AN_EPOCH", 12)
    data, out = tmp_path / "data", tmp_path / "out"
    for folder in ("lobes", "ct"):
        (data / folder).mkdir(parents=True)
    for name, raised_mm in (("a", 0), ("b", 6)):
        sitk.WriteImage(chest.grid.image(lobes_of(chest, raised_mm)), data / "lobes" / f"{name}.nii.gz")
    sitk.WriteImage(chest.image, data / "ct" / "a.nrrd")
    train = ["train", "lobes", str(data), "--out", str(out), "--epochs", "1", "--device", "cpu"]
    assert "at least 4 people" in CliRunner().invoke(main, train).output
    assert CliRunner().invoke(main, [*train, "--folds", "2"], catch_exceptions=False).exit_code == 0

    model = read_model(out / "model.safetensors", KIND)
    people = sorted([read_lobe_map(file).fingerprint] for file in label_files(data))
    assert sorted(model.provenance["left_out"]) == people
    assert min(LobeCalibration.of(model).local_mm.values()) > 3
    scored = CliRunner().invoke(main, ["evaluate", "lobes", str(data), "--model", str(model.path)])
    means = {row["evidence"]: row for row in csv.DictReader(io.StringIO(scored.stdout)) if row["case"] == "mean"}
    assert list(means) == list(Evidence)
    assert float(means[Evidence.OUTLINE]["mean_dice"]) > 0.7


def test_the_shipped_model_on_people_that_it_left_out(shared_data, tmp_path):
    for file in label_files(shared_data / "lobe_shapes")[1::10]:
        (tmp_path / file.name).symlink_to(file)
    scores = evaluate_lobes(tmp_path)
    for evidence in (Evidence.OUTLINE, Evidence.SMOOTHED):
        assert np.mean([list(score.dice.values()) for score in scores if score.evidence is evidence]) > 0.88
    assert not any(score.false_alarm for score in scores)
    assert np.mean([score.lobectomies_found[lobe] for score in scores for lobe in Lobe if lobe.side is Side.LEFT]) > 0.5

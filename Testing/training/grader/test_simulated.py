import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib.cli.main import main
from CovidScreenLib.core.fingerprints import fingerprint
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.networks.weights import read_model, write_model
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.training.grader.simulated_chests import Extent, HealedChest, simulate, worse_percent

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def host():
    chest = make_phantom(12, 4, spacing=(12, 3, 3))
    return HealedChest.of(chest.scan, chest.lungs, chest.opacities > 0, chest.opacities > 0)


def test_a_host_is_healed_and_otherwise_as_it_was(host):
    clear_hu = np.median(host.real[(host.lungs > 0) & ~host.lesions])
    assert host.real[host.lesions].mean() > clear_hu + 200
    assert host.healed[host.lesions].mean() == pytest.approx(clear_hu, abs=30)
    assert np.array_equal(host.healed[host.lungs == 0], host.real[host.lungs == 0])


@pytest.mark.parametrize(
    ("extent", "low", "high"),
    [("none", 0, 0), ("slight", 0.05, 6), ("mild", 1, 25), ("moderate", 25, 50), ("severe", 50, 100)],
)
def test_a_simulated_chest_has_the_extent_asked_for_and_shows_it(host, extent, low, high):
    for seed in range(2):
        chest = simulate(host, Extent(extent), np.zeros((0, 12, 12)), np.random.default_rng([seed, low > 20]))
        assert low <= worse_percent(chest.lungs, chest.diseased) <= high
        if high:
            clear_hu = np.median(host.healed[host.lungs > 0])
            assert chest.scan.hu[chest.diseased].mean() > clear_hu + 50


def test_each_host_is_scored_outside_its_fold(tmp_path, monkeypatch):
    segmenter = read_model(SHIPPED_SEGMENTER, "segmenter")
    chests = {name: make_phantom(35, 10, spacing=(12, 2, 2), seed=seed) for seed, name in enumerate("ab")}
    for name, other in ("ab", "ba"):
        phantom = chests[name]
        for kind, array in (("ct", phantom.hu), ("lungs", phantom.lungs), ("opacities", phantom.opacities)):
            (tmp_path / "data" / kind).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(phantom.scan.grid.image(array), tmp_path / "data" / kind / f"{name}.nii")
        path = tmp_path / "folds" / name / "model.safetensors"
        write_model(
            path, "segmenter", segmenter.tensors, segmenter.settings, {"trained_on": [fingerprint(chests[other].hu)]}
        )
    options = [
        "--simulate",
        "1",
        "--segmenters",
        tmp_path / "folds",
        "--stages",
        "C1",
        "--epochs",
        "1",
        "--device",
        "cpu",
    ]
    run = CliRunner().invoke(main, ["train", "grader", str(tmp_path / "data"), "--out", tmp_path / "out", *options])
    assert run.exit_code == 0, run.stderr
    provenance = read_model(tmp_path / "out/model.safetensors", "grader").provenance
    simulated, real = (
        provenance["left_out"][f"3D-CNN, {kind} chests of left-out patients"] for kind in ("simulated", "real")
    )
    assert [own["cases"] for own in simulated["per_class"].values()] == [3, 5, 3, 2]
    assert (simulated["per_class"]["SeNCP"]["auc"], simulated["off_by_two"]) == (1, 0)
    assert real["confusion"][2] == [0, 0, 2, 0]
    assert "2 real chests of 2 patients and on 18 copies" in provenance["summary"]

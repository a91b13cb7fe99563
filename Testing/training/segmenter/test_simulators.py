from dataclasses import replace

import numpy as np
import pytest
import torch

from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.training.data import cache
from CovidScreenLib.training.data.preparing import flooding_of, prepare_phantom
from CovidScreenLib.training.data.stacks import Layer
from CovidScreenLib.training.data.training_set import with_twins_joined
from CovidScreenLib.training.segmenter import calibration
from CovidScreenLib.training.simulation.chests.sampling import ChestSampler
from CovidScreenLib.training.simulation.patches.sampling import PatchSampler
from Testing.phantoms import phantom


@pytest.fixture(scope="module")
def clear(tmp_path_factory):
    return prepare_phantom(0, tmp_path_factory.mktemp("cache"))


def test_a_flooded_lung_meets_the_liver_without_a_seam():
    chest = phantom(0, 0)
    volume = WorkingVolume.of(chest.hu, chest.spacing)
    lung = volume.share_of(chest.lungs > 0)
    flooding, content = flooding_of(volume.hu, lung, volume.spacing)
    as_liver = volume.hu + flooding + 45 * content
    through_the_dome = as_liver[5:30, 85:105, 65:85].mean((1, 2))
    assert volume.hu[5:30, 85:105, 65:85].mean((1, 2)).min() < -700
    assert np.abs(through_the_dome - 45).max() < 8


def test_simulated_chests_label_fluid_as_effusion_and_denser_filling_as_lung(clear):
    sampler, random = ChestSampler([clear], ()), np.random.default_rng(0)
    fluid, non_aerated = [], []
    for chest in (sampler.draw(random, False) for _ in range(25)):
        inside = chest.space > 0.99
        fluid += chest.hu[inside & (chest.effusion > 0.99)][::50].tolist()
        non_aerated += chest.hu[inside & (chest.effusion == 0) & (chest.hu > -20)][::50].tolist()
    assert 0 < np.median(fluid) < 25 < np.median(non_aerated)


def test_simulated_patches_mark_only_denser_lung(clear):
    sampler = PatchSampler([clear], ())
    torch.manual_seed(0)
    samples = [sampler.draw(np.random.default_rng(seed)) for seed in range(60)]
    marked = [sample.hu[1][sample.targets[Layer.OPACITY] > 0.9] for sample in samples]
    medians = [np.median(hu) for hu in marked if len(hu) > 30]
    assert len(medians) >= 10 and min(medians) > -790
    assert all((sample.targets[Layer.OPACITY] <= sample.targets[Layer.LUNG] + 0.01).all() for sample in samples)


def test_two_reconstructions_of_one_scan_are_one_patient(clear):
    def named(name, offset_hu):
        return replace(clear, patients=(name,), thumbnail=tuple(np.add(clear.thumbnail, offset_hu)))

    joined = with_twins_joined([named("soft", 0), named("other", 200), named("sharp", 10)])
    assert [stack.patients[0] for stack in joined] == ["soft", "other", "soft"]


def test_the_cache_is_not_reused_by_other_code(clear, tmp_path, monkeypatch):
    package = tmp_path / "training"
    package.mkdir()
    monkeypatch.setattr(cache, "__file__", str(package / "data/cache.py"))
    digests = []
    for source in ("MARGIN = 12", "MARGIN = 13"):
        (package / "preparing.py").write_text(source)
        digests.append(cache.code_digest.__wrapped__())
    assert digests[0] != digests[1]
    assert clear.file.stem == cache.digest([cache.code_digest(), ["phantom", 0]])


def test_the_calibration_recovers_known_probabilities():
    random = np.random.default_rng(0)
    evidence = random.normal((0, 2), 1.5, (4000, 2))
    real = random.random(4000) < 1 / (1 + np.exp(3 - 0.8 * evidence[:, 0] - 1.2 * evidence[:, 1]))
    assert calibration.fitted_calibration([calibration.Candidates(evidence, real)]) == pytest.approx(
        (-3, 0.8, 1.2), abs=0.2
    )
    assert calibration.fitted_calibration([calibration.Candidates(evidence[:20], real[:20])]) is None


def test_a_size_is_reliable_only_if_every_larger_one_is():
    rates = {(size, contrast): 1.0 for size in calibration.DIAMETERS_MM for contrast in calibration.CONTRASTS_HU}
    rates |= {(32, 100): 0.8, (8, 200): 0.95, (12, 200): 0.85}
    assert calibration.smallest_lesions(rates) == (
        {"diameter_mm": 16, "contrast_hu": 200},
        {"diameter_mm": 8, "contrast_hu": 400},
    )

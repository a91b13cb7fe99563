import numpy as np
import pytest
import torch

from CovidScreenLib.networks.attention import hires_cam
from CovidScreenLib.networks.slices.modules import build_slice_network
from CovidScreenLib.networks.slices.spec import PERCENTILES, Architecture, learn_landmarks, standardise


@pytest.mark.parametrize(("name", "count"), [("algarni", 221_235), ("gilanie", 4_367_683)])
def test_the_papers_parameter_counts(name, count):
    network = build_slice_network({"network": name, "size": 512, "classes": "abc"})
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("name", list(Architecture))
def test_any_size_runs(name):
    assert build_slice_network({"network": name, "size": 37, "classes": "ab"})(torch.zeros(2, 1, 37, 37)).shape == (
        2,
        2,
    )


def test_nyul_gives_differently_exposed_images_one_histogram():
    image = np.random.default_rng(0).random((64, 64))
    landmarks = learn_landmarks([image, 0.2 + 0.5 * image])
    assert landmarks == pytest.approx((np.array(PERCENTILES) - 1) / 98, abs=0.02)
    np.testing.assert_allclose(standardise(image**1.5, landmarks), standardise(image, landmarks), atol=0.03)


def test_nyul_keeps_a_large_black_background_black():
    image = np.random.default_rng(0).random((64, 64))
    image[:32] = 0
    result = standardise(image, np.linspace(0, 1, 11))
    assert (result[:32].max(), result.max()) == (0, 1)


def test_a_heat_map_shows_only_what_raises_the_score():
    features = torch.zeros(1, 2, 2, 2)
    features[0, 0, 0, 0] = features[0, 1, 1, 1] = 1
    assert hires_cam(features, lambda maps: (maps[:, 0] - maps[:, 1]).sum((1, 2)))[0, 0].tolist() == [[1, 0], [0, 0]]

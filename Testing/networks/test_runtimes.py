"""Each network is described twice, to torch and to ONNX Runtime. These tests hold the two to one result."""

import os
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from CovidScreenLib import Refusal
from CovidScreenLib.core.installation import SHIPPED_GRADER, SHIPPED_SEGMENTER
from CovidScreenLib.networks import runtimes
from CovidScreenLib.networks.grader.modules import build_grader
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.networks.grader.trained import CLASSES
from CovidScreenLib.networks.segmenter.modules import AnatomyNetwork, OpacityNetwork
from CovidScreenLib.networks.segmenter.spec import SPECS, Network, spec_of
from CovidScreenLib.networks.slices.modules import CellNetwork, build_slice_network
from CovidScreenLib.networks.slices.spec import Architecture
from CovidScreenLib.networks.slices.trained import classifier_of
from CovidScreenLib.networks.torch_runtime import in_torch
from CovidScreenLib.networks.weights import ModelFile, read_model, tensors_of
from Testing.released.stored import CHEST, STORED


def noise(*shape, low=0.0, high=1.0):
    return np.random.default_rng(0).uniform(low, high, shape).astype(np.float32)


def disturbed(kind, build, settings, prefix=""):
    """A new network's batch norms and stems do nothing, which would hide a mistake in them."""
    torch.manual_seed(0)
    tensors, random = tensors_of(build(settings)), np.random.default_rng(0)
    for array in tensors.values():
        if array.dtype == np.float32 and (array.ndim == 1 or not array.any()):
            array += random.uniform(-0.2, 0.2, array.shape)
    return ModelFile(Path("own"), kind, settings, {}, {prefix + name: array for name, array in tensors.items()}, "")


def grader(layout, stages, opacity_mask, classes):
    spec = {"layout": layout, "ladder": stages[-1:], "views": 1, "lung_mask": True, "opacity_mask": opacity_mask}
    return disturbed("grader", build_grader, {"input": spec, "stages": stages, "classes": CLASSES[classes]})


def segmenter_input(model, part):
    if part is not Network.OPACITY:
        return noise(1, 1, 16, 32, 48, low=-1100, high=700)
    batch = noise(2, len(spec_of(model, part).inputs), 32, 48, low=-1, high=1)
    batch[:, :3] = 900 * batch[:, :3] - 300
    return batch


def assert_one_result(model, batch, part=None):
    graph = onnx.load_from_string(runtimes.graph_of(model, part))
    onnx.checker.check_model(graph, full_check=True)
    assert len({node.name for node in graph.graph.node}) == len(graph.graph.node), "old runtimes need distinct names"
    expected = in_torch(model, "cpu", part)(batch)
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(runtimes.loaded(model, "cpu", part)(batch), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("part", "build"), [(Network.ANATOMY, AnatomyNetwork), (Network.OPACITY, OpacityNetwork)])
def test_a_segmenter_in_memory(part, build):
    spec = replace(SPECS[part], widths=(8, 12, 16))
    model = disturbed("segmenter", lambda _: build(spec), {"networks": {part: asdict(spec)}}, f"{part}.")
    assert_one_result(model, segmenter_input(model, part), part)


@pytest.mark.parametrize(
    ("path", "part"),
    [(SHIPPED_SEGMENTER, part) for part in Network] + [(STORED / "models/segmenter.safetensors", Network.OPACITY)],
)
def test_a_stored_segmenter(path, part):
    model = read_model(path, "segmenter")
    assert_one_result(model, segmenter_input(model, part), part)


@pytest.mark.parametrize(("opacity_mask", "classes"), [(False, 2), (True, 4)])
@pytest.mark.parametrize(
    ("layout", "stages"),
    [
        ("chest", [[9, 16, 16], [12, 32, 32]]),
        ("lungs", [[8, 12, 8], [12, 24, 16], [16, 48, 32]]),
        ("lungs in context", [[8, 12, 8], [16, 24, 16]]),
    ],
)
def test_a_grader(layout, stages, opacity_mask, classes):
    model = grader(layout, stages, opacity_mask, classes)
    channels = len(InputSpec.of(model.settings).channels)
    assert_one_result(model, noise(1, channels, 1 if layout == "chest" else 2, *stages[-1]))


def test_the_shipped_grader():
    assert_one_result(read_model(SHIPPED_GRADER, "grader"), noise(1, 9, 2, 32, 48, 32))


@pytest.mark.parametrize("name", list(Architecture))
def test_a_slice_classifier_of_an_odd_size(name):
    model = disturbed("slices", build_slice_network, {"network": name, "size": 37, "classes": "abc"})
    assert_one_result(model, noise(2, 1, 37, 37))


def cell_input():
    batch = noise(1, 5, 24, 40)
    batch[:, :3] = 1400 * batch[:, :3] - 1100
    return batch


def test_a_slice_classifier_that_scores_cells():
    model = disturbed("slices", build_slice_network, {"network": "algarni", "form": "cells"})
    assert_one_result(model, cell_input())


def test_a_stored_gilanie_that_scores_cells_still_runs():
    """This is the module that wrote them."""
    first = [torch.nn.AvgPool2d(4), torch.nn.Conv2d(8, 64, 5, padding=2)]
    features = [*first, *build_slice_network({"network": "gilanie", "size": 32, "classes": "ab"}).features[1:-1]]
    head = [layer for before in (128, 512, 512) for layer in (torch.nn.Conv2d(before, 512, 1), torch.nn.ReLU())]
    network = CellNetwork(features, [*head, torch.nn.Conv2d(512, 1, 1)])
    settings = {"network": "gilanie", "form": "cells", "calibration": {"slope": 1, "shift": 0}}
    model = ModelFile(Path("own"), "slices", settings, {"summary": ""}, tensors_of(network), "")
    expected = network(torch.from_numpy(cell_input())).detach()[0, 0]
    np.testing.assert_allclose(classifier_of(model, "cuda").evidence(cell_input()[0]), expected, atol=1e-5)


@pytest.mark.parametrize(
    "change", [{"size": 64}, {"size": 10**6}, {"classes": "abc"}, {"network": "gilanie"}, {"network": "resnet"}]
)
def test_weights_that_do_not_fit_their_settings_are_refused(change):
    model = read_model(STORED / "models/slices.safetensors", "slices")
    with pytest.raises(Refusal, match="do not fit its settings"):
        runtimes.loaded(replace(model, settings=model.settings | change), "cpu")


def test_a_model_is_loaded_once_however_often_it_is_read():
    first, second = (runtimes.loaded(read_model(SHIPPED_GRADER, "grader"), "cpu") for _ in range(2))
    assert first is second


WATCHED_ANALYSIS = """
import os, sys, CovidScreenLib.api

assert "scipy.ndimage" not in sys.modules, "it should load while the scan is read"

def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print("telemetry off:", os.environ["ORT_DISABLE_TELEMETRY"])

sys.addaudithook(watch)
print(*sorted(CovidScreenLib.analyze(sys.argv[1]).models), {"torch", "onnx"} & set(sys.modules))
"""


def test_an_analysis_imports_no_torch_and_turns_telemetry_off_before_it_can_start():
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    output = subprocess.check_output([sys.executable, "-c", WATCHED_ANALYSIS, CHEST], env=environment, text=True)
    assert output.splitlines() == ["telemetry off: 1", "grader lobes segmenter set()"]

import hashlib
import json

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from CovidScreenLib import Refusal
from CovidScreenLib.networks import weights


@pytest.fixture
def path(tmp_path):
    tensors = {"weight": np.full((1, 2), 3, np.float32), "bias": np.ones(1, np.float32)}
    weights.write_model(tmp_path / "own.safetensors", "grader", tensors, {"inputs": 2}, {"summary": "é"})
    return tmp_path / "own.safetensors"


def test_a_model_comes_back_whole(path):
    model = weights.read_model(path, "grader")
    assert model.provenance == {"summary": "é"}
    assert model.network(lambda settings: torch.nn.Linear(settings["inputs"], 1))(torch.ones(2)).item() == 7


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-3]),
        lambda path: path.write_bytes(path.read_bytes()[:-3] + b"\1\1\1"),
        lambda path: torch.save({}, path),
        lambda path: save_file({"weight": np.ones(1)}, path),
        lambda path: weights.write_model(path, "slices", {}, {}, {}),
        lambda path: path.unlink(),
    ],
    ids=["cut off", "altered", "pickle", "foreign", "other kind", "missing"],
)
def test_a_bad_file_is_refused_by_name(path, damage):
    damage(path)
    with pytest.raises(Refusal, match=r"own\.safetensors"):
        weights.read_model(path, "grader")


@pytest.mark.parametrize(
    ("saved", "altered"),
    [
        (rb"inputs\": 2", rb"inputs\": 3"),
        (b"summary", b"summery"),
        (rb"format\": 3", rb"format\": 1"),
        (b"[1,2]", b"[2,1]"),
    ],
    ids=["setting", "provenance", "format", "shape"],
)
def test_the_checksum_covers_more_than_the_weights(path, saved, altered):
    path.write_bytes(path.read_bytes().replace(saved, altered))
    with pytest.raises(Refusal, match="not those that were saved"):
        weights.read_model(path, "grader")


def test_settings_that_json_changes_are_not_taken_for_damage(path):
    weights.write_model(path, "grader", {}, {"widths": {2: (8, 16), 10: (0.1, float("inf"))}}, {})
    assert weights.read_model(path, "grader").settings == {"widths": {"2": [8, 16], "10": [0.1, float("inf")]}}


def test_format_1_opens_and_its_weights_are_still_checked(path):
    bias = np.ones(1, np.float32)
    header = {"format": 1, "kind": "grader", "settings": {"inputs": 2}, "provenance": {}}
    metadata = {"covidscreen": json.dumps(header | {"checksum": hashlib.sha256(bias.tobytes()).hexdigest()})}
    save_file({"bias": bias}, path, metadata)
    assert weights.read_model(path, "grader").settings == {"inputs": 2}
    save_file({"bias": bias + 1}, path, metadata)
    with pytest.raises(Refusal, match="not those that were saved"):
        weights.read_model(path, "grader")


def test_a_file_that_has_changed_is_read_again(path):
    first = weights.read_model(path, "grader")
    weights.write_model(path, "grader", first.tensors, {"inputs": 3}, first.provenance)
    assert weights.read_model(path, "grader").settings == {"inputs": 3}


def test_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(weights, "FORMAT", 0)
    with pytest.raises(Refusal, match="newer"):
        weights.read_model(path, "grader")

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.engine import loop, process_group
from CovidScreenLib.training.engine.recipe import Optimiser, Precision, Recipe
from Testing.training.toy_task import make, train

RECIPE = Recipe(3, 0.02)


class Killed(Exception):
    pass


@pytest.fixture(autouse=True)
def no_curves(monkeypatch, request):
    if "curves" not in request.node.name:
        monkeypatch.setattr(loop, "draw_curves", lambda *_: None)


def kill_after(steps):
    calls = iter(range(1, 1000))

    def progress(fraction, step):
        if next(calls) == steps:
            raise Killed

    return progress


def test_learns_and_writes_history_and_curves(tmp_path):
    _, history = train(tmp_path, Recipe(8, 0.02))
    assert history[-1]["loss"] < history[0]["loss"] / 3
    assert len((tmp_path / "history.csv").read_text().splitlines()) == 9
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("seconds", [0, 60])
@pytest.mark.parametrize(
    "recipe",
    [
        RECIPE,
        Recipe(3, 0.02, Optimiser.SGD, accumulate=2, largest_gradient_norm=1),
        Recipe(3, 0.02, Optimiser.ADAMW, 0.01, warm_up_share=0.1, cosine=True, precision=Precision.MIXED),
    ],
)
def test_a_killed_run_resumes_bit_for_bit(tmp_path, monkeypatch, recipe, seconds):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", seconds)
    whole = train(tmp_path / "whole", recipe)
    with pytest.raises(Killed):
        train(tmp_path / "killed", recipe, kill_after(7))
    fractions = []
    np.testing.assert_equal(train(tmp_path / "killed", recipe, lambda share, _: fractions.append(share)), whole)
    assert fractions[0] > 1 / 3


def test_loss_scaling_skips_the_steps_that_overflow_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(Precision, "half_type", lambda *_: torch.float16)
    whole = train(tmp_path / "whole", RECIPE)
    with pytest.raises(Killed):
        train(tmp_path / "killed", RECIPE, kill_after(7))
    np.testing.assert_equal(train(tmp_path / "killed", RECIPE), whole)
    assert read_model(tmp_path / "whole/checkpoint.safetensors", "checkpoint").provenance["scaler"]["scale"] < 2**16
    assert whole[1][-1]["loss"] < whole[1][0]["loss"]


def test_a_resumed_run_makes_only_the_batches_that_are_left(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(Killed):
        train(tmp_path, RECIPE, kill_after(7))
    made = []
    train(tmp_path, RECIPE, make=lambda rows: made.append(rows) or make(rows))
    assert len(made) == 15 - 7


@pytest.mark.parametrize(
    ("device", "cores", "processes", "shared_mb", "workers"),
    [
        ("cpu", 16, 1, 8000, 0),
        ("cuda", 16, 1, 8000, 8),
        ("cuda", 16, 4, 8000, 3),
        ("cuda", 2, 4, 8000, 0),
        ("cuda", 16, 1, 64, 1),
    ],
)
def test_a_gpu_gets_the_workers_that_there_is_room_for(
    tmp_path, monkeypatch, device, cores, processes, shared_mb, workers
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(process_group.os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(process_group, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(process_group.shutil, "disk_usage", lambda _: SimpleNamespace(free=shared_mb * 1e6))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert process_group.join_process_group(device).workers == workers


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "4")
    with pytest.raises(Refusal, match=r"4 processes.*has 2"):
        process_group.join_process_group()


def test_a_finished_run_can_be_given_more_epochs(tmp_path):
    train(tmp_path / "short", replace(RECIPE, epochs=2))
    np.testing.assert_equal(train(tmp_path / "short", RECIPE), train(tmp_path / "long", RECIPE))


def test_other_settings_or_data_do_not_resume(tmp_path):
    train(tmp_path, RECIPE)
    with pytest.raises(Refusal, match="in: data, rate"):
        train(tmp_path, replace(RECIPE, rate=0.1), data="other")
    with pytest.raises(Refusal, match="3 epochs already"):
        train(tmp_path, replace(RECIPE, epochs=2))


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    scores = iter([1, 3, 2, 3, 9])
    recipe = Recipe(9, 0.02, patience=2)
    weights, history = train(tmp_path / "a", recipe, validate=lambda _: {loop.SCORE: next(scores)})
    assert len(history) == 4
    np.testing.assert_equal(weights, train(tmp_path / "b", replace(RECIPE, epochs=2))[0])
    np.testing.assert_equal(weights, train(tmp_path / "a", recipe)[0])


def test_divergence_is_refused(tmp_path):
    with pytest.raises(Refusal, match="diverged"):
        train(tmp_path, Recipe(3, 1e20, Optimiser.SGD))


def test_rate_schedules():
    cosine = Recipe(10, 2.0, warm_up_share=0.2, cosine=True)
    assert [cosine.rate_at(epochs) for epochs in (1, 2, 6, 10)] == pytest.approx([1, 2, 1, 0])
    assert Recipe(10, 1.0, decay_per_epoch=0.5).rate_at(2.9) == 0.25

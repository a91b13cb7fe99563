from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.errors import Refusal
from CovidScreenLib.training import loop
from CovidScreenLib.training.recipe import Optimiser, Precision, Recipe
from Testing.training.toy_task import train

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

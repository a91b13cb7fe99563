"""The checks. Each gives what it found and perhaps a timing, or raises."""

import csv
import subprocess
import sys
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from CovidScreenLib import analyze, classify
from CovidScreenLib.networks import runtimes
from CovidScreenLib.networks.attention import grader_attention
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.engine.recipe import Precision
from CovidScreenLib.training.segmenter.scoring import dice
from Testing.benchmarks.gpu.meter import Meter
from Testing.phantoms import shown_to
from Testing.training import toy_task

LEAST_DICE, MOST_APART = 0.995, 0.01
"""Of masks, and of probabilities and heat. From Ampere on, cuDNN convolves float32 with only ten bits of mantissa."""
LOSSES_APART = 0.2
"""As a share of the first epoch's loss. Runs that round differently drift apart, and loss scaling skips some steps."""


class Failed(Exception):
    pass


def require(holds, finding):
    if not holds:
        raise Failed(finding)
    return finding


def analysis(chest, device, model=None):
    expected, meter = analyze(chest.image, model=model, device="cpu"), Meter(device)
    with _in_torch(device):
        if device == "cuda":
            analyze(chest.image, model=model, device=device)  # CUDA loads its kernels on first use.
        with meter:
            found = analyze(chest.image, model=model, device=device)
    _require_no_fallback(found.warnings)
    overlap = min(dice(found.lungs > 0, expected.lungs > 0), dice(found.opacities > 0, expected.opacities > 0))
    apart = _apart(found.probabilities, expected.probabilities)
    agrees = found.grade == expected.grade and overlap >= LEAST_DICE and apart <= MOST_APART
    finding = f"{found.grade} for {expected.grade}, Dice {overlap:.4f}, probabilities {apart:.1g} apart"
    return require(agrees, finding), meter.timing()


def grad_cam(chest, device, model):
    arguments, meter = (*shown_to(model, chest), chest.lungs), Meter(device)
    expected = grader_attention(*arguments, "cpu")
    # Grad-CAM does not say when the CPU took over.
    with mock.patch(f"{grader_attention.__module__}.run_on", lambda name, work, *_: work(name)), meter:
        apart = np.abs(grader_attention(*arguments, device) - expected).mean() / expected.mean()
    return require(apart <= 5 * MOST_APART, f"heat {apart:.1%} apart"), meter.timing()


def classification(picture, device, model):
    expected, meter = classify(picture, model, modality="ct", device="cpu"), Meter(device)
    with _in_torch(device), meter:
        found = classify(picture, model, modality="ct", device=device, overlays=True)
    _require_no_fallback(found.warnings)
    apart = _apart(found.probabilities, expected.probabilities)
    return require(apart <= MOST_APART, f"probabilities {apart:.1g} apart"), meter.timing()


def training(train, folder, device, half, in_float32):
    """Times each step of the second epoch, with its share of the validation and the checkpoint."""
    meter, steps, timed = None, 0, ExitStack()

    def progress(_, message):
        nonlocal meter, steps
        if "Epoch 2 " not in message:
            timed.close()
        elif meter and not meter.seconds:
            steps += 1
        else:  # Of a model that has stages, the last counts.
            meter, steps = timed.enter_context(Meter(device)), 1

    with _precision(half), timed:
        train(folder, progress)
    losses, usual = _losses(folder), _losses(in_float32)
    finding = f"loss {losses[0]:.3f} to {losses[-1]:.3f}"
    return require(_alike(losses, usual), finding), meter.timing(steps)


def resuming(start, resume, killed_in, folder, device, half, unbroken):
    class Killed(Exception):
        pass

    def kill(_, message):
        if message.startswith(killed_in):
            raise Killed

    messages = []
    with _precision(half):
        with suppress(Killed):
            start(folder, kill)
        resume(folder, lambda _, message: messages.append(message))
    first = next(message for message in messages if "Epoch" in message)
    require(first.startswith(killed_in), f"went on with {first}")
    same = all(file.read_bytes() == (unbroken / file.relative_to(folder)).read_bytes() for file in _checkpoints(folder))
    losses, usual = _losses(folder), _losses(unbroken)
    finding = "the same bytes as unbroken" if same else f"loss {losses[-1]:.3f} for {usual[-1]:.3f} unbroken"
    return require(same or (device == "cuda" and _alike(losses, usual)), finding), None


def torchrun(folder, device):
    """Five batches an epoch also leave the second process without one in each last step."""
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += ["--nproc-per-node=2", "-m", toy_task.__name__, folder, device]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    require(run.returncode == 0, run.stderr)
    first, second = (read_model(folder / f"{rank}.safetensors", "toy") for rank in (0, 1))
    alone = toy_task.train_as_two(folder / "alone", device)
    require(first.settings["made"] == second.settings["made"] == 9, "a process did not make one batch a step")
    require(all(np.array_equal(first.tensors[name], second.tensors[name]) for name in alone), "the processes disagree")
    apart = max(np.abs(first.tensors[name] - weights).max() for name, weights in alone.items())
    return require(apart < 1e-5, f"over {first.settings['backend']}, weights {apart:.1g} from one process's"), None


def half_types(device):
    """On a recent GPU also float16, which older ones use."""
    if device == "cpu":
        return [torch.bfloat16]
    return list(dict.fromkeys([Precision.MIXED.half_type(torch.device(device)), torch.float16]))


def _precision(half):
    return mock.patch.object(Precision, "half_type", lambda *_: half)


def _in_torch(device):
    """By any other name, the CPU takes a GPU's path."""
    return mock.patch.object(runtimes, "device_for", lambda *_: "cpu:0") if device == "cpu" else nullcontext()


def _require_no_fallback(warnings):
    fallbacks = [warning for warning in warnings if "GPU" in warning]
    require(not fallbacks, " ".join(fallbacks))


def _apart(found, expected):
    return max(abs(found[name] - chance) for name, chance in expected.items())


def _checkpoints(folder):
    return sorted(folder.rglob("checkpoint.safetensors"))


def _losses(folder):
    with _checkpoints(folder)[-1].with_name("history.csv").open() as file:
        return [float(row["loss"]) for row in csv.DictReader(file)]


def _alike(losses, usual):
    return np.abs(np.subtract(losses, usual)).max() <= LOSSES_APART * usual[0]

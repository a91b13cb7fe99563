"""Checks and times every path that uses CUDA, on generated data: python -m Testing.benchmarks.gpu"""

import sys
import traceback
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import click
import torch

from CovidScreenLib.networks.segmenter.spec import Network
from CovidScreenLib.networks.torch_runtime import choose_device
from CovidScreenLib.training.engine import loop
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.run_folder import MODEL
from Testing.benchmarks.gpu import checks
from Testing.benchmarks.gpu.trainings import FULL, SMALL, Trainings

OPACITY, COMPACT, PAPER, SLICES = "segmenter, opacity", "3D-CNN, compact", "3D-CNN, paper", "slice classifier"


def all_checks(trainings):
    """Each check's name and function. Later ones use what earlier ones trained."""
    device, work, chest = trainings.device, trainings.work, trainings.chest
    runs = {f"segmenter, {kind}": partial(trainings.segmenter, kind) for kind in Network}
    runs |= {"fine-tuning": trainings.fine_tuning, "lobes": trainings.lobes, SLICES: trainings.slices}
    # Not C1: on its last maps, two voxels wide, torch 2.13's CPU kernel for bfloat16 gives gradients of garbage.
    runs[COMPACT] = partial(trainings.grader, {"stages": ["C2", "C3"]})
    if stages := trainings.size.paper_stages:
        runs[PAPER] = partial(trainings.grader, {"preset": "paper", "stages": stages})
    halves = checks.half_types(device)

    def folder(name, half=None):
        return work / name / str(half or torch.float32).removeprefix("torch.")

    yield "analysis", partial(checks.analysis, chest, device)
    for name, train in runs.items():
        for half in (None, *halves):
            own = folder(name, half)
            yield f"{name}, {own.name}", partial(checks.training, train, own, device, half, folder(name))
    half, with_other_workers = halves[-1], partial(runs[OPACITY], workers=1)
    for name, resume, killed_in in ((OPACITY, with_other_workers, "Epoch 2"), (COMPACT, runs[COMPACT], "C3: Epoch 2")):
        arguments = runs[name], resume, killed_in, work / name / "resumed", device, half, folder(name, half)
        yield f"{name}, resumed", partial(checks.resuming, *arguments)
    yield f"{COMPACT}, Grad-CAM", partial(checks.grad_cam, chest, device, folder(COMPACT) / MODEL)
    if PAPER in runs:
        yield f"{PAPER}, analysis", partial(checks.analysis, chest, device, folder(PAPER) / MODEL)
    picture = trainings.pictures / "opacity/0.png"
    yield f"{SLICES}, classifying", partial(checks.classification, picture, device, folder(SLICES) / MODEL)
    yield "torchrun, two processes", partial(checks.torchrun, work / "torchrun", device)


def report(name, check):
    """Whether it passed. One path's failure does not hide the others."""
    try:
        (finding, timing), passed = check(), True
    except Exception as error:
        traceback.print_exc()
        finding, timing, passed = f"{type(error).__name__}: {error}".splitlines()[0], None, False
    measured = f"{1000 * timing.seconds:.0f} ms {timing.busy_share:5.0%}" if timing else ""
    click.echo(f"{'ok' if passed else 'FAILED':7}{name:34}{measured:>16}  {finding}")
    return passed


@click.command()
@click.option("--device", type=click.Choice(("auto", "cpu", "cuda")), default="auto", show_default=True)
@click.option("--full/--small", default=None, help="Real sizes, or a few tiny steps.  [default: full on a GPU]")
def main(device, full):
    """Check and time every path that uses CUDA. A training's time is for one step. Exits with 1 if any fails."""
    device = choose_device(device).type
    size = FULL if (device == "cuda" if full is None else full) else SMALL
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU, so CUDA itself is not checked"
    click.echo(f"torch {torch.__version__} on {name}; {join_process_group(device).workers} loader workers")
    click.echo(f"{'':41}{'Time  Busy':>16}")
    with TemporaryDirectory() as work, mock.patch.object(loop, "draw_curves"):
        passed = [report(*check) for check in all_checks(Trainings(device, size, Path(work)))]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()

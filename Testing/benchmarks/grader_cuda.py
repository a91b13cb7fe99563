"""The paper preset on a GPU, against the CPU and against float32: python -m Testing.benchmarks.grader_cuda [STAGE]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from CovidScreenLib.networks.grader import CLASSES
from CovidScreenLib.progress import silent
from CovidScreenLib.training.cache import Entry, store
from CovidScreenLib.training.grader.progressive import Trainer
from CovidScreenLib.training.grader.settings import GraderSettings
from CovidScreenLib.training.team import Team, join_team

STUDIES = 16


def main(folder, stage="P6"):
    team, size = join_team(), GraderSettings("paper", stages=[stage]).spec().ladder[0]
    entries = [
        Entry(folder / f"{n}.safetensors", CLASSES[2][n % 2], str(n), "", {"fingerprint": str(n)})
        for n in range(STUDIES)
    ]
    for number, entry in enumerate(entries):
        noise = np.random.default_rng(number).integers(0, 256, (1, 1, *size), np.uint8)
        store(entry.file, lambda noise=noise: ({"input": noise}, {}))
    for name, mixed in (("warm-up", True), ("float32", False), ("mixed", True)):
        trainer = Trainer(GraderSettings("paper", stages=[stage], epochs=1, mixed_precision=mixed), CLASSES[2], team)
        start = time.perf_counter()
        network = trainer.train(entries, [], folder / name, silent)
        print(f"{name} on {team.device}: {(time.perf_counter() - start) / STUDIES:.3f} s a study and epoch")
    with torch.profiler.profile() as profile:
        trainer.train(entries[:4], [], folder / "profiled", silent)
    print(profile.key_averages().table(f"self_{team.device.type}_time_total", row_limit=12))
    there = trainer.feed().predict(network, entries[:2])
    here = Trainer(trainer.settings, CLASSES[2], Team(torch.device("cpu"))).feed().predict(network.cpu(), entries[:2])
    print(f"Largest difference from the CPU's probabilities: {np.abs(there - here).max():.2g}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])

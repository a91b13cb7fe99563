"""What the shipped grader adds to an analysis: python -m Testing.benchmarks.grader_time"""

import statistics
import time

import torch

from CovidScreenLib.networks.grader import grade_probabilities
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.resources import SHIPPED_GRADER
from CovidScreenLib.scans.phantom import make_phantom

REPEATS = 5


def main():
    phantom = make_phantom(spacing=(5, 2.8, 2.8))
    for name, (z, plane) in {"thick": (1, 4), "thin": (5, 4)}.items():
        arrays = [
            a.repeat(z, 0).repeat(plane, 1).repeat(plane, 2) for a in (phantom.hu, phantom.lungs, phantom.opacities)
        ]
        seconds = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            grade_probabilities(read_model(SHIPPED_GRADER, "grader"), *arrays, (5 / z, 0.7, 0.7), torch.device("cpu"))
            seconds.append(time.perf_counter() - start)
        print(f"{name} slices {arrays[0].shape}: first {seconds[0]:.3f} s, median {statistics.median(seconds):.3f} s")


if __name__ == "__main__":
    main()

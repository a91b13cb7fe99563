import subprocess
import sys
from pathlib import Path

import numpy as np
from torch import nn

from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.recipe import Recipe
from Testing.training.toy_task import train


def test_two_processes_learn_what_one_does_with_two_batches_a_step(tmp_path):
    """Five batches an epoch also leave the second process without one in each last step."""
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run([*torchrun, "-m", "Testing.training.toy_task", tmp_path], cwd=Path(__file__).parents[2], check=True)
    first, second = (read_model(tmp_path / f"{rank}.safetensors", "toy").tensors for rank in (0, 1))
    alone, _ = train(tmp_path / "alone", Recipe(3, 0.01, accumulate=2), norm=nn.LayerNorm)
    np.testing.assert_equal(first, second)
    for name, weights in alone.items():
        np.testing.assert_allclose(first[name], weights, atol=1e-5)

"""A small run with every source of chance: order, noise, dropout and batch norm. Under torchrun, it trains one."""

import os
import sys
from pathlib import Path
from unittest import mock

import torch
from torch import distributed, nn

from CovidScreenLib.core.progress import silent
from CovidScreenLib.networks.weights import tensors_of, write_model
from CovidScreenLib.training.engine.loop import TrainingTask, fit
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.recipe import Precision, Recipe

POINTS = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
TARGETS = POINTS @ torch.tensor([[1.0], [-2.0], [0.5]])


def batches(epoch, random):
    return random.permutation(40).reshape(5, 8)


def make(rows):
    return POINTS[rows] + 0.01 * torch.randn(len(rows), 3), TARGETS[rows]


def loss(network, batch):
    points, targets = batch
    return nn.functional.mse_loss(network(points), targets)


def train(folder, recipe, progress=silent, validate=None, data="toy", norm=nn.BatchNorm1d, make=make, device="cpu"):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 16), norm(16), nn.Dropout(0.1), nn.Linear(16, 1))
    task = TrainingTask(batches, 5, loss, {"data": data}, validate, make)
    history = fit(network, task, recipe, folder, join_process_group(device, workers=0), progress)
    return tensors_of(network), history


def train_as_two(folder, device, processes=1, make=make):
    """With two batches a step, however many processes share them."""
    recipe = Recipe(3, 0.01, accumulate=2 // processes, precision=Precision.FULL)
    return train(folder, recipe, norm=nn.LayerNorm, make=make, device=device)[0]


if __name__ == "__main__":
    folder, device, counted = Path(sys.argv[1]), sys.argv[2], mock.Mock(wraps=make)
    if device == "cuda" and torch.cuda.device_count() == 1:  # NCCL refuses two processes on one GPU.
        os.environ |= {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
        distributed.init_process_group("gloo")
    with mock.patch("CovidScreenLib.training.engine.loop.draw_curves"):
        weights = train_as_two(folder, device, 2, counted)
    facts = {"made": counted.call_count, "backend": distributed.get_backend()}
    write_model(folder / f"{distributed.get_rank()}.safetensors", "toy", weights, facts, {})

"""A small run with every source of chance: order, noise, dropout and batch norm. As a program, it trains one."""

import sys
from pathlib import Path

import torch
from torch import nn

from CovidScreenLib.networks.weights import tensors_of, write_model
from CovidScreenLib.progress import silent
from CovidScreenLib.training.loop import Task, fit
from CovidScreenLib.training.recipe import Recipe
from CovidScreenLib.training.team import join_team

POINTS = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
TARGETS = POINTS @ torch.tensor([[1.0], [-2.0], [0.5]])


def loss(network, rows):
    return nn.functional.mse_loss(network(POINTS[rows] + 0.01 * torch.randn(len(rows), 3)), TARGETS[rows])


def train(folder, recipe, progress=silent, validate=None, data="toy", norm=nn.BatchNorm1d):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 16), norm(16), nn.Dropout(0.1), nn.Linear(16, 1))
    task = Task(lambda epoch, random: random.permutation(40).reshape(5, 8), 5, loss, {"data": data}, validate)
    history = fit(network, task, recipe, folder, join_team("cpu"), progress)
    return tensors_of(network), history


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    weights, _ = train(folder, Recipe(3, 0.01), norm=nn.LayerNorm)
    write_model(folder / f"{join_team('cpu').rank}.safetensors", "toy", weights, {}, {})

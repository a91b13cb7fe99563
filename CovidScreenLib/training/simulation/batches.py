"""A batch for each of the segmenter's networks, made on the CPU from nothing but a sampler and a generator."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from CovidScreenLib.networks.segmenter.spec import Input
from CovidScreenLib.training.simulation.chests.sampling import ChestSampler, views_of
from CovidScreenLib.training.simulation.patches.cutting import vary_intensities
from CovidScreenLib.training.simulation.patches.sampling import PatchSampler

MIRRORED_PROBABILITY = 0.08
"""A mirrored scan is turned round before the anatomy network sees it, so that it knows the aorta's side. It must
still cope when the orientation network misses one."""


def batch_of_chests(sampler: ChestSampler, count: int, random: np.random.Generator) -> list[torch.Tensor]:
    chests = [sampler.draw(random, mirrored=random.random() < MIRRORED_PROBABILITY) for _ in range(count)]
    return [
        _stacked(getattr(chest, name) for chest in chests)
        for name in ("hu", "space", "effusion", "pleural_air", "weight")
    ]


def batch_of_views(sampler: ChestSampler, chests: int, random: np.random.Generator) -> list[torch.Tensor]:
    views = [view for _ in range(chests) for view in views_of(sampler.draw(random, False), random)]
    return [_stacked(part) for part in zip(*views, strict=True)]


def batch_of_patches(
    sampler: PatchSampler, count: int, inputs: Sequence[Input], random: np.random.Generator
) -> list[torch.Tensor]:
    samples = [sampler.draw(random) for _ in range(count)]
    below, here, above = vary_intensities(_stacked(sample.hu for sample in samples)).unbind(1)
    alone = _stacked(sample.alone for sample in samples)[:, None, None] > 0
    planes = {
        Input.HU: here,
        Input.HU_BELOW: here.where(alone, below),
        Input.HU_ABOVE: here.where(alone, above),
        Input.ANATOMY: _stacked(sample.anatomy for sample in samples),
        Input.PLEURA: _stacked(sample.pleura for sample in samples),
        Input.INFLATION: _stacked(sample.inflation or 0 for sample in samples)[:, None, None].expand_as(here),
        Input.INFLATION_KNOWN: _stacked(sample.inflation is not None for sample in samples)[:, None, None].expand_as(
            here
        ),
    }
    return [torch.stack([planes[name] for name in inputs], 1), _stacked(sample.targets for sample in samples)]


def _stacked(arrays: Iterable[np.ndarray | float | bool]) -> torch.Tensor:
    return torch.from_numpy(np.array(list(arrays), np.float32))

"""The one training loop, for every network. It needs only torch, numpy and safetensors."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.weights import tensors_of
from CovidScreenLib.training.engine.checkpoints import Checkpoint, History, draw_curves, load_weights, write_history
from CovidScreenLib.training.engine.loading import OptimiserStep, made
from CovidScreenLib.training.engine.process_group import ProcessGroup
from CovidScreenLib.training.engine.recipe import Recipe

Batch = TypeVar("Batch")
CHECKPOINT_SECONDS = 60.0
"""The most work that a kill can cost."""
SCORE = "validation_score"


@dataclass(frozen=True)
class TrainingTask(Generic[Batch]):
    batches: Callable[[int, np.random.Generator], Iterable[Batch]]
    """An epoch's batches. Every process draws all and keeps its share, so heavy work is best left to `make`."""
    batches_per_epoch: int
    loss: Callable[[nn.Module, Any], torch.Tensor]
    """The mean loss of a batch: of `make`'s tensors, now on the device, or else of the batch as it was drawn. Torch's
    generator is seeded anew for each call."""
    identity: dict[str, Any]
    """The data and the settings beyond the recipe, as JSON. A run resumes only if they are unchanged."""
    validate: Callable[[nn.Module], dict[str, float]] | None = None
    """Figures for the history. Early stopping follows the one named `SCORE`, where higher is better."""
    make: Callable[[Batch], Sequence[torch.Tensor]] | None = None
    """A batch's tensors, on the CPU. Workers run it ahead of the loop, so it and the batches must pickle and owe
    nothing to earlier steps. Torch's generator is seeded anew for each call."""


def generators(batches: int) -> Callable[[int, np.random.Generator], Iterable[np.random.Generator]]:
    """`TrainingTask.batches` for examples that are drawn at random: each batch is the generator to draw it with."""
    return lambda epoch, random: map(np.random.default_rng, random.integers(2**63, size=batches).tolist())


def fit(
    network: nn.Module,
    task: TrainingTask,
    recipe: Recipe,
    folder: Path,
    group: ProcessGroup,
    progress: Progress = silent,
) -> History:
    """Train `network` in place and leave it in eval mode, resuming from the checkpoint in `folder` if there is one."""
    loop = _Loop(network, task, recipe, folder, group)
    history = loop.position.history
    if len(history) > recipe.epochs:
        raise Refusal(
            "other_run",
            "{folder} holds a run of {epochs} epochs already. Choose another output folder.",
            folder=folder,
            epochs=len(history),
        )
    with closing(loop.steps()) as steps:
        while len(history) < recipe.epochs and not _has_stalled(history, recipe.patience):
            loop.train_epoch(steps, progress if group.is_main else silent)
            loop.close_epoch()
    if loop.position.best_weights:
        load_weights(network, loop.position.best_weights)
    if group.is_main:
        write_history(history, folder)
        draw_curves(history, folder)
    network.eval()
    return history


def _epochs_since_best(history: History) -> int:
    return len(history) - 1 - int(np.argmax([row[SCORE] for row in history]))


def _has_stalled(history: History, patience: int | None) -> bool:
    return patience is not None and bool(history) and _epochs_since_best(history) >= patience


class _Loop:
    def __init__(
        self, network: nn.Module, task: TrainingTask, recipe: Recipe, folder: Path, group: ProcessGroup
    ) -> None:
        self.network, self.task, self.recipe, self.folder, self.group = network, task, recipe, folder, group
        network.to(group.device)
        self.optimiser = recipe.make_optimiser(network.parameters())
        identity = asdict(recipe) | task.identity | {"processes": group.size}
        if recipe.can_be_extended:
            del identity["epochs"]
        self.checkpoint = Checkpoint(folder / "checkpoint.safetensors", identity, network, self.optimiser)
        self.position = self.checkpoint.restore()
        self.saved_at = time.monotonic()
        self.half = recipe.precision.half_type(group.device)
        if hasattr(torch.amp, "GradScaler"):
            self.scaler = torch.amp.GradScaler(group.device.type, enabled=self.half is torch.float16)
        else:  # torch 2.2
            self.scaler = torch.cuda.amp.GradScaler(enabled=self.half is torch.float16)
        if self.position.scaler:
            self.scaler.load_state_dict(self.position.scaler)
        self.parallel = DistributedDataParallel(network) if group.size > 1 else None

    def steps(self) -> Generator[OptimiserStep, None, None]:
        """All that are left of the run, so that workers start once and do not pause between epochs."""
        planned = self._planned(len(self.position.history), self.position.steps)
        yield from made(planned, self.task.make, self.group) if self.task.make else planned

    def train_epoch(self, steps: Iterator[OptimiserStep], progress: Progress) -> None:
        position, epoch, epochs = self.position, len(self.position.history), self.recipe.epochs
        self.network.train()
        for step in takewhile(lambda step: step.batches_in_all, steps):
            done = epoch + min((position.batches + step.batches_in_all / 2) / self.task.batches_per_epoch, 1)
            self.optimiser.param_groups[0]["lr"] = self.recipe.rate_at(done)
            position.loss_sum += self._step(step)
            position.steps += 1
            position.batches += step.batches_in_all
            if not math.isfinite(position.loss_sum):
                raise Refusal(
                    "diverged",
                    "Training diverged in epoch {epoch}: the loss is not a number. Lower the rate.",
                    epoch=epoch + 1,
                )
            if time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
                self._save()
            progress(done / epochs, f"Epoch {epoch + 1} of {epochs}, loss {position.loss_sum / position.batches:.3f}")

    def close_epoch(self) -> None:
        position, epoch = self.position, len(self.position.history)
        torch.manual_seed(self._seed(epoch, 1, position.steps))
        row = {"epoch": epoch + 1, "rate": self.recipe.rate_at(epoch + 0.5)}
        position.history.append(row | {"loss": position.loss_sum / position.batches} | self._validate())
        position.steps, position.batches, position.loss_sum = 0, 0, 0.0
        if self.recipe.patience is not None and _epochs_since_best(position.history) == 0:
            position.best_weights = {name: array.copy() for name, array in tensors_of(self.network).items()}
        self._save()
        if self.group.is_main:
            write_history(position.history, self.folder)

    def _seed(self, *place: int) -> int:
        """Randomness depends only on the place in the run, so no generator's state has to be saved."""
        return int(np.random.SeedSequence([self.recipe.seed, *place]).generate_state(1)[0])

    def _planned(self, first_epoch: int, steps_done: int) -> Iterator[OptimiserStep]:
        for epoch in range(first_epoch, self.recipe.epochs):
            for together in islice(self._batches_by_step(epoch), steps_done if epoch == first_epoch else 0, None):
                # A process left without a batch at the end of an epoch must still join in the exchange of gradients.
                own = self.group.share(together) or together[:1]
                yield OptimiserStep(
                    [batch for _, batch in own], [self._seed(epoch, 2, number) for number, _ in own], len(together)
                )
            yield OptimiserStep([], [], 0)

    def _batches_by_step(self, epoch: int) -> Iterator[list[tuple[int, Any]]]:
        """The numbered batches of each optimiser step, for all processes."""
        torch.manual_seed(self._seed(epoch, 0, 0))
        batches = enumerate(self.task.batches(epoch, np.random.default_rng([self.recipe.seed, epoch])))
        for step in count():
            torch.manual_seed(self._seed(epoch, 1, step))
            if not (together := list(islice(batches, self.recipe.accumulate * self.group.size))):
                return
            yield together

    def _step(self, step: OptimiserStep) -> float:
        has_batches = self.group.rank < step.batches_in_all
        weight = has_batches * self.group.size / step.batches_in_all
        loss_sum = torch.zeros((), device=self.group.device)
        self.optimiser.zero_grad()
        for number, (batch, seed) in enumerate(zip(step.batches, step.seeds, strict=True), 1):
            torch.manual_seed(seed)
            with self.parallel.no_sync() if self.parallel and number < len(step.batches) else nullcontext():
                with torch.autocast(self.group.device.type, self.half) if self.half else nullcontext():
                    loss = self.task.loss(self.parallel or self.network, batch)
                self.scaler.scale(loss * weight).backward()
            loss_sum += loss.detach() * has_batches
        if self.recipe.largest_gradient_norm is not None:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.largest_gradient_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return self.group.total(loss_sum).item()

    def _validate(self) -> dict[str, float]:
        self.group.broadcast(self.network.buffers())
        if self.task.validate is None:
            return {}
        with torch.no_grad():
            figures = self.task.validate(self.network.eval())
        # All processes must stop in the same epoch, however their devices round.
        values = torch.tensor(list(figures.values()), dtype=torch.float32, device=self.group.device)
        self.group.broadcast([values])
        return dict(zip(figures, values.tolist(), strict=True))

    def _save(self) -> None:
        if self.group.is_main:
            self.position.scaler = self.scaler.state_dict()
            self.checkpoint.save(self.position)
        self.saved_at = time.monotonic()

"""The files of a training run or an evaluation, and how to know those that no ledger lists."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from CovidScreenLib.core.files import guarding, paths_among, replacing
from CovidScreenLib.storage.folder import OutputFolder
from CovidScreenLib.storage.ledger import LEDGER, read_ledger, write_ledger
from CovidScreenLib.storage.lock import LOCK, WAIT_FOR_A_RUN_SECONDS, locked

MODEL, CHECKPOINT, FIGURES = "model.safetensors", "checkpoint.safetensors", "evaluation.json"
EVALUATION_FILES = ("evaluation.txt", FIGURES)
TRAINING_FILES = ("history.csv", "curves.png", "validation.csv", *EVALUATION_FILES, MODEL)
START_BYTES = 200
_MARKS = {
    MODEL: b'"covidscreen"',
    "history.csv": b"epoch,rate,loss",
    "validation.csv": b"collection,case,method,lung_dice",
    "evaluation.txt": b"\n---",
    FIGURES: b'\n "sections": {',
    "studies.json": b'\n "preparation": {',
}
_MARK_OF_A_PLOT = b"Software\0Matplotlib"
FORMAT = 1
MARK = ".covidscreen-run"
"""Keeps an output folder inside the data from being taken for a class."""


@dataclass
class RunFiles(OutputFolder):
    def recognised(self, names: list[str]) -> set[str]:
        """By how each begins, and by its company: a model that has no checkpoint near it was trained elsewhere."""
        has_run = (self.path / CHECKPOINT).exists() or any(self.path.glob(f"*/{CHECKPOINT}"))
        has_figures = (self.path / FIGURES).is_file() and self._begins_like_ours(FIGURES)
        return {
            name
            for name in names
            if self._begins_like_ours(name) and (has_run or name == "studies.json" or (has_figures and name != MODEL))
        }

    def _begins_like_ours(self, name: str) -> bool:
        with (self.path / name).open("rb") as file:
            start = file.read(START_BYTES)
        mark = _MARK_OF_A_PLOT if name.endswith(".png") else _MARKS.get(name)
        return mark is not None and mark in start


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT} | content, indent=1, allow_nan=False) + "\n")


@contextmanager
def run_folder(
    out: str | Path | None,
    overwrite: bool = False,
    inputs: Iterable[object] = (),
    names: Sequence[str] = TRAINING_FILES,
) -> Iterator[Path]:
    """`out`, or a folder that vanishes afterwards.

    Within the block no other run can use `out`, and `replacing` refuses a file in it that is not ours to replace.
    `names` are checked at once, as is all that an earlier run left in sub-folders. `inputs` are the run's arguments.
    """
    if out is None:
        with TemporaryDirectory(prefix="covidscreen-") as scratch:
            yield Path(scratch)
        return
    out, read = Path(out), paths_among(inputs)
    if os.environ.get("RANK", "0") != "0":  # Under torchrun only the first process writes results.
        yield out
        return

    def guard(path: Path, new: Path) -> None:
        # A cache is named by its content, and a checkpoint that is another run's is refused when it is read.
        is_working_state = path.suffix == ".safetensors" and path.name != MODEL
        if out in path.parents and path.name != LEDGER and not is_working_state:
            file = RunFiles(path.parent, [path.name], overwrite, read)
            ledger = file.ledger_with({path.name: new}, file.require_consent())
            with replacing(path.parent / LEDGER) as scratch:
                write_ledger(ledger, scratch)

    RunFiles(out, names, overwrite, read).check(WAIT_FOR_A_RUN_SECONDS)
    with locked(out, WAIT_FOR_A_RUN_SECONDS):
        for folder in _parts_of_an_earlier_run(out) if MODEL in names else ():
            RunFiles(folder, list(read_ledger(folder)), overwrite, read).require_consent()
        write_text(out / MARK, "")
        with guarding(guard):
            yield out


def _parts_of_an_earlier_run(out: Path) -> list[Path]:
    """Its folds and stages. A run that has an output folder of its own in there is not one of them."""
    parts = [folder for folder in out.iterdir() if folder.is_dir() and not (folder / LOCK).exists()]
    return [ledger.parent for part in parts for pattern in (LEDGER, f"*/{LEDGER}") for ledger in part.glob(pattern)]

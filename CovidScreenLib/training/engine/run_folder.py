"""The output folder of a training run or an evaluation."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from CovidScreenLib.core.files import guarding, paths_among, replacing
from CovidScreenLib.storage.folder import (
    LEDGER,
    LOCK,
    WAIT_FOR_A_RUN_SECONDS,
    Ledger,
    OutputFolder,
    holding,
    locked,
    read_ledger,
)

MODEL, CHECKPOINT, FIGURES = "model.safetensors", "checkpoint.safetensors", "evaluation.json"
EVALUATION_FILES = ("evaluation.txt", FIGURES)
TRAINING_FILES = ("history.csv", "curves.png", "validation.csv", *EVALUATION_FILES, MODEL)
FORMAT = 1
MARK = ".covidscreen-run"
"""Keeps an output folder inside the data from being taken for a class."""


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
            OutputFolder(path.parent, [path.name], overwrite, read, _holds_a_run).admit(path.name, new)

    OutputFolder(out, names, overwrite, read, _holds_a_run).check(WAIT_FOR_A_RUN_SECONDS)
    with locked(out, WAIT_FOR_A_RUN_SECONDS):
        for folder in _parts_of_an_earlier_run(out) if MODEL in names else ():
            OutputFolder(folder, list((read_ledger(folder) or Ledger()).files), overwrite, read).require_consent()
        write_text(out / MARK, "")
        with guarding(guard):
            yield out


def _holds_a_run(folder: Path) -> bool:
    """A model that has no checkpoint near it was trained elsewhere, and copied here."""
    if (folder / CHECKPOINT).exists() or any(folder.glob(f"*/{CHECKPOINT}")):
        return True
    return not (folder / MODEL).exists() and any(holding(name)(folder) for name in (FIGURES, "studies.json"))


def _parts_of_an_earlier_run(out: Path) -> list[Path]:
    """Its folds and stages. A run that has an output folder of its own in there is not one of them."""
    parts = [folder for folder in out.iterdir() if folder.is_dir() and not (folder / LOCK).exists()]
    return [ledger.parent for part in parts for pattern in (LEDGER, f"*/{LEDGER}") for ledger in part.glob(pattern)]

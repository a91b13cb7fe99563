"""The output folder of a training run or an evaluation."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from CovidScreenLib.atomic import replacing

FORMAT = 1
MARK = ".covidscreen-run"
"""Keeps an output folder inside the data from being taken for a class."""


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT} | content, indent=1, allow_nan=False) + "\n")


@contextmanager
def run_folder(out: str | Path | None) -> Iterator[Path]:
    """`out`, or a folder that vanishes afterwards."""
    if out is None:
        with TemporaryDirectory(prefix="covidscreen-") as scratch:
            yield Path(scratch)
    else:
        write_text(Path(out) / MARK, "")
        yield Path(out)

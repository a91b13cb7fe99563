"""Network inputs, prepared once and in parallel, one file each, so that memory does not grow with the data."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.training.engine.process_group import ProcessGroup

FORMAT = 1
MOST_WORKERS = 8
PREPARING_CODE = [
    "vocabulary.py",
    *(f"{part}/**/*.py" for part in ("scans", "networks", "segmentation", "analysis", "classification", "training")),
]
Notify = Callable[[str], None]
"""Told at once, in a sentence, of a file that is skipped or a caveat."""


def warn(sentence: str) -> None:
    warnings.warn(sentence, stacklevel=2)


@dataclass(frozen=True)
class Example:
    path: Path
    label: str
    patient: str = ""
    source: str = ""
    modality: str = ""


@dataclass(frozen=True)
class Entry:
    """A prepared example."""

    file: Path
    label: str
    patient: str
    source: str
    facts: dict[str, Any]
    """What preparation found. `fingerprint` tells the image by its content."""

    def array(self, name: str) -> np.ndarray:
        with safe_open(self.file, framework="numpy") as file:
            return file.get_tensor(name)


Prepared = tuple[dict[str, np.ndarray], dict[str, Any]]


def digest(content: object) -> str:
    data = content.tobytes() if isinstance(content, np.ndarray) else json.dumps(content, default=str).encode()
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def code_digest() -> str:
    """Part of every key, so that nothing is reused that other code prepared."""
    package = Path(__file__).parents[1]
    files = sorted(file for part in PREPARING_CODE for file in package.glob(part))
    return digest([file.read_text(encoding="utf-8") for file in files])


def store(file: Path, prepared: Callable[[], Prepared]) -> dict[str, Any]:
    """The facts in `file`, which is written first if it is missing or damaged."""
    try:
        with safe_open(file, framework="numpy") as stored:
            return json.loads(stored.metadata()["facts"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        arrays, facts = prepared()
    with replacing(file) as scratch:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        scratch.write_bytes(save(contiguous, {"format": str(FORMAT), "facts": json.dumps(facts)}))
    return facts


def prepare_all(
    examples: Sequence[Example],
    prepare: Callable[[Example], Prepared],
    settings: object,
    folder: Path,
    group: ProcessGroup,
    workers: int | None,
    progress: Progress,
    notify: Notify,
) -> list[Entry]:
    """An example is prepared again only when its files or `settings` change. A refused one is named and skipped."""

    def entry(example: Example) -> Entry | Refusal:
        def prepared() -> Prepared:
            try:
                return prepare(example)
            except Refusal as refusal:
                raise _Unreadable(refusal) from refusal

        key = [code_digest(), settings, example.modality, signature_of(example.path)]
        file = folder / f"{digest(key)}.safetensors"
        try:
            facts = store(file, prepared)
        except _Unreadable as error:
            return Refusal(str(error) if example.path.name in str(error) else f"{example.path}: {error}")
        return Entry(file, example.label, example.patient or facts.get("patient", ""), example.source, facts)

    def run(some: Sequence[Example], progress: Progress, notify: Notify) -> list[Entry]:
        entries = []
        pool = ThreadPoolExecutor(workers or min(os.cpu_count() or 1, MOST_WORKERS))
        try:
            for done, outcome in enumerate(pool.map(entry, some), 1):
                progress(done / len(some), f"Prepared {done} of {len(some)}")
                if isinstance(outcome, Refusal):
                    notify(f"Skipped: {outcome}")
                else:
                    entries.append(outcome)
        finally:
            pool.shutdown(cancel_futures=True)
        return entries

    if group.size > 1:
        run(group.share(examples), progress if group.is_main else silent, lambda _: None)
        group.barrier()
    entries = run(examples, progress if group.size == 1 else silent, notify)
    if not entries:
        raise Refusal("None of the images can be used.")
    return _without_copies(entries, notify)


class _Unreadable(Exception):
    """Tells a bad input, which is skipped, from a cache that cannot be written, which ends the run."""


def signature_of(path: Path) -> list[object]:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [path.resolve(), *((file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file())]


def _without_copies(entries: list[Entry], notify: Notify) -> list[Entry]:
    """A copy would be scored after its twin was learnt. Patients that share an image are one patient."""
    kept: dict[tuple[str, str], Entry] = {}
    first_patient: dict[str, str] = {}
    same_as: dict[str, str] = {}

    def root(patient: str) -> str:
        while patient in same_as:
            patient = same_as[patient]
        return patient

    for entry in entries:
        fingerprint = entry.facts["fingerprint"]
        patient = root(entry.patient or fingerprint)
        if (twin := root(first_patient.setdefault(fingerprint, patient))) != patient:
            same_as[patient] = twin
        kept.setdefault((fingerprint, entry.label), replace(entry, patient=patient))
    if copies := len(entries) - len(kept):
        notify(f"{copies} images are exact copies of others, and count once.")
    if conflicts := len(kept) - len(first_patient):
        notify(f"{conflicts} images appear under more than one label. Check the labels.")
    return [replace(entry, patient=root(entry.patient)) for entry in kept.values()]

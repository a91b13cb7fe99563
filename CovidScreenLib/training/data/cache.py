"""Network inputs, prepared once and in parallel, one file each, so that memory does not grow with the data."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.fingerprints import digest, file_digest
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import silent
from CovidScreenLib.training.engine.run import Notify, Run

FORMAT = 1
MOST_WORKERS = 8
"""Each holds a whole scan and its analysis in memory."""
PREPARING_CODE = ("core", "scans", "networks", "segmentation", "analysis", "classification", "training")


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
    """What preparation found. `fingerprint` tells the image by its content. They are stored, so they name nobody."""

    def array(self, name: str) -> np.ndarray:
        with safe_open(self.file, framework="numpy") as file:
            return file.get_tensor(name)


Prepared = tuple[dict[str, np.ndarray], dict[str, Any]]


@cache
def code_digest() -> str:
    """Part of every key, so that nothing is reused that other code prepared."""
    package = Path(__file__).parents[2]
    files = sorted(file for part in PREPARING_CODE for file in (package / part).rglob("*.py"))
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
    run: Run,
    workers: int | None = None,
) -> list[Entry]:
    """An example is prepared again only when its files or `settings` change. A refused one is named and skipped."""

    def entry(example: Example) -> Entry | Refusal:
        def prepared() -> Prepared:
            try:
                return prepare(example)
            except Refusal as refusal:
                raise _Unreadable(refusal) from refusal

        file = folder / f"{digest([code_digest(), settings, example.modality, signature_of(example.path)])}.safetensors"
        try:
            return Entry(file, example.label, example.patient, example.source, store(file, prepared))
        except _Unreadable as error:
            return error.args[0]

    def outcomes(some: Sequence[Example]) -> Iterator[Entry | Refusal]:
        pool = ThreadPoolExecutor(workers or min(os.cpu_count() or 1, MOST_WORKERS))
        try:
            for done, outcome in enumerate(pool.map(entry, some), 1):
                if run.group.is_main:
                    run.progress(done / len(some), f"Prepared {done} of {len(some)}")
                yield outcome
        finally:
            pool.shutdown(cancel_futures=True)

    if run.group.size > 1:
        list(outcomes(run.group.share(examples)))
        run.group.barrier()
        run = replace(run, progress=silent)
    entries = []
    for example, outcome in zip(examples, outcomes(examples), strict=True):
        if isinstance(outcome, Entry):
            entries.append(outcome)
        else:
            run.notify(
                f"Skipped: {outcome}" if example.path.name in str(outcome) else f"Skipped: {example.path}: {outcome}"
            )
    if not entries:
        raise Refusal("no_usable_images", "None of the images can be used.")
    return _without_copies(entries, run.notify)


class _Unreadable(Exception):
    """Tells a bad input, which is skipped, from a cache that cannot be written, which ends the run."""


def signature_of(path: Path) -> list[object]:
    """It changes with the files. It holds one file's content too, so that no guess at the path can be confirmed."""
    files = [file for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()]
    stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    with suppress(OSError, IndexError):  # Reading the scan will name the cause.
        return [path.resolve(), stamps, file_digest(files[-1])]
    return [path.resolve(), stamps]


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

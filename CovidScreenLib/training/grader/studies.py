"""The list of a cache's studies, with which it can be trained on where only torch, numpy and safetensors are."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from CovidScreenLib.core.formats import require_known_format
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.training.data.cache import Entry, Notify
from CovidScreenLib.training.engine.process_group import ProcessGroup
from CovidScreenLib.training.engine.run_folder import FORMAT, write_json

LIST = "studies.json"
TRUTH = "truth"
"""The array of an entry that says where its disease lies, if that is known."""


def preparation_of(spec: InputSpec) -> dict[str, object]:
    """What a cache depends on."""
    return {
        "layout": spec.layout,
        "size": list(spec.pyramid[0]),
        "lung mask": spec.lung_mask,
        "channels": max(spec.channels) + 1,
    }


def load_studies(
    data: Path,
    spec: InputSpec,
    methods: dict[str, str | None],
    cache: Path,
    group: ProcessGroup,
    workers: int | None,
    progress: Progress,
    notify: Notify,
) -> list[Entry]:
    """From a cache if `data` is one. Anything else is prepared into `cache` first."""
    if (data / LIST).is_file():
        return _read_list(data / LIST, spec)
    from CovidScreenLib.training.grader.preparing import prepare_studies  # A bare host cannot import it.

    entries = prepare_studies(data, spec, preparation_of(spec), methods, cache, group, workers, progress, notify)
    if group.is_main:
        _write_list(entries, cache / LIST, spec)
    group.barrier()
    return _read_list(cache / LIST, spec)


def _write_list(entries: Sequence[Entry], path: Path, spec: InputSpec) -> None:
    """Patients are numbered, so that a cache can travel without their names."""
    numbers = {patient: str(number) for number, patient in enumerate(dict.fromkeys(e.patient for e in entries))}
    studies = [[entry.file.name, entry.label, numbers[entry.patient], entry.source, entry.facts] for entry in entries]
    write_json(path, {"preparation": preparation_of(spec), "studies": studies})


def _read_list(path: Path, spec: InputSpec) -> list[Entry]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        require_known_format(content, FORMAT, path)
        if other := [key for key, value in preparation_of(spec).items() if content["preparation"][key] != value]:
            raise Refusal(f"{path.parent} was prepared with another {other[0]}. Give it the same options as then.")
        entries = [Entry(path.parent / name, *rest) for name, *rest in content["studies"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{path} is damaged. Prepare the studies again.") from error
    if missing := [entry.file for entry in entries if not entry.file.is_file()]:
        raise Refusal(f"{missing[0]} is missing from the cache. Copy the whole folder, or prepare the studies again.")
    return entries


def in_classes(entries: Sequence[Entry], count: int) -> list[Entry]:
    if count == 2:
        return [entry if entry.label == Grade.NOR else replace(entry, label=ANY_DISEASE) for entry in entries]
    if any(entry.label == ANY_DISEASE for entry in entries):
        raise Refusal(f"Some studies are labelled only {ANY_DISEASE}, so there can be two classes but not four.")
    return list(entries)


def most_classes(entries: Sequence[Entry]) -> int:
    return 2 if any(entry.label == ANY_DISEASE for entry in entries) else 4

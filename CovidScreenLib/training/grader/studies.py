"""Graded studies in a cache, with a list by which they can be trained on where only torch and numpy are."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from CovidScreenLib.core.formats import require_known_format
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.engine.run_folder import FORMAT, write_json

LIST = "studies.json"
REAL, RESCANNED, SIMULATED = "real", "rescanned", "simulated"
"""An entry's source in a simulation: a scan as it is, as another scanner would see it, or with simulated disease."""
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
    data: Path, spec: InputSpec, methods: dict[str, str | None], cache: Path, run: Run, workers: int | None
) -> list[Entry]:
    """From a cache if `data` is one. Anything else is prepared into `cache` first."""
    if (data / LIST).is_file():
        return _read_list(data / LIST, spec)
    from CovidScreenLib.training.grader.preparing import prepare_studies  # A bare host cannot import it.

    entries = prepare_studies(data, spec, methods, cache, run, workers)
    if run.group.is_main:
        # Patients are numbered and sources left out, so that a cache can travel without any name.
        numbers = {patient: str(number) for number, patient in enumerate(dict.fromkeys(e.patient for e in entries))}
        studies = [[entry.file.name, entry.label, numbers[entry.patient], "", entry.facts] for entry in entries]
        write_json(cache / LIST, {"preparation": preparation_of(spec), "studies": studies})
    run.group.barrier()
    return _read_list(cache / LIST, spec)


def _read_list(path: Path, spec: InputSpec) -> list[Entry]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        require_known_format(content, FORMAT, path)
        if other := [key for key, value in preparation_of(spec).items() if content["preparation"][key] != value]:
            raise Refusal(
                "other_preparation",
                "{cache} was prepared with another {setting}. Give it the same options as then.",
                cache=path.parent,
                setting=other[0],
            )
        entries = [Entry(path.parent / name, *rest) for name, *rest in content["studies"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Refusal("damaged_cache", "{file} is damaged. Prepare the studies again.", file=path) from error
    if missing := [entry.file for entry in entries if not entry.file.is_file()]:
        raise Refusal(
            "incomplete_cache",
            "{file} is missing from the cache. Copy the whole folder, or prepare the studies again.",
            file=missing[0],
        )
    return entries


def in_classes(entries: Sequence[Entry], count: int) -> list[Entry]:
    if count == 2:
        return [entry if entry.label == Grade.NOR else replace(entry, label=ANY_DISEASE) for entry in entries]
    if any(entry.label == ANY_DISEASE for entry in entries):
        raise Refusal(
            "no_grades",
            "Some studies are labelled only {label}, so there can be two classes but not four.",
            label=ANY_DISEASE,
        )
    return list(entries)


def most_classes(entries: Sequence[Entry]) -> int:
    return 2 if any(entry.label == ANY_DISEASE for entry in entries) else 4

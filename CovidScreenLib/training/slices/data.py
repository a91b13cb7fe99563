"""A folder of pictures per class, listed and prepared."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from CovidScreenLib.classification.pictures import PICTURE_SUFFIXES, modality_named, read_picture
from CovidScreenLib.errors import Refusal
from CovidScreenLib.progress import Progress
from CovidScreenLib.scans.file_kinds import files_under, is_dicom_file
from CovidScreenLib.training.cache import Entry, Example, Notify, Prepared, digest, prepare_all
from CovidScreenLib.training.class_folders import list_class_folders
from CovidScreenLib.training.team import Team


def prepare_pictures(
    data: Path, size: int, modality: str | None, cache: Path, team: Team, progress: Progress, notify: Notify
) -> list[Entry]:
    """With a `modality`, a picture that is known to have the other one is skipped."""
    stated = modality_named(modality)

    def prepare(example: Example) -> Prepared:
        picture = read_picture(example.path, modality_named(example.modality) or stated)
        if stated and picture.modality is not stated:
            raise Refusal(f"{example.path} is not of the modality {stated}.")
        facts = {"fingerprint": digest(picture.grey), "modality": picture.modality, "patient": picture.patient}
        return {"square": picture.square(size).astype(np.float16)}, facts

    examples = list_class_folders(data, _pictures_in, notify)
    entries = prepare_all(examples, prepare, [size, stated], cache, team, None, progress, notify)
    if all(entry.patient == entry.facts["fingerprint"] for entry in entries):
        notify(
            f"Nothing in {data} names the patients, so each image counts as one. If a patient has several, the scores "
            "will be too high: add a labels.csv with the columns file and patient."
        )
    return entries


def squares_of(entries: Sequence[Entry]) -> tuple[list[np.ndarray], list[str | None]]:
    return [entry.array("square") for entry in entries], [entry.facts["modality"] for entry in entries]


def _pictures_in(folder: Path) -> list[Path]:
    return [
        file
        for file in files_under(folder)
        if file.suffix.lower() in (*PICTURE_SUFFIXES, ".dcm") or is_dicom_file(file)
    ]

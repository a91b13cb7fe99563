"""Training a slice classifier, in its paper's form, on a folder of pictures for each class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from CovidScreenLib.classification.pictures import PICTURE_SUFFIXES, modality_named, read_picture
from CovidScreenLib.core.fingerprints import fingerprint
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.slices.modules import build_slice_network
from CovidScreenLib.networks.slices.spec import learn_landmarks
from CovidScreenLib.networks.slices.trained import ANY_MODALITY, network_input
from CovidScreenLib.networks.weights import tensors_of
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.scans.folders import files_under
from CovidScreenLib.training.data.cache import Entry, Example, Prepared, prepare_all
from CovidScreenLib.training.data.listing import list_class_folders, with_dicom_patients
from CovidScreenLib.training.data.splits import check_parts, record_of, shares_with_test, split
from CovidScreenLib.training.engine.classifying import Feed
from CovidScreenLib.training.engine.run import Notify, Run, training_run, warn
from CovidScreenLib.training.slices.evaluate_on_scans import holds_scans
from CovidScreenLib.training.slices.settings import AUGMENTATION_STRENGTH, AUGMENTATIONS, SliceSettings
from CovidScreenLib.training.slices.train_on_scans import train_on_scans

PREPARING_SHARE = 0.05
TEST_SHARE = 0.2


def train_slices(
    data: str | Path,
    out: str | Path,
    *,
    test_share: float | None = None,
    folds: int | None = None,
    licence: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = warn,
    **settings: Any,
) -> Path:
    """Train an X-ray or CT slice classifier and return its model file. `settings` are those of `SliceSettings`.

    `data` is a folder of pictures per class, of whose patients `test_share` stay unseen, for `evaluate_slices`. Or it
    holds CT scans and masks, as for a segmenter; `folds` then cross-validates, before training on all patients.
    """
    chosen, of_scans = SliceSettings(**settings), holds_scans(Path(data))
    if of_scans and test_share is not None:
        raise Refusal(
            "options_conflict", "Of scans, a fifth of the patients are left out, or each in turn with --folds."
        )
    if folds and not of_scans:
        raise Refusal("options_conflict", "Pictures are cross-validated by 'covidscreen evaluate slices --folds'.")
    with training_run(out, [data], device, overwrite, progress, notify) as run:
        if of_scans:
            return train_on_scans(Path(data), chosen, folds, licence, run)
        entries = prepare_pictures(Path(data), chosen.side, chosen.modality, run.during(0, PREPARING_SHARE))
        shares = shares_with_test(TEST_SHARE if test_share is None else test_share)
        training, validation, *_ = split(entries, [share for share in shares if share], chosen.seed)
        return train_on(training, validation, chosen, run.during(PREPARING_SHARE), licence)


def train_on(
    training: Sequence[Entry], validation: Sequence[Entry], chosen: SliceSettings, run: Run, licence: str | None = None
) -> Path:
    classes = sorted({entry.label for entry in (*training, *validation)})
    if len(classes) < 2:
        raise Refusal(
            "one_class",
            "All the images are of the class {label}. Training needs a folder for each of two or more.",
            label=classes[0],
        )
    check_parts(classes, training, validation, run.notify)
    modalities = {entry.facts["modality"] for entry in training}
    if modalities == {None}:
        run.notify("The images do not say if they are CT or X-ray. With --modality, the model refuses the other.")
    settings = {
        "network": chosen.network,
        "size": chosen.side,
        "classes": classes,
        "normal_class": chosen.normal_among(classes),
        "modalities": [] if None in modalities else sorted(modalities),
        "landmarks": _landmarks(training) if chosen.uses_nyul else {},
    }

    def load(entries: Sequence[Entry], views: Sequence[int]) -> torch.Tensor:
        return torch.from_numpy(network_input(*squares_of(entries), settings)).to(run.group.device)

    feed = Feed(load, classes, chosen.batch, run.group)
    task = feed.task(
        training, validation, settings, () if chosen.paper_recipe else AUGMENTATIONS, AUGMENTATION_STRENGTH
    )
    torch.manual_seed(chosen.seed)
    network = build_slice_network(settings).to(run.group.device)
    if not (chosen.defaults.has_batch_norm or chosen.paper_recipe):
        some = training[:: max(len(training) // chosen.batch, 1)][: chosen.batch]
        network.centre_on(feed.load(some, [0] * len(some)))
    history = run.fit(network, task, chosen.recipe)
    settings["temperature"] = feed.calibration(network, validation).temperature
    counts = ", ".join(f"{count} {name}" for name, count in sorted(Counter(e.label for e in training).items()))
    provenance = {
        "summary": f"Trained on the user's own images ({counts}). Not validated on images from any other source.",
        "licence": licence,
        "recipe": asdict(chosen.recipe),
        "last_epoch": history[-1],
    } | record_of(training, validation)
    return run.save(run.model("slices", tensors_of(network), settings, provenance))


def _landmarks(training: Sequence[Entry]) -> dict[str, list[float]]:
    groups: dict[str, list[Entry]] = {ANY_MODALITY: list(training)}
    for entry in training:
        if modality := entry.facts["modality"]:
            groups.setdefault(modality, []).append(entry)
    return {name: learn_landmarks(entry.array("square") for entry in group) for name, group in groups.items()}


def prepare_pictures(data: Path, size: int, modality: str | None, run: Run) -> list[Entry]:
    """With a `modality`, a picture that is known to have the other one is skipped."""
    stated = modality_named(modality)

    def prepare(example: Example) -> Prepared:
        picture = read_picture(example.path, modality_named(example.modality) or stated)
        if stated and picture.modality is not stated:
            raise Refusal(
                "other_modality", "{image} is not of the modality {modality}.", image=example.path, modality=stated
            )
        facts = {"fingerprint": fingerprint(picture.grey), "modality": picture.modality}
        return {"square": picture.square(size).astype(np.float16)}, facts

    examples = with_dicom_patients(list_class_folders(data, _pictures_in, run.notify))
    entries = prepare_all(examples, prepare, [size, stated], run.cache, run)
    if all(entry.patient == entry.facts["fingerprint"] for entry in entries):
        run.notify(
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

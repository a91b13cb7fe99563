"""Labelled data as users lay it out: a folder per class, a table, or MosMed as it is distributed."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pydicom

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.spreadsheets import TABLE_SUFFIXES, Row, read_table
from CovidScreenLib.core.vocabulary import KNOWN_GRADES, NUMBERS_READ_AS, grade_named
from CovidScreenLib.scans.archives import PlainFile, StoredFile, is_zip, open_zip
from CovidScreenLib.scans.file_kinds import (
    DICOM_START_BYTES,
    begins_like_dicom,
    image_extension,
    image_stem,
    is_dicom_file,
    is_image_file,
)
from CovidScreenLib.scans.folders import files_under
from CovidScreenLib.training.data.cache import Example
from CovidScreenLib.training.engine.run import Notify
from CovidScreenLib.training.engine.run_folder import MARK

MOSMED_REGISTRY = "dataset_registry.xlsx"
MOSMED_STUDIES = "studies"


def labels_table(folder: Path) -> Path | None:
    tables = sorted(f for f in folder.iterdir() if f.stem.lower() == "labels" and f.suffix.lower() in TABLE_SUFFIXES)
    if len(tables) > 1:
        raise Refusal(
            "two_label_tables",
            "{folder} holds both {table} and {other_table}. Keep one.",
            folder=folder,
            table=Private(tables[0].name),
            other_table=Private(tables[1].name),
        )
    return tables[0] if tables else None


def list_class_folders(
    data: Path, cases_in: Callable[[Path], list[Path]], notify: Notify, class_named: Callable[[str], str] = str
) -> list[Example]:
    """Patients come from the table; without one, from the sub-folders of a class that has several."""
    if not data.is_dir():
        raise Refusal("not_a_folder", "{data} is not a folder.", data=data)
    examples = []
    for folder in sorted(data.iterdir()):
        if folder.is_dir() and not folder.name.startswith((".", "__")) and not any(folder.rglob(MARK)):
            cases = cases_in(folder)
            owners = [parts[0] if len(parts := case.relative_to(folder).parts) > 1 else "" for case in cases]
            several = len(set(owners)) > 1
            examples += [
                Example(c, class_named(folder.name), o if several else "") for c, o in zip(cases, owners, strict=True)
            ]
    if not examples:
        raise Refusal(
            "no_class_folders", "{data} holds no images in sub-folders. It needs one folder for each class.", data=data
        )
    table = labels_table(data)
    return _described(examples, read_table(table, ["file"]), notify, class_named) if table else examples


def _described(
    examples: list[Example], rows: list[Row], notify: Notify, class_named: Callable[[str], str]
) -> list[Example]:
    by_spelling: dict[str, list[Example]] = {}
    for example in examples:
        for spelling in (os.path.abspath(example.path), example.path.name, example.path.name.partition(".")[0]):  # noqa: PTH100
            if example not in (named := by_spelling.setdefault(_folded(spelling), [])):
                named.append(example)
    classes = {example.label.casefold() for example in examples}
    described: dict[Path, Example] = {}
    for row in rows:
        label = class_named(row.cells.get("label", "")).casefold()
        named = by_spelling.get(_folded(os.path.abspath(row.file))) or by_spelling.get(_folded(row.cells["file"]), [])  # noqa: PTH100
        if not named:
            notify(f"Skipped: {row.place} lists {row.cells['file']}, which is not among the images.")
            continue
        fitting = [example for example in named if label not in classes or example.label.casefold() == label]
        if not fitting:
            raise Refusal(
                "label_conflict",
                "{line} labels {file} as {label}, but it is in the folder {folder}.",
                line=Private(row.place),
                file=Private(row.cells["file"]),
                label=label,
                folder=Private(named[0].label),
            )
        if len(fitting) > 1:
            raise Refusal(
                "ambiguous_file",
                "{line}: several images are named {file}. Give the folder too.",
                line=Private(row.place),
                file=Private(row.cells["file"]),
            )
        example = replace(
            fitting[0],
            patient=row.patient or fitting[0].patient,
            source=row.cells.get("source", ""),
            modality=row.cells.get("modality", ""),
        )
        if described.setdefault(example.path, example) != example:
            raise _listed_twice(row)
    for example in examples:
        if example.path not in described:
            notify(f"Skipped: {example.path} is not in the table of labels, so its patient is unknown.")
    return [described[example.path] for example in examples if example.path in described]


def _listed_twice(row: Row) -> Refusal:
    sentence = "{line} lists {file} a second time, with other details."
    return Refusal("listed_twice", sentence, line=Private(row.place), file=Private(row.cells["file"]))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def list_studies(data: Path, notify: Notify) -> list[Example]:
    if not data.exists():
        raise Refusal("missing_data", "{data} does not exist.", data=data)
    if data.is_file():
        return _from_table(data, notify)
    if (data / MOSMED_REGISTRY).is_file():
        return _from_table(data / MOSMED_REGISTRY, notify)
    if (data / MOSMED_STUDIES / "CT-1").is_dir():
        data = data / MOSMED_STUDIES
    if not any(folder.is_dir() and grade_named(folder.name) for folder in data.iterdir()):
        if table := labels_table(data):
            return _from_table(table, notify)
        raise Refusal(
            "no_grade_folders",
            "{data} is not MosMed, and has no folder named after a grade: {grades}.",
            data=data,
            grades=KNOWN_GRADES,
        )

    def studies_in(folder: Path) -> list[Path]:
        studies = _studies_in(folder)
        if studies and not grade_named(folder.name):
            notify(f"Skipped: the folder {folder} is not named after a grade.")
            return []
        return studies

    return list_class_folders(data, studies_in, notify, lambda name: grade_named(name) or name)


def _studies_in(folder: Path) -> list[Path]:
    """Image files at any depth, masks aside, and the sub-folders that hold DICOM."""
    files = files_under(folder)
    images = [
        file
        for file in filter(is_image_file, files)
        if image_extension(file) != ".seg.nrrd" and not image_stem(file).lower().endswith("_mask")
    ]
    dicom = [file for file in files if not is_image_file(file) and is_dicom_file(file)]
    tops = {folder if file.parent == folder else folder / file.relative_to(folder).parts[0] for file in dicom}
    return sorted([*images, *tops])


def _from_table(table: Path, notify: Notify) -> list[Example]:
    examples: dict[Path, Example] = {}
    rows = read_table(table, ["file", "label"])
    for row in rows:
        grade = grade_named(row.needed("label"))
        if grade is None:
            raise Refusal(
                "not_a_grade",
                "{line}: '{label}' is not a grade. Use {grades}.",
                line=Private(row.place),
                label=Private(row.cells["label"]),
                grades=KNOWN_GRADES,
            )
        example = Example(row.file.resolve(), grade, row.patient, row.cells.get("source", ""))
        if examples.setdefault(example.path, example) != example:
            raise _listed_twice(row)
    if not rows:
        raise Refusal("empty_table", "{table} lists no studies.", table=table)
    if not any(example.path.exists() for example in examples.values()):
        raise Refusal(
            "missing_studies",
            "None of the {count} studies in {table} exists. The first should be {file}.",
            count=len(rows),
            table=table,
            file=rows[0].file,
        )
    if any(row.cells["label"][0].isdigit() for row in rows):
        notify(f"The numbers in {table} are read as MosMed's grades: {NUMBERS_READ_AS}.")
    if "patient" not in rows[0].cells and table.name != MOSMED_REGISTRY:
        notify(f"{table} has no patient column. Unless DICOM says otherwise, each study counts as its own patient.")
    return list(examples.values())


def with_dicom_patients(examples: list[Example]) -> list[Example]:
    """Where nothing else names the patient, the DICOM header does. It is read for each run, and never stored."""
    return [replace(example, patient=example.patient or _patient_id(example.path)) for example in examples]


def _patient_id(path: Path) -> str:
    with suppress(Exception), ExitStack() as opened:  # Whatever is damaged is named when its image is read.
        files: Sequence[StoredFile] = [PlainFile(file) for file in (files_under(path) if path.is_dir() else [path])]
        if is_zip(path):
            files = opened.enter_context(open_zip(path))
        for file in files:
            with suppress(Exception), file.open() as stream:
                if begins_like_dicom(file.path, stream.read(DICOM_START_BYTES)):
                    stream.seek(0)
                    if patient := pydicom.dcmread(stream, force=True, specific_tags=["PatientID"]).get("PatientID"):
                        return str(patient)
    return ""

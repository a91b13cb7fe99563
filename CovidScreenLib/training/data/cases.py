"""The scans and masks in a data folder, and whether a model has seen their patients."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum
from functools import cached_property
from pathlib import Path

import numpy as np

from CovidScreenLib.core.fingerprints import digest, fingerprint
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.core.spreadsheets import Row, read_table
from CovidScreenLib.core.vocabulary import Labels, Mask
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.file_kinds import image_stem, is_image_file
from CovidScreenLib.scans.folders import read_tree
from CovidScreenLib.scans.masks import read_lung_mask, read_opacity_mask
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.batch_index import is_batch_output
from CovidScreenLib.storage.reviewed_cases import ReviewedCase, reviewed_cases
from CovidScreenLib.training.engine.run import Notify

LEAST_OVERLAP_OF_NEIGHBOURS = 0.75
"""Intersection over union. One patient's lungs change little from slice to slice, and two patients' differ more."""


class Known(Enum):
    """What the column `known` of cases.csv says of the lungs, before any semicolon."""

    CLEAR = ("normal", "healthy")
    NODULES = ("nodule",)
    """Clear, but for small nodules."""
    NO_PNEUMONIA = ("no pneumonia",)
    """There may be haze, masses and effusion, but none of it is pneumonia."""
    PNEUMONIA = ("pneumonia", "covid", "covid-19", "community-acquired pneumonia")
    MASS = ("tumour", "tumor", "mass")
    """The disease is solid, so haze away from it is not disease."""
    NOTHING = ()


@dataclass(frozen=True)
class LabelledCase:
    collection: str
    name: str
    patient: str
    ct: Path
    lungs: Path | None
    opacities: Path | None
    tumours: Path | None
    known: Known
    reviewed: ReviewedCase | None = None
    """Where the case is a batch's: it knows which series was analysed."""

    effusions: Path | None = None
    same_patient: tuple["LabelledCase", ...] = field(default=(), compare=False, repr=False)
    """The patient's other cases."""

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        """Of its scan and of the patient's others. Each that can be is read."""
        return _fingerprints_of((self, *self.same_patient))

    @property
    def has_no_pneumonia(self) -> bool:
        return self.healthy or self.known is Known.NO_PNEUMONIA

    @property
    def healthy(self) -> bool:
        return self.known in (Known.CLEAR, Known.NODULES)

    @property
    def is_labelled(self) -> bool:
        return bool(self.lungs or self.opacities or self.has_no_pneumonia)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.ct, self.lungs, self.opacities, self.tumours, self.effusions) if path]

    def read_tumours(self, scan: Scan) -> Mask | None:
        return read_opacity_mask(self.tumours, scan) > 0 if self.tumours else None

    def read_effusions(self, scan: Scan) -> Mask | None:
        return read_opacity_mask(self.effusions, scan) > 0 if self.effusions else None

    def read_scan(self) -> Scan:
        return self.reviewed.read_scan() if self.reviewed else read_scan(self.ct)

    def read(self) -> tuple[Scan, Labels | None, Labels | None]:
        scan = self.read_scan()
        lungs = read_lung_mask(self.lungs, scan) if self.lungs else None
        return scan, lungs, read_opacity_mask(self.opacities, scan) if self.opacities else None


def find_cases(data: Path, scans: str | Path | None = None) -> list[LabelledCase]:
    """From `data` and its sub-folders: each that has `ct/`, or scans beside a `cases.csv`, is a collection.

    So is each batch's output, at any depth, with the cases that a reviewer has accepted or corrected. `scans` is
    where such a batch's scans are, if they have moved.
    """
    if not data.is_dir():
        raise Refusal("not_a_folder", "{data} is not a folder.", data=data)
    if is_batch_output(data):
        if approved := _approved_cases(data, data.resolve().name, scans):
            return _with_same_patients(approved)
        raise Refusal(
            "nothing_reviewed", "No case in {batch} has been accepted or corrected. Review the batch first.", batch=data
        )
    cases = [case for folder in (data, *sorted(data.iterdir())) for case in _cases_in(folder)]
    for out in _batches_under(data):
        cases += _approved_cases(out, "_".join(out.relative_to(data).parts), scans)
    if not cases:
        raise Refusal(
            "no_scans",
            "{data} has no scans. Put them in ct/, with masks of the same names in lungs/ and opacities/.",
            data=data,
        )
    return _with_same_patients(cases)


def has_unrelated_slices(lungs: Labels | None) -> bool:
    """Whether a file stacks slices of many patients: their lungs do not continue from one slice to the next."""
    if lungs is None or len(lungs) < 2:
        return False
    lung = lungs > 0
    shared, either = ((join(lung[1:], lung[:-1])).sum((1, 2)) for join in (np.logical_and, np.logical_or))
    return bool(
        either.any() and np.average(shared / np.maximum(either, 1), weights=either) < LEAST_OVERLAP_OF_NEIGHBOURS
    )


def slice_patient(name: str, z: int) -> str:
    return f"{name} slice {z}"


def _with_same_patients(cases: list[LabelledCase]) -> list[LabelledCase]:
    of_patient = defaultdict(list)
    for case in cases:
        of_patient[case.patient].append(case)
    return [replace(case, same_patient=tuple(own for own in of_patient[case.patient] if own != case)) for case in cases]


def _fingerprints_of(cases: Sequence[LabelledCase]) -> frozenset[str]:
    found = set()
    for case in cases:
        with suppress(Refusal):
            found.add(fingerprint(case.read_scan().hu))
    return frozenset(found)


def _batches_under(data: Path) -> list[Path]:
    tree = read_tree(data, lambda folder: "not searched" if is_batch_output(folder) or folder.name == "ct" else None)
    return sorted(
        path for path, reason in tree.passed_over.items() if reason == "not searched" and is_batch_output(path)
    )


def _approved_cases(out: Path, collection: str, scans: str | Path | None) -> list[LabelledCase]:
    return [
        LabelledCase(collection, own.name, own.patient, own.scan, own.lungs, own.opacities, None, Known.NOTHING, own)
        for own in reviewed_cases(out, scans)
    ]


def _cases_in(folder: Path) -> list[LabelledCase]:
    table = folder / "cases.csv"
    if not (table.is_file() or (folder / "ct").is_dir()):
        return []
    rows = {row.cells["case"]: row for row in read_table(table, ["case"])} if table.is_file() else {}
    scans = _by_name(folder / "ct", folders=True) if (folder / "ct").is_dir() else _by_name(folder)
    kinds = ("lungs", "opacities", "tumours", "effusions")
    lungs, opacities, tumours, effusions = (_by_name(folder / kind) for kind in kinds)
    masks = lungs | opacities | tumours | effusions
    if strays := sorted(masks.keys() - scans.keys()):
        raise Refusal(
            "mask_without_scan",
            "{mask} has no scan of the same name in {folder}.",
            mask=masks[strays[0]],
            folder=folder / "ct",
        )
    if any("patient" in row.cells for row in rows.values()) and (unlisted := sorted(scans.keys() - rows.keys())):
        raise Refusal(
            "unlisted_case",
            "{table} has no line for {case}, so its patient is not known. Add one.",
            table=table,
            case=Private(unlisted[0]),
        )
    return [
        LabelledCase(
            folder.resolve().name,
            name,
            (rows[name].patient if name in rows else "") or name.casefold(),
            path,
            lungs.get(name),
            opacities.get(name),
            tumours.get(name),
            _known(rows.get(name)),
            effusions=effusions.get(name),
        )
        for name, path in scans.items()
    ]


def _known(row: Row | None) -> Known:
    first = (row.cells.get("known", "") if row else "").split(";")[0].strip().casefold()
    return next((known for known in Known if first in known.value), Known.NOTHING)


def _by_name(folder: Path, folders: bool = False) -> dict[str, Path]:
    paths = sorted(folder.glob("[!.]*"))
    return {image_stem(path): path for path in paths if is_image_file(path) or (folders and path.is_dir())}


class Perturbation(StrEnum):
    """What was simulated in a clear chest."""

    COARSENED = "coarsened"
    NON_AERATED = "non-aerated lobe"
    HAZE = "even haze"
    EFFUSION = "effusion"
    THICKNESS = "slice thickness"
    PLEURAL_AIR = "pleural air"
    BULLA = "bulla"
    MILD = "mild disease"


@dataclass(frozen=True, eq=False)
class Subject:
    case: LabelledCase
    patient: str
    scan: Scan
    lungs: Labels | None
    opacities: Labels | None
    single_slice: bool = False
    perturbation: Perturbation | None = None
    variant: str = ""
    """Words that tell it from the case's other subjects."""
    effusion_ml: float | None = None
    air_ml: float | None = None
    """Of pleural air or of a bulla."""
    fingerprints: frozenset[str] = frozenset()
    """Of all its patient's images in the data, as they were before any perturbation."""


def subjects_of(case: LabelledCase) -> Iterator[Subject]:
    """The case, or each slice of a stack of unrelated ones."""
    scan, lungs, opacities = case.read()
    if not has_unrelated_slices(lungs):
        images = _fingerprints_of(case.same_patient) | {fingerprint(scan.hu)}
        yield Subject(case, case.patient, scan, lungs, opacities, fingerprints=images)
        return
    grid = replace(scan.grid, size=(*scan.grid.size[:2], 1))
    for z in range(len(scan.hu)):
        masks = [None if mask is None else mask[z : z + 1] for mask in (lungs, opacities)]
        one, images = Scan(scan.hu[z : z + 1], grid, grid), frozenset({fingerprint(scan.hu[z])})
        yield Subject(case, slice_patient(case.patient, z), one, masks[0], masks[1], True, fingerprints=images)


def readable_subjects(cases: Sequence[LabelledCase], progress: Progress, notify: Notify) -> Iterator[list[Subject]]:
    """Each case's, for scoring. A case that cannot be read is named and skipped."""
    for done, case in enumerate(cases):
        progress(done / len(cases), f"Scoring {case.name}")
        try:
            yield list(subjects_of(case))
        except Refusal as refusal:
            notify(f"Skipped: {refusal}")


def has_seen(model: ModelFile, who: LabelledCase | Subject) -> bool:
    return was_trained_on(model, who.patient, who.fingerprints)


def was_trained_on(model: ModelFile, patient: str, fingerprints: Collection[str]) -> bool:
    """By the fingerprints of the patient's images. Models of formats 1 and 2 list digests of names instead."""
    by_name = digest(patient) in model.provenance.get("patient_digests", ())
    return by_name or not set(fingerprints).isdisjoint(model.provenance.get("trained_on", ()))

"""One case, or one slice of a stack of unrelated ones, scored against its reference masks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.analysis.segmentation import segment
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.training.segmenter.cases import Case, has_unrelated_slices, slice_patient
from CovidScreenLib.vocabulary import Labels, Mask, Side

BAND_HU = (-750, 0)


class Method(StrEnum):
    LEARNED = "learned"
    UNSUPERVISED = "unsupervised"
    """Our unsupervised lungs, and SPCNN."""
    PAPER = "paper"
    """The paper's lung recipe, and SPCNN."""
    BAND = "band"
    """Our unsupervised lungs, and every voxel of them within BAND_HU."""


@dataclass(frozen=True, eq=False)
class Subject:
    case: Case
    patient: str
    scan: Scan
    lungs: Labels | None
    opacities: Labels | None
    single_slice: bool = False


@dataclass(frozen=True)
class Score:
    """None where the reference that a figure needs is missing. Involvements are right, left and total."""

    collection: str
    case: str
    method: Method
    single_slice: bool
    healthy: bool
    seen_in_training: bool
    grade: str | None
    lung_dice: float | None
    opacity_dice: float | None
    opacity_kept: float | None
    involvement: tuple[float, ...]
    true_involvement: tuple[float, ...] | None


def subjects_of(case: Case) -> Iterator[Subject]:
    scan, lungs, opacities = case.read()
    if not has_unrelated_slices(lungs):
        yield Subject(case, case.patient, scan, lungs, opacities)
        return
    grid = replace(scan.grid, size=(*scan.grid.size[:2], 1))
    for z in range(len(scan.hu)):
        masks = [None if mask is None else mask[z : z + 1] for mask in (lungs, opacities)]
        yield Subject(
            case, slice_patient(case.patient, z), Scan(scan.hu[z : z + 1], grid, grid), masks[0], masks[1], True
        )


def score(subject: Subject, method: Method, model: ModelFile | None, seen: bool = False, device: str = "auto") -> Score:
    scan, true_lungs, true_opacities = subject.scan, subject.lungs, subject.opacities
    lungs_by = Method.UNSUPERVISED if method is Method.BAND else method
    opacities_by = "learned" if method is Method.LEARNED else "spcnn"
    found = analyze_scan(Inputs(scan, lungs_by.value, opacities_by, Options(device=device), model))
    lung, opaque = found.lungs > 0, found.opacities > 0
    if method is Method.BAND:
        opaque = lung & (scan.hu >= BAND_HU[0]) & (scan.hu <= BAND_HU[1])
    true_involvement = None
    if true_lungs is not None and true_opacities is not None:
        truth = segment(Inputs(scan, true_lungs, true_opacities, Options()))
        true_involvement = _involvement(truth.lungs, truth.opacities > 0)
    truly_opaque = true_opacities > 0 if true_opacities is not None and true_opacities.any() else None
    return Score(
        subject.case.collection,
        subject.case.name,
        method,
        subject.single_slice,
        subject.case.healthy,
        seen,
        None if method is Method.BAND else found.grade,
        None if true_lungs is None else dice(lung, true_lungs > 0),
        None if truly_opaque is None else dice(opaque, truly_opaque),
        None if truly_opaque is None else float(lung[truly_opaque].mean()),
        _involvement(found.lungs, opaque),
        true_involvement,
    )


def dice(found: Mask, truth: Mask) -> float:
    size = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(found & truth) / size) if size else 1.0


def _involvement(lungs: Labels, opaque: Mask) -> tuple[float, ...]:
    parts = [*(lungs == side.value for side in Side), lungs > 0]
    return tuple(float(100 * opaque[part].mean()) if part.any() else 0.0 for part in parts)

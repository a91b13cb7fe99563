"""One subject, analysed by one method and scored against what is known of it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.core.vocabulary import Grade, Labels, Mask, Side
from CovidScreenLib.networks.models import with_anatomy
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.classical.methods import Paper, Spcnn, Unsupervised
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.segmenting import Methods, segment
from CovidScreenLib.training.data.cases import Perturbation, Subject

BAND_HU = (-750, 0)
NEGLIGIBLE_ML = 0.5
"""A reference of a few stray voxels does not make a chest diseased."""


class Method(StrEnum):
    LEARNED = "learned"
    UNSUPERVISED = "unsupervised"
    """Our unsupervised lungs, and SPCNN."""
    PAPER = "paper"
    """The paper's lung recipe, and SPCNN."""
    BAND = "band"
    """Our unsupervised lungs, and every voxel of them within BAND_HU."""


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
    diseased: bool = False
    confident_ml: tuple[float, ...] = ()
    """The volume of each confident opacity."""
    effusion_ml: float | None = None
    true_effusion_ml: float | None = None
    tumour_kept: float | None = None
    perturbation: Perturbation | None = None
    variant: str = ""
    patient: str = ""

    @property
    def true_grade(self) -> Grade | None:
        return grade_of(max(self.true_involvement), self.diseased) if self.true_involvement else None


def score(subject: Subject, method: Method, model: ModelFile | None, seen: bool = False, device: str = "auto") -> Score:
    scan, true_lungs, true_opacities = subject.scan, subject.lungs, subject.opacities
    found = analyze_scan(Inputs(scan, _methods(method, model), Options(device=device)))
    lung, opaque = found.lungs > 0, found.opacities > 0
    if method is Method.BAND:
        opaque = lung & (scan.hu >= BAND_HU[0]) & (scan.hu <= BAND_HU[1])
    true_involvement = None
    if true_lungs is not None and true_opacities is not None:
        sides = true_lungs
        if subject.perturbation is None:
            sides = segment(scan, Methods(GivenLungs(true_lungs), GivenOpacities(true_opacities))).lungs
        true_involvement = _involvement(sides, true_opacities > 0)
    truly_opaque = true_opacities > 0 if true_opacities is not None and true_opacities.any() else None
    tumours = None if subject.perturbation else subject.case.read_tumours(scan)
    return Score(
        collection=subject.case.collection,
        case=subject.case.name,
        method=method,
        single_slice=subject.single_slice,
        healthy=subject.case.healthy and subject.perturbation in (None, Perturbation.COARSENED),
        seen_in_training=seen,
        grade=None if method is Method.BAND else found.grade,
        lung_dice=None if true_lungs is None else dice(lung, true_lungs > 0),
        opacity_dice=None if truly_opaque is None else dice(opaque, truly_opaque),
        opacity_kept=None if truly_opaque is None else float(lung[truly_opaque].mean()),
        involvement=_involvement(found.lungs, opaque),
        true_involvement=true_involvement,
        diseased=truly_opaque is not None and bool(truly_opaque.sum() * np.prod(scan.spacing) > 1000 * NEGLIGIBLE_ML),
        confident_ml=tuple(lesion["volume_ml"] for lesion in found.lesions if lesion["confident"]),
        effusion_ml=sum(found.effusion_ml.values()) if found.effusion_ml else None,
        true_effusion_ml=subject.effusion_ml,
        tumour_kept=float(opaque[tumours].mean()) if tumours is not None and tumours.any() else None,
        perturbation=subject.perturbation,
        variant=subject.variant,
        patient=subject.patient,
    )


def dice(found: Mask, truth: Mask) -> float:
    size = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(found & truth) / size) if size else 1.0


def _methods(method: Method, model: ModelFile | None) -> Methods:
    if method is Method.LEARNED and model:
        return Methods.learned(model)
    anatomy = None if method is Method.BAND else with_anatomy(model)
    return Methods(Paper() if method is Method.PAPER else Unsupervised(), Spcnn(), anatomy)


def _involvement(lungs: Labels, opaque: Mask) -> tuple[float, ...]:
    parts = [*(lungs == side.value for side in Side), lungs > 0]
    return tuple(float(100 * opaque[part].mean()) if part.any() else 0.0 for part in parts)

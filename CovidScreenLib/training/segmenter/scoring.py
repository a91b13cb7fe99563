"""One subject, analysed by one method and scored against what is known of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from scipy import ndimage

from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.core.vocabulary import PIXEL_MM, Grade, Labels, Mask, OtherFinding, Side
from CovidScreenLib.inputs import learned_methods
from CovidScreenLib.networks.models import with_anatomy
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.classical.methods import Paper, Spcnn, Unsupervised
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.segmenting import Methods, segment
from CovidScreenLib.training.data.cases import Known, Perturbation, Subject
from CovidScreenLib.training.data.lumps import lumps_in
from CovidScreenLib.training.simulation.hard_cases import COARSE_SHAPE, ClearChest

BAND_HU = (-750, 0)
EMPHYSEMA_BELOW_HU = -950
OUTLINE_ERROR_MM = 4.5
"""Of the model-labelled lungs, which stop at a threshold."""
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
    pneumonia: bool | None = None
    """The truth, for a whole chest where it is known."""
    pneumonia_probability: float | None = None
    is_indeterminate: bool = False
    is_coarse: bool = False
    effusion_dice: float | None = None
    air_ml: float | None = None
    true_air_ml: float | None = None
    emphysema_ml: float | None = None
    nodules_mm: tuple[float, ...] = ()
    lumps_drawn: tuple[bool, ...] = ()
    """For each model-labelled nodule of a chest without pneumonia, whether it is marked as a nodule or an opacity."""
    beside_the_lung_ml: float | None = None
    """What is marked so in such a chest, though it lies outside the model-labelled lungs."""

    @property
    def true_grade(self) -> Grade | None:
        return grade_of(max(self.true_involvement), self.diseased) if self.true_involvement else None


def score(
    subject: Subject,
    method: Method,
    model: ModelFile | None,
    seen: bool = False,
    device: str = "auto",
    grader: ModelFile | None = None,
) -> Score:
    scan, true_lungs, true_opacities = subject.scan, subject.lungs, subject.opacities
    found = analyze_scan(
        Inputs(
            scan, _methods(method, model), Options(device=device), grader=grader if method is Method.LEARNED else None
        )
    )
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
    marked = opaque | (found.masks["other_findings"] == OtherFinding.NODULE)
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
        diseased=truly_opaque is not None and bool(has_pneumonia(subject)),
        confident_ml=tuple(lesion["volume_ml"] for lesion in found.lesions if lesion["confident"]),
        effusion_ml=sum(found.effusion_ml.values()) if found.effusion_ml else None,
        tumour_kept=float(marked[tumours].mean()) if tumours is not None and tumours.any() else None,
        perturbation=subject.perturbation,
        variant=subject.variant,
        patient=subject.patient,
        **_of_detection(subject, found),
        **_of_pleura(subject, found),
        **(_of_what_is_no_pneumonia(subject, marked) if method is Method.LEARNED else {}),
    )


def has_pneumonia(subject: Subject) -> bool | None:
    if subject.opacities is not None:
        return bool(np.count_nonzero(subject.opacities) * np.prod(subject.scan.spacing) > 1000 * NEGLIGIBLE_ML)
    if subject.case.has_no_pneumonia:
        return False
    return True if subject.case.known is Known.PNEUMONIA else None


def _of_detection(subject: Subject, found: Analysis) -> dict[str, Any]:
    is_whole = not check_coverage(found.scan.hu, found.lungs, found.scan.spacing).not_graded_because
    return {
        "pneumonia": has_pneumonia(subject) if is_whole else None,
        "pneumonia_probability": found.network_probabilities and 1 - found.network_probabilities[Grade.NOR],
        "is_indeterminate": {Grade.NOR, Grade.MILD} <= set(found.possible_grades),
        "is_coarse": found.scan.hu.shape[1] <= COARSE_SHAPE[1],
        "nodules_mm": tuple(nodule["diameter_mm"] for nodule in found.nodules or ()),
    }


def _of_pleura(subject: Subject, found: Analysis) -> dict[str, Any]:
    voxel_ml = float(np.prod(found.scan.spacing)) / 1000
    figures: dict[str, Any] = {
        "true_effusion_ml": subject.effusion_ml,
        "air_ml": sum(found.pneumothorax_ml.values()) if found.pneumothorax_ml else None,
        "true_air_ml": subject.air_ml,
        "emphysema_ml": np.count_nonzero((found.scan.hu < EMPHYSEMA_BELOW_HU) & (found.lungs > 0)) * voxel_ml,
    }
    if not subject.perturbation and (fluid := subject.case.read_effusions(subject.scan)) is not None:
        figures["true_effusion_ml"] = np.count_nonzero(fluid) * voxel_ml
        figures["effusion_dice"] = dice(found.masks["other_findings"] == OtherFinding.EFFUSION, fluid)
    return figures


def _of_what_is_no_pneumonia(subject: Subject, marked: Mask) -> dict[str, Any]:
    if subject.perturbation or not subject.case.has_no_pneumonia:
        return {}
    volume = WorkingVolume.of(subject.scan.hu, subject.scan.spacing)
    lung, drawn = ClearChest.of(subject).lungs > 0, volume.share_of(marked) > 0.5
    lumps, count = ndimage.label(lumps_in(volume, lung))
    near_lung = ndimage.maximum_filter(lung, (3, *[2 * round(OUTLINE_ERROR_MM / PIXEL_MM) + 1] * 2))
    return {
        "lumps_drawn": tuple(bool(drawn[lumps == number].mean() > 1 / 3) for number in range(1, count + 1)),
        "beside_the_lung_ml": np.count_nonzero(drawn & ~near_lung) * volume.voxel_ml,
    }


def dice(found: Mask, truth: Mask) -> float:
    size = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(found & truth) / size) if size else 1.0


def _methods(method: Method, model: ModelFile | None) -> Methods:
    if method is Method.LEARNED and model:
        return learned_methods(model)
    anatomy = None if method is Method.BAND else with_anatomy(model)
    return Methods(Paper() if method is Method.PAPER else Unsupervised(), Spcnn(), anatomy)


def _involvement(lungs: Labels, opaque: Mask) -> tuple[float, ...]:
    parts = [*(lungs == side.value for side in Side), lungs > 0]
    return tuple(float(100 * opaque[part].mean()) if part.any() else 0.0 for part in parts)

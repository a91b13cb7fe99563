"""An X-ray, a CT slice or a CT volume through a network of its paper's form, which sees whole pictures."""

import math
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.classification.pictures import (
    LEAST_LUNG_MM2,
    Modality,
    Picture,
    as_bytes,
    ct_picture,
    lung_window_bytes,
    modality_named,
    resized,
    slice_as_scan,
)
from CovidScreenLib.classification.result import Classification, SliceScore
from CovidScreenLib.core.installation import trouble_with_torch
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.networks.slices.trained import PictureClassifier
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.classical.methods import Spcnn, Unsupervised
from CovidScreenLib.segmentation.segmenting import Methods, Segmentation, segment

SUSPICIOUS_SHARE = 0.1
"""Of the slices with lung, whose mean is a volume's score. Mild disease shows in few, and one alone may be an error."""
UNKNOWN_MODALITY = Notice(
    "model_of_any_modality", "The model does not record whether it was trained on CT or on X-rays."
)
ESTIMATED = Notice(
    "no_hounsfield_units",
    "The picture has no Hounsfield units, so the SPCNN mask assumes a lung window and is approximate.",
)


@dataclass(frozen=True)
class _Wanted:
    """Which overlays to make."""

    mask: bool
    heat_map: bool


def classify_by_picture(
    classifier: PictureClassifier, subject: Scan | Picture, name: object, overlays: bool, progress: Progress
) -> Classification:
    kind = modality_named(classifier.modality_for(Modality.CT if isinstance(subject, Scan) else subject.modality, name))
    trouble = trouble_with_torch() if overlays else None
    warnings = []
    if trouble:
        sentence = "There is no heat map, because it needs CovidScreen's 'torch' extra: {cause}."
        warnings.append(Notice("no_heat_map", sentence, cause=trouble))
    if not classifier.modalities:
        warnings.append(UNKNOWN_MODALITY)
    wanted = _Wanted(mask=overlays, heat_map=overlays and not trouble)
    if isinstance(subject, Scan):
        result = _of_volume(classifier, subject, name, wanted, progress)
    else:
        result = _of_picture(classifier, replace(subject, modality=kind), wanted)
    return replace(result, warnings=warnings + result.warnings)


def _of_picture(classifier: PictureClassifier, picture: Picture, wanted: _Wanted) -> Classification:
    (row,) = classifier.probabilities([picture.square(classifier.size)], [picture.modality])
    grey = as_bytes(picture.grey)[None]
    result = Classification(_named(classifier, row), classifier.suspicion(row), classifier.summary, grey)
    if wanted.heat_map:
        heat = _scaled(_attention(classifier, picture, result.label))
        result = replace(result, attention=sitk.GetImageFromArray(heat))
    if wanted.mask and picture.modality is Modality.CT and result.label != classifier.normal_class:
        opacities = sitk.GetImageFromArray(_unsupervised_masks(slice_as_scan(picture)).opacities[0])
        return replace(result, opacities=opacities, warnings=[ESTIMATED] if picture.hu is None else [])
    return result


def _of_volume(
    classifier: PictureClassifier, scan: Scan, name: object, wanted: _Wanted, progress: Progress
) -> Classification:
    progress(0, "Finding the lungs")
    masks = _unsupervised_masks(scan)
    areas = np.count_nonzero(masks.lungs, axis=(1, 2)) * scan.spacing[1] * scan.spacing[2]
    if not (areas >= LEAST_LUNG_MM2).any():
        raise Refusal("no_lung", "No lung was found in {image}.", image=name)
    curve = []
    attention = np.zeros(scan.hu.shape if wanted.heat_map else 0, np.float32)
    for index, hu in enumerate(scan.hu):
        progress(0.3 + 0.7 * index / len(scan.hu), "Classifying the slices")
        abnormal = False
        if areas[index] >= LEAST_LUNG_MM2:
            picture = ct_picture(hu)
            (row,) = classifier.probabilities([picture.square(classifier.size)], [Modality.CT])
            curve.append(SliceScore.at(scan, index, _named(classifier, row), classifier.suspicion(row)))
            label = classifier.classes[row.argmax()]
            abnormal = label != classifier.normal_class
        if not abnormal:
            masks.opacities[index] = 0
        elif wanted.heat_map:
            attention[index] = _attention(classifier, picture, label)
    worst = sorted(curve, key=lambda score: -score.suspicion)[: math.ceil(SUSPICIOUS_SHARE * len(curve))]
    study = np.mean([list(score.probabilities.values()) for score in worst], axis=0)
    return Classification(
        _named(classifier, study),
        classifier.suspicion(study),
        classifier.summary,
        lung_window_bytes(scan.hu),
        curve,
        scan.grid.image(_scaled(attention)) if wanted.heat_map else None,
        scan.grid.image(masks.opacities) if wanted.mask else None,
        [*scan.warnings, *scan.defects],
    )


def _named(classifier: PictureClassifier, row: np.ndarray) -> dict[str, float]:
    return dict(zip(classifier.classes, row.tolist(), strict=True))


def _attention(classifier: PictureClassifier, picture: Picture, label: str) -> np.ndarray:
    heat = np.zeros(picture.grey.shape, np.float32)
    coarse = classifier.attention(picture.square(classifier.size), picture.modality, label)
    heat[picture.box] = resized(coarse, heat[picture.box].shape)
    return heat


def _scaled(heat: np.ndarray) -> np.ndarray:
    return heat / heat.max() if heat.any() else heat


def _unsupervised_masks(scan: Scan) -> Segmentation:
    return segment(scan, Methods(Unsupervised(), Spcnn()))

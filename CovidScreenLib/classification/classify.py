"""An X-ray, a CT slice or a CT volume through a slice model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.classification import by_cell
from CovidScreenLib.classification.by_picture import classify_by_picture
from CovidScreenLib.classification.pictures import (
    BODY_HU,
    Modality,
    Picture,
    ct_picture,
    frames_in,
    modality_named,
    plain_picture,
    read_picture,
)
from CovidScreenLib.classification.result import Classification
from CovidScreenLib.core.installation import SHIPPED_SLICES
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.networks.runtimes import run_on
from CovidScreenLib.networks.slices.trained import PictureClassifier, classifier_of
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.file_kinds import image_format
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan

LUMA = (0.299, 0.587, 0.114)
"""ITU-R BT.601's, by which Pillow turns a colour file grey too."""


def classify(
    image: str | Path | sitk.Image,
    model: str | Path | ModelFile | None = None,
    *,
    modality: str | None = None,
    overlays: bool = False,
    series: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Classification:
    """Classify a PNG, JPEG or DICOM image, or any CT volume that `analyze` reads. The shipped model is for CT.

    `modality`, ct or xray, is for images that do not state their own. Raises `Refusal` for an unreadable image, and for
    one of another modality than the model's.
    """
    file = model if isinstance(model, ModelFile) else slice_model(model)
    name = "the image" if isinstance(image, sitk.Image) else Path(image)
    subject = _read(image, modality_named(modality), series, portion(progress, 0, 0.3))
    working = portion(progress, 0.3, 1)

    def work(chosen: str) -> Classification:
        classifier = classifier_of(file, chosen)
        if isinstance(classifier, PictureClassifier):
            return classify_by_picture(classifier, subject, name, overlays, working)
        if isinstance(subject, Scan):
            return by_cell.classify_scan(classifier, subject, name, overlays, chosen, working)
        by_cell.require_ct(subject.modality, name)
        return by_cell.classify_picture(classifier, subject, name, overlays, chosen, working)

    warnings: list[Notice] = []
    result = run_on(device, work, warnings)
    if isinstance(subject, Picture):
        result = replace(result, attention=_like(image, result.attention), opacities=_like(image, result.opacities))
    return replace(result, warnings=warnings + result.warnings)


def slice_model(path: str | Path | None) -> ModelFile:
    return read_model(SHIPPED_SLICES if path is None else path, "slices")


def _read(
    image: str | Path | sitk.Image, modality: Modality | None, series: str | None, progress: Progress
) -> Scan | Picture:
    if not isinstance(image, sitk.Image):
        path = Path(image)
        is_volume = path.is_dir() or image_format(path) or path.name.upper() == "DICOMDIR" or frames_in(path) > 1
        return read_scan(path, series, progress) if is_volume else read_picture(path, modality)
    if image.GetDepth() > 1 or image.GetDimension() > 3:
        return read_scan(image, series, progress)
    pixels = sitk.GetArrayFromImage(image).reshape(image.GetHeight(), image.GetWidth(), -1)
    grey = pixels[..., :3] @ LUMA if pixels.shape[2] >= 3 else pixels[..., 0]
    if modality is not Modality.XRAY and grey.min() < BODY_HU < grey.max():
        return ct_picture(np.nan_to_num(grey, nan=grey.min()), image.GetSpacing()[1::-1])
    return plain_picture(grey, "The image", modality)


def _like(source: object, overlay: sitk.Image | None) -> sitk.Image | None:
    """A picture's overlay, placed as its source is."""
    if overlay is None:
        return None
    plane = sitk.GetArrayFromImage(overlay).reshape(overlay.GetHeight(), overlay.GetWidth())
    if not isinstance(source, sitk.Image):
        return sitk.GetImageFromArray(plane)
    image = sitk.GetImageFromArray(plane.reshape(source.GetSize()[::-1]))
    image.CopyInformation(source)
    return image

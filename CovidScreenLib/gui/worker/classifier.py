"""The job that runs an image classifier."""

from pathlib import Path
from typing import Any

import SimpleITK as sitk

from CovidScreenLib import extras
from CovidScreenLib.classification.pictures import CODES_THAT_SAY_NOTHING, MODALITY_OF_CODE, read_picture
from CovidScreenLib.errors import Refusal
from CovidScreenLib.gui.worker.volumes import Message, grid_of, image_of
from CovidScreenLib.progress import Progress
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.scans.scan import Grid, regrid


def classify(
    volume: Message, origin: dict[str, Any] | None, model: str, options: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    extras.require("learned", "The image classifier")
    from CovidScreenLib.classification import classify as classifying

    if origin and (modality := _modality(**origin)):
        options = options | {"modality": modality}
    result = classifying.classify(image_of(volume), model, overlays=True, progress=progress, **options)
    assert result.attention is not None
    reading = volume["reading"] or {"warnings": [], "defects": []}
    return {
        "heat": regrid(sitk.GetArrayFromImage(result.attention), Grid.of(result.attention), grid_of(volume)),
        "probabilities": result.probabilities,
        "provenance": result.provenance,
        "warnings": list(dict.fromkeys([*reading["warnings"], *reading["defects"], *result.warnings])),
        "most_suspicious_lps_mm": result.most_suspicious and result.most_suspicious.position_lps_mm,
    }


def _modality(files: list[str], modality: str) -> str | None:
    """A volume node does not say whether it is an X-ray, but the DICOM that it came from does."""
    if files and is_dicom_file(Path(files[0])):
        return read_picture(Path(files[0])).modality
    if modality not in (*MODALITY_OF_CODE, *CODES_THAT_SAY_NOTHING):
        raise Refusal(f"The image has the modality {modality}: it is neither a CT nor an X-ray.")
    return MODALITY_OF_CODE.get(modality)

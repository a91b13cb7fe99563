"""The job that runs an image classifier."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

import CovidScreenLib
from CovidScreenLib.classification.pictures import CODES_THAT_SAY_NOTHING, MODALITY_OF_CODE, read_picture
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs.scans import grid_of, image_of
from CovidScreenLib.gui.protocol.contents import Classified, Origin
from CovidScreenLib.gui.protocol.requests import Classify
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.scans.scan import Grid, regrid


def classify(request: Classify, progress: Progress) -> Classified:
    volume, options = request.volume, request.options
    if request.origin and (modality := _modality(request.origin)):
        options = options | {"modality": modality}
    result = CovidScreenLib.classify(image_of(volume), request.model, overlays=True, progress=progress, **options)
    if result.attention is None:  # The scene keeps the classification on its heat map, so it needs a blank one.
        heat = np.zeros(grid_of(volume).size[::-1], np.float32)
    else:
        heat = regrid(sitk.GetArrayFromImage(result.attention), Grid.of(result.attention), grid_of(volume))
    of_the_files = [*volume.reading["warnings"], *volume.reading["defects"]] if volume.reading else []
    return Classified(
        heat=heat,
        probabilities=result.probabilities,
        provenance=result.provenance,
        warnings=list(dict.fromkeys([*map(Notice.from_json, of_the_files), *result.warnings])),
        most_suspicious_lps_mm=result.most_suspicious.position_lps_mm if result.most_suspicious else None,
        curve=[score.suspicion for score in result.curve],
        curve_lps_mm=[score.position_lps_mm for score in result.curve],
    )


def _modality(origin: Origin) -> str | None:
    """A volume node does not say whether it is an X-ray, but the DICOM that it came from does."""
    files, modality = origin.files, origin.modality
    if files and is_dicom_file(Path(files[0])):
        return read_picture(Path(files[0])).modality
    if modality not in (*MODALITY_OF_CODE, *CODES_THAT_SAY_NOTHING):
        raise Refusal(
            "not_ct", "The image has the modality {modality}: it is neither a CT nor an X-ray.", modality=modality
        )
    return MODALITY_OF_CODE.get(modality)

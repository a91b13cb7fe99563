"""The one analysis behind the panel, the command line and Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.export.folder import write_result_folder
from CovidScreenLib.inputs import read_inputs
from CovidScreenLib.progress import Progress, portion, silent

READING_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Result(Analysis):
    def save(self, folder: str | Path, *, report: bool = True, dicom: bool = False, identify: bool = False) -> None:
        """Write the result folder. An earlier result there is replaced only once the new one is whole."""
        write_result_folder(self, Path(folder), report=report, dicom=dicom, identify=identify)


def analyze(scan: str | Path | sitk.Image, *, progress: Progress = silent, **options: Any) -> Result:
    """Analyse a chest CT: a DICOM folder or file, an image file or an image. `options` are the fields of `Options`.

    Raises `Refusal` for what cannot be analysed.
    """
    inputs = read_inputs(scan, Options(**options), portion(progress, 0, READING_SHARE))
    return Result(**vars(analyze_scan(inputs, portion(progress, READING_SHARE, 1))))

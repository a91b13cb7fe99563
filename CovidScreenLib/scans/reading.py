"""Any supported input to a `Scan`."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.errors import Refusal
from CovidScreenLib.progress import Progress, silent
from CovidScreenLib.scans.scan import Grid, Scan, Source
from CovidScreenLib.vocabulary import AIR_HU


def read_scan(scan: str | Path | sitk.Image, series: str | None = None, progress: Progress = silent) -> Scan:
    progress(0, "Reading the scan")
    source = Source()
    try:
        if isinstance(scan, sitk.Image):
            image = scan
        elif Path(scan).is_dir():
            files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(scan), series or "")
            image = sitk.ReadImage(files)
            source = Source("DICOM series", series, tuple(map(Path, files)))
        else:
            image = sitk.ReadImage(str(scan))
            source = Source("image file")
    except RuntimeError as error:
        raise Refusal(f"{scan} cannot be read as a CT.") from error
    oriented = sitk.DICOMOrient(image, "LPS")
    hu = np.maximum(sitk.GetArrayViewFromImage(oriented), AIR_HU).astype(np.int16)
    return Scan(hu, Grid.of(oriented), Grid.of(image), source)

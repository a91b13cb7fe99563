"""The one analysis behind the panel, the command line and Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.core.files import paths_among
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.dicom import require_dicom_source
from CovidScreenLib.inputs import read_inputs
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.provenance import Provenance
from CovidScreenLib.storage.results import Outputs, ResultFolder, open_analysis
from CovidScreenLib.storage.saving import Saved, save_result
from CovidScreenLib.storage.trails import trail_to

READING_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Result(Analysis):
    input_files: tuple[Path, ...] = ()
    """The scan, masks and models that were read, which `save` never replaces."""

    def save(
        self,
        folder: str | Path,
        *,
        report: bool = True,
        dicom: bool = False,
        identify: bool = False,
        overwrite: bool = False,
    ) -> str | None:
        """Write the result folder. An earlier result there is replaced only once the new one is whole.

        Without `overwrite`, raises `Refusal` rather than replace a file that is the user's, or that someone has changed
        or corrected. With it, such a file is moved aside, and a reader's correction of this scan still stands.
        Where the headers allow no DICOM objects, the rest is written and the reason is returned.
        """
        if dicom:
            require_dicom_source(self.scan.source)
        return save(self, Path(folder), Outputs(report, dicom, identify), overwrite).omission


def save(result: Result, folder: Path, outputs: Outputs, overwrite: bool) -> Saved:
    """As `Result.save`, for callers that tell the user when a reader's result stands in this one's place."""
    trails = {path: trail_to(path, folder) for path in result.input_files}
    models = [trail for path, trail in trails.items() if path.suffix == ".safetensors"]
    inputs = (*result.input_files, *result.scan.source.dicom_files)
    provenance = Provenance(outputs, scan=next(iter(trails.values()), None), models=models)
    return save_result(result, ResultFolder(folder, overwrite=overwrite, inputs=inputs), provenance)


def analyze(scan: str | Path | sitk.Image, *, progress: Progress = silent, **options: Any) -> Result:
    """Analyse a chest CT: a DICOM folder or file, an image file or an image. `options` are the fields of `Options`.

    Raises `Refusal` for what cannot be analysed.
    """
    inputs = read(scan, Options(**options), progress)
    return analyze_inputs(inputs, input_files(scan, inputs.options), progress)


def open_result(folder: str | Path, scan: Scan) -> Result:
    """A saved result with its masks, and no new analysis."""
    return Result(**vars(open_analysis(Path(folder), scan)))


def read(
    scan: str | Path | sitk.Image, options: Options, progress: Progress, earlier: Findings | None = None
) -> Inputs:
    """The first half of `analyze`, for callers that have checks of their own to make before the second.

    `earlier` is the result whose masks `options` holds with corrections.
    """
    return read_inputs(scan, options, portion(progress, 0, READING_SHARE), earlier)


def analyze_inputs(inputs: Inputs, files: tuple[Path, ...], progress: Progress) -> Result:
    return Result(**vars(analyze_scan(inputs, portion(progress, READING_SHARE, 1))), input_files=files)


def input_files(scan: str | Path | sitk.Image, options: Options) -> tuple[Path, ...]:
    models = options.model if isinstance(options.model, tuple | list) else [options.model]
    return paths_among([scan, options.lungs, options.opacities, options.lobes, *models])

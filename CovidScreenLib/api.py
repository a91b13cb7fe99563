"""The one analysis behind the panel, the command line and Python."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.corrections import Correction, apply_correction, relabelling
from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import MaskSource, Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.analysis.relabelling import Relabel
from CovidScreenLib.core.files import paths_among
from CovidScreenLib.core.notices import Refusal, choice_among
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.dicom import require_dicom_source
from CovidScreenLib.inputs import read_correction, read_inputs, require_device
from CovidScreenLib.networks.models import ModelPaths, Models, model_paths
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.batch_index import BatchIndex
from CovidScreenLib.storage.results import Outputs, Provenance, ResultFolder, findings_as_json, open_analysis, series_of
from CovidScreenLib.storage.saving import SaveOutcome, save_result
from CovidScreenLib.storage.stored import StoredResult, models_of
from CovidScreenLib.storage.trails import follow, trail_to

READING_SHARE = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Result(Analysis):
    input_files: tuple[Path, ...] = ()
    """The scan, masks and models that were read, which `save` never replaces."""
    model_files: tuple[Path, ...] | None = ()
    """The user's own, with which a correction is measured. None if one of them was not found."""

    def _repr_html_(self) -> str:
        """What Jupyter shows."""
        from CovidScreenLib.export.notebook import as_html

        return as_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`, in JSON's own types."""
        return json.loads(json.dumps(findings_as_json(self)))

    def correct(
        self,
        *,
        missing_lobes: Iterable[str] | None = None,
        model: ModelPaths = None,
        device: str = "auto",
        progress: Progress = silent,
        **masks: MaskSource | NDArray | None,
    ) -> "Result":
        """A new result, measured and graded with any of `lungs`, `opacities`, `lobes` and `other_findings` replaced.

        Each is an array on this result's own grid, an image or a file. `missing_lobes` declares those that the patient
        lacks, such as "right upper". `model` is needed only where an opened result was made with a model of one's own.
        """
        correction = read_correction(masks, missing_lobes, self.scan)
        return self.apply(correction, model=model, device=device, progress=progress)

    def relabel(self, position_lps_mm: Sequence[float], to: str, **options: Any) -> "Result":
        """A new result, in which the marked region at a point is one of `Relabel`, such as "not lung".

        `options` are the `model`, `device` and `progress` of `correct`.
        """
        return self.apply(relabelling(self, position_lps_mm, choice_among(Relabel, to, "label")), **options)

    def apply(
        self, correction: Correction, *, model: ModelPaths = None, device: str = "auto", progress: Progress = silent
    ) -> "Result":
        require_device(device)
        if self.model_files is None and not model:
            sentence = "A model that made this result is no longer where it was."
            raise Refusal("model_not_found", sentence, shell="Give its new place as model=.")
        models = Models.read(model or self.model_files)
        corrected = replace(self, **vars(apply_correction(self, correction, models, device, progress)))
        return replace(corrected, model_files=tuple(own.path for own in models.own))

    def assess(self, reader: str, **words: Any) -> "Result":
        """A new result with a reader's `grade` and `reason`, `comment`, `co_rads` or `rsna`, in place of any before."""
        return assessed(self, Assessment(reader, **words))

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


def save(result: Result, folder: Path, outputs: Outputs, overwrite: bool) -> SaveOutcome:
    """As `Result.save`, for callers that tell the user when a reader's result stands in this one's place."""
    scan = next((trail_to(path, folder) for path in result.input_files), None)
    models = [trail_to(path, folder) for path in result.model_files or ()]
    inputs = (*result.input_files, *result.scan.source.dicom_files)
    provenance = Provenance(outputs, scan, models)
    return save_result(result, ResultFolder(folder, overwrite=overwrite, inputs=inputs), provenance)


def analyze(scan: str | Path | sitk.Image, *, progress: Progress = silent, **options: Any) -> Result:
    """Analyse a chest CT: a DICOM folder or file, an image file or an image. `options` are the fields of `Options`.

    Raises `Refusal` for what cannot be analysed.
    """
    inputs = read(scan, Options(**options), progress)
    return analyze_inputs(inputs, input_files(scan, inputs.options), progress)


def open_result(folder: str | Path, scan: str | Path | sitk.Image | Scan | None = None) -> Result:
    """A saved result with its masks and any reader's work, and no new analysis.

    `scan` is needed only if it no longer lies where it did, seen from the folder, or was never a file.
    """
    stored = StoredResult(Path(folder))
    stored.require_unchanged_masks()
    trail = stored.provenance.scan
    files = paths_among(follow(trail, stored.folder) if scan is None and trail else [scan])
    if scan is None and not files:
        sentence = "The scan of {folder} was not found."
        raise Refusal("scan_not_found", sentence, folder=stored.folder, shell="Give it as the second argument.")
    if not isinstance(scan, Scan):
        scan = stored.scan_among(files) if scan is None else read_scan(scan, series_of(stored.findings))
    models = None
    with suppress(Refusal):  # Looking needs no model.
        models = models_of(stored, BatchIndex([]), ())
    return Result(**vars(open_analysis(stored.source, scan)), input_files=(*files, *(models or ())), model_files=models)


def read(scan: str | Path | sitk.Image, options: Options, progress: Progress) -> Inputs:
    """The first half of `analyze`, for callers that have checks of their own to make before the second."""
    return read_inputs(scan, options, portion(progress, 0, READING_SHARE))


def analyze_inputs(inputs: Inputs, files: tuple[Path, ...], progress: Progress) -> Result:
    analysis = analyze_scan(inputs, portion(progress, READING_SHARE, 1))
    return Result(**vars(analysis), input_files=files, model_files=model_paths(inputs.options.model))


def input_files(scan: str | Path | sitk.Image, options: Options) -> tuple[Path, ...]:
    return paths_among([scan, options.lungs, options.opacities, options.lobes, *model_paths(options.model)])

"""What a worker is asked to do for a case, and whether an earlier run has done it."""

import re
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.options import LUNG_METHODS, OPACITY_METHODS, Options
from CovidScreenLib.cohort.discovery.case import FoundCase, sampled_stamp, with_voxel_files
from CovidScreenLib.cohort.discovery.masks import MASK_OPTIONS, MaskFolder
from CovidScreenLib.core.fingerprints import digest, file_digest
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.notices import Audience, Notice, Private, Refusal
from CovidScreenLib.core.vocabulary import DEVICES
from CovidScreenLib.networks.models import SHIPPED, model_paths
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.file_kinds import is_image_file
from CovidScreenLib.storage.records import Record
from CovidScreenLib.storage.results import Outputs, promised_files
from CovidScreenLib.storage.stored import StoredResult
from CovidScreenLib.storage.trails import as_trail, trail_to

_METHODS = {"lungs": LUNG_METHODS, "opacities": OPACITY_METHODS, "lobes": ()}
_CHOICES = (*MASK_OPTIONS, "series", "ground_glass_hu", "consolidation_hu")
"""An accepted result stands until one of these changes. A new version, model or device is no reason to look again."""
_SERIES_NUMBER = re.compile(r"\d+(:\d+)?")
"""As 4, or 4:2 for its second phase."""


@dataclass(frozen=True)
class Job:
    """Plain values and absolute paths, as it travels to other processes and machines."""

    name: str
    input: str
    """The trail to the case from the cohort's folder."""
    scan: str
    out: str
    options: dict[str, Any]
    """For `analyze`."""
    outputs: Outputs
    digest: str
    """Of everything that the result depends on."""
    choices: str
    refusal: Notice | None = None
    """Known before any analysis."""
    study: str | None = None
    overwrite: bool = False

    @property
    def folder(self) -> Path:
        return Path(self.out) / self.name

    @property
    def trail(self) -> str:
        """From the result folder to the scan."""
        return trail_to(Path(self.scan), self.folder)

    def record(self) -> Record:
        return Record(self.input, self.study and digest(self.study), self.digest)


@dataclass(frozen=True)
class Outcome:
    """How a job ended."""

    refusal: str | None = None
    """As a table may show it. None once the result is saved."""
    in_full: str | None = None
    """With the names of files and the advice, for the terminal."""
    is_the_scans: bool = False
    """Only such a refusal is remembered. For any other, the next run tries the case again."""

    @classmethod
    def of(cls, notice: Notice, is_the_scans: bool = False) -> "Outcome":
        return cls(str(notice), notice.worded(Audience.SHELL), is_the_scans)


Outcomes = Generator[tuple[Job, Outcome]]
"""Each job as it ends. Closing it ends the workers."""


def mask_paths(options: Options) -> dict[str, Path]:
    """The options that name the user's masks and not a method."""
    paths = {}
    for option in MASK_OPTIONS:
        value = getattr(options, option)
        if value is None or (isinstance(value, str) and value in _METHODS[option]):
            continue
        if not isinstance(value, str | Path) or not Path(value).exists():
            raise Refusal(
                "no_such_masks",
                "In a batch, {option} takes {methods}a folder of masks or a file, but not {value}.",
                option=option,
                methods="".join(f"{method}, " for method in _METHODS[option]),
                value=Private(value) if isinstance(value, str | Path) else "an image in memory",
            )
        paths[option] = Path(value).resolve()
    return paths


def plan_jobs(
    cases: Mapping[str, FoundCase], out: Path, options: Options, outputs: Outputs, overwrite: bool
) -> list[Job]:
    """Refuses options that can fit no cohort, before any case is touched."""
    masks, models = mask_paths(options), [path.resolve() for path in model_paths(options.model)]
    _check(options, masks, len(cases))
    folders = {option: MaskFolder(option, path, cases) for option, path in masks.items() if path.is_dir()}
    software = _software(models)
    jobs = []
    for name, case in cases.items():
        try:
            files, refusal = masks | {option: folder.mask_of(name) for option, folder in folders.items()}, case.refusal
        except Refusal as error:
            files, refusal = {}, case.refusal or error.notice
        is_dicom = not is_image_file(case.scan)
        own = vars(options) | {"series": (case.series or options.series) if is_dicom else None, "model": None}
        own_outputs = replace(outputs, dicom=outputs.dicom and is_dicom)
        stamped = own | {option: sampled_stamp(with_voxel_files(file)) for option, file in files.items()}
        paths = {option: str(file) for option, file in files.items()}
        jobs.append(
            Job(
                name=name,
                input=as_trail(case.input, name),
                scan=str(case.scan),
                out=str(out),
                options=own | paths | {"model": list(map(str, models))},
                outputs=own_outputs,
                digest=digest([case.stamp, stamped, own_outputs, software, refusal]),
                choices=digest([stamped[option] for option in _CHOICES]),
                refusal=refusal,
                study=case.study,
                overwrite=overwrite,
            )
        )
    return jobs


def settled_outcome(job: Job, record: Record | None) -> Outcome | None:
    """How the case ended, if an earlier run has done this very job and its outcome is whole."""
    if record is None:
        return None
    stored = None
    with suppress(Refusal):
        stored = StoredResult(job.folder)
    if stored and _holds_result(stored, job, record):
        if stored.provenance.job and stored.provenance.scan != job.trail:
            stored.note_scans_place(job.trail)
        return Outcome()
    if record.job == job.digest and record.refusal:
        stale = " Its folder still holds the result of an earlier run." if stored else ""
        return Outcome(record.refusal + stale, is_the_scans=True)
    return None


def has_correction(job: Job) -> bool:
    with suppress(Refusal):
        return StoredResult(job.folder).history.standing(None, None) is not None
    return False


def _holds_result(stored: StoredResult, job: Job, record: Record) -> bool:
    if stored.provenance.job is None:  # The user has put it there since, as with `analyze --series`.
        return record.job == job.digest and stored.revision != record.outdated_result
    is_whole = all((job.folder / name).is_file() for name in promised_files(stored.findings, job.outputs))
    return stored.provenance.job == job.digest and stored.source == job.folder and is_whole


def _check(options: Options, masks: dict[str, Path], count: int) -> None:
    for option, path in masks.items():
        if count > 1 and not path.is_dir():
            sentence = "One {option} mask cannot fit {count} cases. Give a folder with a mask named after each case."
            raise Refusal("one_mask_for_many", sentence, option=option, count=count)
    if count > 1 and options.series and not _SERIES_NUMBER.fullmatch(options.series):
        sentence = "One series UID cannot be in all {count} cases. Give a series number, or leave it out."
        raise Refusal("one_series_for_many", sentence, count=count)
    if options.device not in DEVICES:
        sentence = "The device must be one of {devices}, not {device}."
        raise Refusal("no_such_device", sentence, devices=DEVICES, device=options.device)


def _software(models: list[Path]) -> list[object]:
    given = sorted(read_model(model, *SHIPPED).sha256 for model in models)
    return [__version__, given, list(map(file_digest, SHIPPED.values()))]

"""What a worker is asked to do for a case, and the fingerprint of all that its result depends on."""

import hashlib
import json
import re
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.options import LUNG_METHODS, OPACITY_METHODS, Options
from CovidScreenLib.cohort.discovery.case import Case, sampled_stamp, with_voxel_files
from CovidScreenLib.cohort.discovery.masks import MASK_OPTIONS, MaskFolder
from CovidScreenLib.core.installation import SHIPPED_GRADER, SHIPPED_LOBES, SHIPPED_SEGMENTER, __version__
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import DEVICES
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.file_kinds import is_image_file
from CovidScreenLib.storage.history import result_digest
from CovidScreenLib.storage.records import Record
from CovidScreenLib.storage.results import promised_files, read_findings

_METHODS = {"lungs": LUNG_METHODS, "opacities": OPACITY_METHODS, "lobes": ()}
_SERIES_NUMBER = re.compile(r"\d+(:\d+)?")
"""As 4, or 4:2 for its second phase."""


@dataclass(frozen=True)
class Job:
    """Plain values and absolute paths, as it travels to other processes and machines."""

    name: str
    input: str
    scan: str
    out: str
    options: dict[str, Any]
    """For `analyze`."""
    outputs: dict[str, bool]
    """For `Result.save`."""
    fingerprint: str
    choices: str
    """A digest of the options and masks alone."""
    refusal: str | None = None
    """Known before any analysis."""
    study: str | None = None
    overwrite: bool = False
    earlier_origin: str | None = None
    """The `origin` that the case's record has."""
    keeps_approved: bool = False
    """Whether an accepted or corrected result of this scan stands: an upgrade must not undo a reader's work."""

    @property
    def folder(self) -> Path:
        return Path(self.out) / self.name

    @property
    def origin(self) -> str:
        """Tells the case from another cohort's of the same name, without recording a path."""
        return digest(self.scan)

    def record(self) -> Record:
        return Record(self.input, self.fingerprint, choices=self.choices, outputs=self.outputs, study=self.study)


@dataclass(frozen=True)
class Outcome:
    """How a job ended."""

    refusal: str | None = None
    """None once the result is saved."""
    is_the_scans: bool = False
    """Only such a refusal is remembered. For any other, the next run tries the case again."""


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
            choices = "".join(f"{method}, " for method in _METHODS[option])
            given = value if isinstance(value, str | Path) else "an image in memory"
            raise Refusal(f"In a batch, {option} takes {choices}a folder of masks or a file, but not {given}.")
        paths[option] = Path(value).resolve()
    return paths


def plan_jobs(cases: Mapping[str, Case], out: Path, options: Options, outputs: dict[str, bool]) -> list[Job]:
    """Refuses options that can fit no cohort, before any case is touched."""
    masks = mask_paths(options)
    _check(options, masks, len(cases))
    folders = {option: MaskFolder(option, path, cases) for option, path in masks.items() if path.is_dir()}
    models = [options.model] if isinstance(options.model, str | Path) else list(options.model or ())
    software = _software(models)
    jobs = []
    for name, case in cases.items():
        try:
            files, refusal = masks | {option: folder.mask_of(name) for option, folder in folders.items()}, case.refusal
        except Refusal as error:
            files, refusal = {}, case.refusal or str(error)
        is_dicom = not is_image_file(case.scan)
        own = vars(options) | {"series": (case.series or options.series) if is_dicom else None, "model": None}
        own_outputs = outputs | {"dicom": outputs["dicom"] and is_dicom}
        stamps = {option: sampled_stamp(with_voxel_files(file)) for option, file in files.items()}
        paths = {option: str(file) for option, file in files.items()}
        jobs.append(
            Job(
                name=name,
                input=str(case.input),
                scan=str(case.scan),
                out=str(out),
                options=own | paths | {"model": [str(Path(model).resolve()) for model in models]},
                outputs=own_outputs,
                fingerprint=digest([str(case.input), case.stamp, own | stamps, own_outputs, software, refusal]),
                choices=digest(own | stamps | {"device": None}),
                refusal=refusal,
                study=case.study,
            )
        )
    return jobs


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def _check(options: Options, masks: dict[str, Path], count: int) -> None:
    for option, path in masks.items():
        if count > 1 and not path.is_dir():
            raise Refusal(
                f"One {option} mask cannot fit {count} cases. Give a folder that has a mask named after each case."
            )
    if count > 1 and options.series and not _SERIES_NUMBER.fullmatch(options.series):
        raise Refusal(f"One series UID cannot be in all {count} cases. Give a series number, or leave it out.")
    if options.device not in DEVICES:
        raise Refusal(f"The device must be one of {', '.join(DEVICES)}, not {options.device}.")


def _software(models: list[str | Path]) -> list[object]:
    given = sorted(read_model(model, "segmenter", "grader").sha256 for model in models)
    shipped = [path for path in (SHIPPED_SEGMENTER, SHIPPED_GRADER, SHIPPED_LOBES) if path.is_file()]
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in shipped]
    return [__version__, given, hashes]


def settled_outcome(job: Job, record: Record | None) -> Outcome | None:
    """How the case ended, if `record` is of this very job and its outcome is whole."""
    if record is None or record.fingerprint != job.fingerprint:
        return None
    result = result_digest(job.folder)
    if result and result != record.outdated_result:
        with suppress(Refusal):
            findings = read_findings(job.folder)
            if findings.edited or record.refusal or is_whole(job, findings):
                return Outcome()
    if record.refusal:
        stale = " Its folder still holds the result of an earlier run." if result else ""
        return Outcome(record.refusal + stale, is_the_scans=True)
    return None


def is_whole(job: Job, findings: Findings) -> bool:
    promised = promised_files(findings, job.outputs["report"], job.outputs["dicom"])
    return all((job.folder / name).is_file() for name in promised)

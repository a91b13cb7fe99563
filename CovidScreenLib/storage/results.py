"""The result folder. `result.json` comes last, so its presence means that the rest is whole and belongs to it."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import Damaged, read_json, require_known_format
from CovidScreenLib.core.masks import MASK_NAMED, Masks
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.threads import threads
from CovidScreenLib.core.vocabulary import Grade, Side
from CovidScreenLib.export.dicom import ALWAYS_WRITTEN, DICOM_FILES, NO_DICOM
from CovidScreenLib.export.histogram_file import HISTOGRAM, write_histogram
from CovidScreenLib.export.mask_files import LUNGS, OPACITIES, SEGMENTATION, write_masks
from CovidScreenLib.scans.masks import read_mask
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.volume import read_volume
from CovidScreenLib.storage.folder import Claim, Ledger, OutputFolder, recover
from CovidScreenLib.storage.migration import from_format_1, from_format_2
from CovidScreenLib.storage.records import read_record

FORMAT = 3
RESULT = "result.json"
REPORT = "report.pdf"
PREVIEW = ".preview.jpg"
"""A batch's picture of the case, for its contact sheet."""
MASK_FILES = tuple(kind.file for kind in MASK_NAMED.values())
"""With `result.json` they are the result. Its other files can be made again from them and the scan."""
MASKS = (LUNGS, OPACITIES, SEGMENTATION)
RESULT_FILES = (*MASK_FILES, SEGMENTATION, HISTOGRAM, REPORT, *DICOM_FILES, PREVIEW, RESULT)
SAME_DENSITY_WITHIN_HU = 0.5
"""Mean densities are stored to 0.1 HU. Those of two scans under one mask differ by tens."""


@dataclass(frozen=True)
class Outputs:
    """Which of a result's optional files are wanted."""

    report: bool = True
    dicom: bool = False
    identify: bool = False


def findings_as_json(findings: Findings) -> dict[str, Any]:
    reason = findings.not_graded_because
    notices = {"notices": findings.notices, "not_graded_notice": reason and Notice.from_json(reason).as_json()}
    values = {field.name: getattr(findings, field.name) for field in fields(Findings)}
    return {"format": FORMAT, "impression": findings.impression} | values | notices


def findings_from_json(content: dict[str, Any]) -> Findings:
    require_known_format(content, FORMAT, "This result")
    if content["format"] == 1:
        content = from_format_1(content)
    if content["format"] == 2:
        content = from_format_2(content)
    values = {field.name: content[field.name] for field in fields(Findings)}
    values["grade"] = values["grade"] and Grade(values["grade"])
    values["possible_grades"] = [Grade(name) for name in values["possible_grades"]]
    notices = {notice["text"]: notice for notice in content["notices"]}
    values["warnings"] = [Notice.from_json(notices.get(sentence, sentence)) for sentence in values["warnings"]]
    if content["not_graded_notice"]:
        values["not_graded_because"] = Notice.from_json(content["not_graded_notice"])
    return Findings(**values)


def read_findings(folder: Path) -> Findings:
    if not (folder / RESULT).exists():
        recover(folder)
    if (findings := read_json(folder / RESULT, FORMAT, findings_from_json)) is None:
        raise Refusal("no_result", "{folder} is not a complete result folder: it has no result.json.", folder=folder)
    return findings


def result_digest(folder: Path) -> str | None:
    try:
        return file_digest(folder / RESULT)
    except OSError:
        return None


def open_analysis(folder: Path, scan: Scan) -> Analysis:
    """A saved result with its masks, and no new analysis."""
    findings = read_findings(folder)
    if not is_result_of(scan, folder, findings):
        raise Refusal("another_scan", "{folder} is the result of another scan.", folder=folder)
    return Analysis(**vars(findings), scan=scan, masks=read_masks(folder, scan))


def is_result_of(scan: Scan, folder: Path, findings: Findings) -> bool:
    """Earlier releases took no fingerprint. Their scan has the lung mask's size, and the stated densities under it."""
    if fingerprint := findings.source["fingerprint"]:
        return fingerprint == scan.fingerprint
    try:
        is_same_size = read_volume(folder / LUNGS).voxels.size == scan.hu.size
        lungs = read_mask(folder / LUNGS, scan)
    except (Refusal, RuntimeError, OSError):
        return False
    stated = {region["lung"]: region["mean_hu"] for region in findings.regions if region["region"] == "whole"}
    for side in Side:
        inside, mean_hu = scan.hu[lungs == side], stated[side.name.lower()]
        if mean_hu is not None and not (inside.size and abs(inside.mean() - mean_hu) <= SAME_DENSITY_WITHIN_HU):
            return False
    return is_same_size and findings.source["series_uid"] == scan.source.series_uid


def series_of(findings: Findings) -> str | None:
    """What reads the same series again."""
    return findings.source["series_option"] or findings.source["series_uid"]


def has_dicom_objects(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ALWAYS_WRITTEN)


def read_masks(folder: Path, scan: Scan) -> Masks:
    """Beside a result that has no such mask, a file of its name is the user's. Only lungs and opacities are needed."""
    files = {name: folder / MASK_NAMED[name].file for name in read_findings(folder).mask_names}
    return Masks(**{name: read_mask(path, scan) for name, path in files.items() if path.name in MASKS or path.exists()})


def promised_files(findings: Findings, outputs: Outputs) -> list[str]:
    """Those that a whole result folder holds beside `result.json`."""
    wanted = {
        (*(MASK_NAMED[name].file for name in findings.mask_names), SEGMENTATION): True,
        (HISTOGRAM,): findings.density is not None,
        (REPORT,): outputs.report,
        ALWAYS_WRITTEN: outputs.dicom and not any(notice["code"] == NO_DICOM for notice in findings.notices),
    }
    return [name for names, is_wanted in wanted.items() if is_wanted for name in names]


def _findings_in(folder: Path) -> Findings | None:
    with suppress(Damaged):
        return read_json(folder / RESULT, FORMAT, findings_from_json)
    return None


@dataclass
class ResultFolder(OutputFolder):
    names: Sequence[str] = RESULT_FILES
    is_ours: Callable[[Path], bool] = lambda folder: _findings_in(folder) is not None
    asks_about_corrections: bool = True
    """A correction stands in any case, but whoever analyses one scan would not expect that in place of their result."""

    def claims(self) -> dict[str, Claim]:
        claims, findings = super().claims(), _findings_in(self.path)
        if findings is None and claims.get(RESULT) is Claim.CHANGED:  # As by a failed copy.
            claims[RESULT] = Claim.UNVERIFIED
        if (
            findings
            and findings.has_readers_work
            and self.asks_about_corrections
            and claims.get(RESULT) is not Claim.CHANGED
        ):
            claims[RESULT] = Claim.CORRECTED
        return claims


def write_result(analysis: Analysis, staging: Path, outputs: Outputs) -> Notice | None:
    """Returns why the DICOM objects were left out, if they were. `result.json` has that among its warnings."""
    with threads() as pool:
        jobs = [
            pool.submit(write_masks, analysis, staging),
            pool.submit(write_histogram, analysis, staging / HISTOGRAM),
        ]
    for job in jobs:
        job.result()
    if outputs.report:
        from CovidScreenLib.export.pdf.report import write_report

        write_report(analysis, staging / REPORT, identify=outputs.identify)
    omission = _write_dicom_if_possible(analysis, staging, outputs) if outputs.dicom else None
    warnings = [warning for warning in analysis.warnings if Notice.from_json(warning).code != NO_DICOM]
    content = findings_as_json(replace(analysis, warnings=[*warnings, omission] if omission else warnings))
    content["source"] = analysis.source | {"fingerprint": analysis.source["fingerprint"] or analysis.scan.fingerprint}
    (staging / RESULT).write_text(json.dumps(content, indent=1), encoding="utf-8")
    return omission


def _write_dicom_if_possible(analysis: Analysis, staging: Path, outputs: Outputs) -> Notice | None:
    from CovidScreenLib.export.dicom import omission_of, write_dicom

    report = staging / REPORT if outputs.report else None
    files = [staging / name for name in DICOM_FILES]
    return omission_of(lambda: write_dicom(analysis, staging, report, outputs.identify), files)


@dataclass(frozen=True)
class Provenance:
    """How a result folder's files were made. It is kept in the folder's ledger, and so changes together with them."""

    outputs: Outputs
    scan: str | None = None
    """The trail from the folder to the scan."""
    models: list[str] = field(default_factory=list)
    """The trails to the user's models."""
    job: str | None = None
    """A digest of all that a batch's result depends on. None for a result that no batch of this release wrote."""
    choices: str | None = None
    """A digest of the batch's options that chose the masks and the series."""
    identity: dict[str, str] | None = None
    """Only with `identify`: what the cohort's table says of the patient."""
    copy_of: str | None = None
    """The history's copy that the files were written from."""
    automatic: str | None = None
    """The history's copy of the latest automatic result."""
    earlier_scan: str | None = None
    """The fingerprint of a reviewed scan whose place this one has taken."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def read_provenance(folder: Path, ledger: Ledger, result_digest: str | None, findings: Findings) -> Provenance:
    """Without a record, the outputs are those that are there, and a new report does not name the patient."""
    if ledger.about and result_digest in ledger.files.get(RESULT, ()):
        values: dict[str, Any] = ledger.about | {"outputs": Outputs(**ledger.about["outputs"])}
        return Provenance(**values)
    record = None if findings.source["fingerprint"] else read_record(folder.parent, folder.name)
    if record and record.outputs:  # 712be70 kept these with the batch.
        return Provenance(Outputs(**record.outputs), identity=record.identity)
    return Provenance(Outputs(report=(folder / REPORT).is_file(), dicom=has_dicom_objects(folder)))

"""The result folder. `result.json` comes last, so its presence means that the rest is whole and belongs to it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Analysis, Findings
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.threads import threads
from CovidScreenLib.core.vocabulary import Grade, Labels
from CovidScreenLib.export.dicom import ALWAYS_WRITTEN, DICOM_FILES
from CovidScreenLib.export.histogram_file import HISTOGRAM, is_histogram_of, write_histogram
from CovidScreenLib.export.mask_files import LOBES, LUNGS, OPACITIES, SEGMENTATION, write_masks
from CovidScreenLib.scans.masks import read_mask
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage import recognition
from CovidScreenLib.storage.folder import Claim, OutputFolder
from CovidScreenLib.storage.migration import from_format_1

FORMAT = 2
RESULT = "result.json"
REPORT = "report.pdf"
MASKS = (LUNGS, OPACITIES, SEGMENTATION)
DICOM_OBJECTS = ALWAYS_WRITTEN
RESULT_FILES = (*MASKS, LOBES, HISTOGRAM, REPORT, *DICOM_FILES, RESULT)
NO_DICOM = "No DICOM objects were written."


def findings_as_json(findings: Findings) -> dict[str, Any]:
    return {"format": FORMAT} | {field.name: getattr(findings, field.name) for field in fields(Findings)}


def findings_from_json(content: dict[str, Any]) -> Findings:
    if content["format"] > FORMAT:
        raise Refusal(f"This result was written by a newer CovidScreen (result format {content['format']}).")
    if content["format"] == 1:
        content = from_format_1(content)
    values = {field.name: content[field.name] for field in fields(Findings)}
    values["grade"] = values["grade"] and Grade(values["grade"])
    values["possible_grades"] = [Grade(name) for name in values["possible_grades"]]
    return Findings(**values)


def read_findings(folder: Path) -> Findings:
    try:
        return findings_from_json(json.loads((folder / RESULT).read_bytes()))
    except OSError as error:
        raise Refusal(f"{folder} is not a complete result folder: its {RESULT} cannot be read.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{folder / RESULT} is damaged, or is not a CovidScreen result.") from error


def read_masks(folder: Path, scan: Scan) -> tuple[Labels, Labels, Labels | None]:
    """Lungs, opacities and lobes. Beside a result without lobes of its own, a file of that name is the user's."""
    has_lobes = _writes_lobes(read_findings(folder)) and (folder / LOBES).exists()
    lobes = read_mask(folder / LOBES, scan) if has_lobes else None
    return read_mask(folder / LUNGS, scan), read_mask(folder / OPACITIES, scan), lobes


def promised_files(findings: Findings, report: bool, dicom: bool) -> list[str]:
    """Those that a whole result folder holds beside `result.json`."""
    wanted = {
        MASKS: True,
        (LOBES,): _writes_lobes(findings),
        (HISTOGRAM,): findings.density is not None,
        (REPORT,): report,
        DICOM_OBJECTS: dicom and not any(warning.startswith(NO_DICOM) for warning in findings.warnings),
    }
    return [name for names, is_wanted in wanted.items() if is_wanted for name in names]


def _writes_lobes(findings: Findings) -> bool:
    """Release 0.1.0, which measured no density, measured a user's lobes and did not keep them."""
    return bool(findings.density and findings.lobes and findings.lobes["by_lobe"])


@dataclass
class ResultFolder(OutputFolder):
    names: Sequence[str] = RESULT_FILES

    def claims(self) -> dict[str, Claim]:
        claims = super().claims()
        if claims.get(RESULT) is Claim.CHANGED and _is_cut_off(self.path / RESULT):
            del claims[RESULT]
        with suppress(Refusal):
            if read_findings(self.path).edited:
                claims[RESULT] = Claim.CORRECTED
        return claims

    def recognised(self, names: list[str]) -> set[str]:
        try:
            findings = read_findings(self.path)
        except Refusal:
            return set()
        ours = recognition.intact_masks(self.path, findings) if set(names) & set(MASKS) else set()
        if RESULT in names and recognition.is_our_json(self.path / RESULT, [field.name for field in fields(Findings)]):
            ours.add(RESULT)
        if LOBES in names and recognition.are_intact_lobes(self.path / LOBES, findings) and _writes_lobes(findings):
            ours.add(LOBES)
        if HISTOGRAM in names and is_histogram_of(findings, self.path / HISTOGRAM):
            ours.add(HISTOGRAM)
        if REPORT in names and recognition.is_our_pdf(self.path / REPORT):
            ours.add(REPORT)
        return ours | {name for name in DICOM_FILES if name in names and recognition.is_our_dicom(self.path / name)}


def write_result(analysis: Analysis, staging: Path, *, report: bool, dicom: bool, identify: bool) -> str | None:
    """Returns why the DICOM objects were left out, if they were. `result.json` has that among its warnings."""
    with threads() as pool:
        jobs = [
            pool.submit(write_masks, analysis, staging),
            pool.submit(write_histogram, analysis, staging / HISTOGRAM),
        ]
    for job in jobs:
        job.result()
    if report:
        from CovidScreenLib.export.pdf.report import write_report

        write_report(analysis, staging / REPORT, identify=identify)
    omission = _write_dicom_if_possible(analysis, staging, report, identify) if dicom else None
    warnings = [warning for warning in analysis.warnings if not warning.startswith(NO_DICOM)]
    content = findings_as_json(analysis) | {"warnings": [*warnings, omission] if omission else warnings}
    (staging / RESULT).write_text(json.dumps(content, indent=1), encoding="utf-8")
    return omission


def _write_dicom_if_possible(analysis: Analysis, staging: Path, report: bool, identify: bool) -> str | None:
    from CovidScreenLib.export.dicom import write_dicom

    try:
        write_dicom(analysis, staging, staging / REPORT if report else None, identify)
    except OSError:
        raise
    except Exception as error:  # Archives hold headers that no library expects, and none may cost the analysis.
        for name in DICOM_FILES:
            (staging / name).unlink(missing_ok=True)
        return f"{NO_DICOM} {error}" if isinstance(error, Refusal) else f"{NO_DICOM} Making them failed: {error!r}."
    return None


def _is_cut_off(path: Path) -> bool:
    """As by a failed copy. Then it holds nobody's work."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else "}"
    begins_like_ours = '{\n "format"'.startswith(text[:11])
    return begins_like_ours and "\n}" not in text and not text.rstrip().endswith("}")

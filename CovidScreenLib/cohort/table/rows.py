"""The rows of cohort.csv."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase
from CovidScreenLib.cohort.table.columns import COLUMNS, IDENTITY, Column, Kind
from CovidScreenLib.scans.dicom.identity import age_in_years
from CovidScreenLib.storage.batch_index import BatchIndex
from CovidScreenLib.storage.stored import ReviewState

Row = dict[str, Any]


class Status(StrEnum):
    ANALYSED = "analysed"
    REFUSED = "refused"


def columns_of(rows: list[Row]) -> list[str]:
    """The same for every cohort, but for the patient's, and then any that only a user's 3D-CNN has."""
    present = dict.fromkeys(column for row in rows for column in row)
    ours = [name for name, column in COLUMNS.items() if name in present or column not in IDENTITY]
    return [*ours, *(name for name in present if name not in COLUMNS)]


def refused_row(name: str, source: str, reason: str) -> Row:
    return {"case": name, "status": Status.REFUSED, "grade": None, "reason": reason, "input": source}


def analysed_row(
    name: str, source: str, findings: Findings, notes: list[str], identity: Mapping[str, str] | None = None
) -> Row:
    """`identity` is `patient_identity`'s, and is given only if the user asked for it."""
    row: Row = {"case": name, "status": Status.ANALYSED}
    row |= {column.name: column.read(findings) for column in COLUMNS.values() if column.read}
    row |= {f"probability_{grade}": value for grade, value in (findings.probabilities or {}).items()}
    row |= {"warnings": " ".join([*findings.warnings, *notes]), "input": source}
    return row if identity is None else row | _identity_cells(identity)


def _identity_cells(identity: Mapping[str, str]) -> Row:
    """Neither the name nor the birth date, which no join needs."""
    return {
        "patient_id": identity.get("ID"),
        "accession_number": identity.get("Accession number"),
        "study_date": identity.get("Study date"),
        "age_years": age_in_years(identity["Age"]) if "Age" in identity else None,
        "sex": identity.get("Sex"),
    }


NOT_DICOM = "No DICOM objects were written. The input is not DICOM."
REJECTED = "The result was rejected in review."
_SCORES = [name for name in COLUMNS if name.startswith("severity_score") or name.endswith("_lobe_score")]


def row_of(case: ReviewCase | RefusedCase, index: BatchIndex) -> Row:
    if isinstance(case, RefusedCase):
        return refused_row(case.name, case.input, case.reason)
    notes = [NOT_DICOM] if index.outputs.get("dicom") and not case.outputs.dicom else []
    identity = case.identity if index.outputs.get("identify") else None
    return analysed_row(case.name, case.input, case.findings, notes, identity) | _of_the_review(case)


def _of_the_review(case: ReviewCase) -> Row:
    cells: Row = {
        "review": case.state,
        "review_note": case.note,
        "reviewed_by": case.reader,
        "reviewed_at": case.time,
        "review_priority": case.priority.score,
        "review_reason": case.priority.reason,
    }
    if case.state is ReviewState.REJECTED:
        cells |= {"reason": REJECTED, "possible_grades": ""} | dict.fromkeys(
            ["grade", "measured_grade", "impression", *_SCORES]
        )
    return cells


DICTIONARY_COLUMNS = ("column", "type", "unit", "description")


def dictionary_rows(columns: Sequence[str]) -> list[Row]:
    described = [COLUMNS.get(name) or _of_a_users_grader(name) for name in columns]
    return [
        {"column": own.name, "type": own.kind, "unit": own.unit, "description": own.description} for own in described
    ]


def _of_a_users_grader(name: str) -> Column:
    """One of two classes has NCP, which is no grade."""
    assert name.startswith("probability_"), f"The column {name} has no description."
    return Column(name, f"The 3D-CNN's probability of {name.removeprefix('probability_')}", kind=Kind.NUMBER)

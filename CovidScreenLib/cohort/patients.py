"""Which cases are of one patient, and which folder is that patient's."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from CovidScreenLib.cohort.case import Case
from CovidScreenLib.scans.dicom.identity import patient_check

_YEAR, _PART = r"(19|20)\d\d", r"[0-3]\d"
_DATE = re.compile(rf"({_YEAR}[-_.]?{_PART}[-_.]?{_PART}|{_PART}[-_.]{_PART}[-_.]{_YEAR})(?!\d)")


def with_patients_folders(cases: list[Case]) -> list[Case]:
    """A DICOM study that is one of a patient's several takes the patient's folder into its name."""
    patients_below: dict[PurePosixPath, set[str | None]] = defaultdict(set)
    studies_below: dict[PurePosixPath, set[str | None]] = defaultdict(set)
    for case in cases:
        for folder in case.input.parents:
            patients_below[folder].add(_patient_id(case))
            studies_below[folder].add(case.study)

    def folders_in_name(case: Case) -> int:
        folders, patient = list(case.input.parents)[:-1], _patient_id(case)
        if patient and folders and len(studies_below[folders[0]]) > 1:
            own = [folder for folder in folders if patients_below[folder] == {patient}]
            if named := [folder for folder in own if _mentions(folder.name, patient)]:
                return folders.index(named[0]) + 1
            # An anonymiser may give everyone one ID, so it shows whose a folder is only if others have another.
            if own and patients_below[PurePosixPath()] - {patient, None}:
                return len(own)
        return int(bool(folders and _DATE.match(case.stem)))

    return [replace(case, folders_in_name=folders_in_name(case)) if case.study else case for case in cases]


def patients_of(cases: Mapping[str, Case]) -> dict[str, str]:
    """For each case, the name of the first that may be of its patient.

    Without a patient ID, a case that is called by a date, or as others are, is taken for a visit in a patient's folder.
    """
    namesakes = Counter(case.stem for case in cases.values())
    first: dict[object, str] = {}

    def patient_of(case: Case) -> object:
        is_a_visit = case.input.parent.name and (namesakes[case.stem] > 1 or _DATE.match(case.stem))
        return _patient_id(case) or (case.input.parent if is_a_visit else case.input)

    return {name: first.setdefault(patient_of(case), name) for name, case in cases.items()}


def _patient_id(case: Case) -> str | None:
    """None for a placeholder."""
    return case.patient_id if case.patient_id and patient_check(case.patient_id, "") else None


def _mentions(name: str, patient_id: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(patient_id)}(?![^\W_])", name, re.IGNORECASE))

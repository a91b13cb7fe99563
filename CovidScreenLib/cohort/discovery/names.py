"""A name for each case, which is also its result folder."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import PurePosixPath

from CovidScreenLib.cohort.discovery.case import FoundCase
from CovidScreenLib.core.fingerprints import digest
from CovidScreenLib.scans.dicom.identity import patient_check
from CovidScreenLib.storage.records import Record
from CovidScreenLib.storage.trails import checks_of, leads_to

LONGEST_NAME_BYTES = 100
"""Windows allows a path 260 characters. Ours below a case take up to 55, which leaves 100 for the output folder."""
_NOT_ON_WINDOWS = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(?= *(\.|$))", re.IGNORECASE)
"""Windows keeps these names for devices, with any extension."""


def name_cases(cases: list[FoundCase], earlier: Mapping[str, str], reserved: Iterable[str]) -> dict[str, FoundCase]:
    """Cases of one name take their folders' names in front. `earlier` gives names by input, and those never change."""
    names = {case: earlier[str(case.input)] for case in cases if str(case.input) in earlier}
    taken = {folded(name) for name in [*reserved, *names.values()]}
    for depth in range(max(len(case.input.parts) for case in cases) + 1):
        wishes = {case: _qualified(case, depth) for case in cases if case not in names}
        rivals = Counter(map(folded, wishes.values()))
        for case, wish in wishes.items():
            if rivals[folded(wish)] == 1 and folded(wish) not in taken:
                names[case] = wish
                taken.add(folded(wish))
        if len(names) == len(cases):
            break
    for case in cases:
        if case not in names:
            numbered = (f"{_qualified(case, len(case.input.parts))}_{number}" for number in count(1))
            names[case] = next(name for name in numbered if folded(name) not in taken)
            taken.add(folded(names[case]))
    return {names[case]: case for case in cases}


def earlier_names(cases: list[FoundCase], records: Mapping[str, Record]) -> dict[str, str]:
    """By input. When a patient's second study arrives, the first one's input becomes a sub-folder."""
    by_checks, by_study = defaultdict(list), defaultdict(list)
    for name, record in records.items():
        by_checks[checks_of(record.input)].append(name)
        by_study[record.study].append(name)
    names: dict[str, str] = {}
    taken = set()

    def give(case: FoundCase, candidates: Iterable[str]) -> None:
        if str(case.input) not in names and (name := next((own for own in candidates if own not in taken), None)):
            names[str(case.input)] = name
            taken.add(name)

    for case in cases:
        alike = by_checks[checks_of(str(case.input))]
        give(case, (name for name in alike if leads_to(records[name].input, case.input)))
    for case in cases:
        of_its_study = by_study[digest(case.study)] if case.study else []
        give(case, (name for name in of_its_study if _are_nested(records[name].input, str(case.input))))
    return names


def _are_nested(one: str, other: str) -> bool:
    return all(ours == theirs for ours, theirs in zip(checks_of(one), checks_of(other), strict=False))


def folded(name: str) -> str:
    """Names that fold alike are one folder on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold().rstrip(". ")


def _qualified(case: FoundCase, depth: int) -> str:
    depth = max(depth, case.folders_in_name)
    folders = case.input.parent.parts[-depth:] if depth else ()
    name = "_".join([*folders, case.stem]).encode(errors="replace")
    return _usable(name[-LONGEST_NAME_BYTES:].decode(errors="ignore"))


def _usable(name: str) -> str:
    """As a folder's name on every system, since results are passed on."""
    name = _NOT_ON_WINDOWS.sub("_", name).strip(". ") or "case"
    return _DEVICE.sub(r"\g<0>_", name, count=1) if _DEVICE.match(name) else name


_YEAR, _PART = r"(19|20)\d\d", r"[0-3]\d"
_DATE = re.compile(rf"({_YEAR}[-_.]?{_PART}[-_.]?{_PART}|{_PART}[-_.]{_PART}[-_.]{_YEAR})(?!\d)")


def with_patients_folders(cases: list[FoundCase]) -> list[FoundCase]:
    """A DICOM study that is one of a patient's several takes the patient's folder into its name."""
    patients_below: dict[PurePosixPath, set[str | None]] = defaultdict(set)
    studies_below: dict[PurePosixPath, set[str | None]] = defaultdict(set)
    for case in cases:
        for folder in case.input.parents:
            patients_below[folder].add(_patient_id(case))
            studies_below[folder].add(case.study)

    def folders_in_name(case: FoundCase) -> int:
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


def patients_of(cases: Mapping[str, FoundCase]) -> dict[str, str]:
    """For each case, the name of the first that may be of its patient.

    Without a patient ID, a case that is called by a date, or as others are, is taken for a visit in a patient's folder.
    """
    namesakes = Counter(case.stem for case in cases.values())
    first: dict[object, str] = {}

    def patient_of(case: FoundCase) -> object:
        is_a_visit = case.input.parent.name and (namesakes[case.stem] > 1 or _DATE.match(case.stem))
        return _patient_id(case) or (case.input.parent if is_a_visit else case.input)

    return {name: first.setdefault(patient_of(case), name) for name, case in cases.items()}


def _patient_id(case: FoundCase) -> str | None:
    """None for a placeholder."""
    return case.patient_id if case.patient_id and patient_check(case.patient_id, "") else None


def _mentions(name: str, patient_id: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(patient_id)}(?![^\W_])", name, re.IGNORECASE))

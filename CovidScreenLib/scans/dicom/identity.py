"""Who a scan is of: in full for a user who asks for identifiers, and otherwise only enough to match two visits."""

import hashlib
import re
from datetime import date

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.archives import reopened
from CovidScreenLib.scans.scan import Source

OLDEST_YEARS = 120
"""A greater age comes from an anonymiser's birth date."""
_AGE_UNITS = {"Y": ("years", 1), "M": ("months", 12), "W": ("weeks", 52.18), "D": ("days", 365.25)}
"""Each with how many make a year."""
_SEXES = {"F": "F", "FEMALE": "F", "M": "M", "MALE": "M", "O": "O"}
CHECK_DIGITS = 3
"""Hexadecimal. One pair of patients in 4,096 passes for the same, and in any archive many patients share each value."""
FIRST_CT_YEAR = 1971
"""An earlier date, such as 1900 or 1970, is an anonymiser's."""
MINUTES_A_DAY = 24 * 60
TICKS_A_DAY = 2 * MINUTES_A_DAY
"""Twice its minutes, so that the difference of two shifted times still tells the days from the minutes."""
TICKS_A_ROUND = 20_000 * TICKS_A_DAY
"""Any date could give any shifted time, and visits up to 27 years apart keep their order."""
_PLACEHOLDER = re.compile(
    r"(ANON(YM[A-Z]*)?|DEIDENTIFIED|UNKNOWN|NONE|NULL|NA|NO|NOT|REMOVED|REDACTED|EMPTY|BLANK|DUMMY|PATIENT|NAME|ID"
    r"|FIRST|LAST|X|0)*"
)


def patient_identity(source: Source) -> dict[str, str]:
    """By label, ready to print. What the source lacks is left out."""
    if not source.dicom_files:
        return {}
    import pydicom

    try:
        with reopened(source.dicom_files[:1]) as (file,), file.open() as stream:
            header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    except OSError as error:
        raise Refusal(
            "identity_unreadable",
            "The patient's identifiers cannot be read from the scan: {cause}.",
            cause=error.strerror,
        ) from error
    name = header.get("PatientName")
    family, *others = str(name or "").strip("=").split("=")[0].split("^")
    identity = {
        "Name": ", ".join(filter(None, (family, " ".join(filter(None, others))))),
        "ID": str(header.get("PatientID") or ""),
        "Birth date": _dashed(header.get("PatientBirthDate")),
        "Age": age_of(header.get("PatientAge"), header.get("PatientBirthDate"), header.get("StudyDate")),
        "Sex": _SEXES.get(str(header.get("PatientSex") or "").strip().upper(), ""),
        "Study date": _dashed(header.get("StudyDate")),
        "Accession number": str(header.get("AccessionNumber") or ""),
    }
    return {label: value for label, value in identity.items() if value}


def age_in_years(age: str) -> int:
    """Whole years, from an identity's `Age`."""
    count, unit = age.split()
    return int(int(count) / dict(_AGE_UNITS.values())[unit])


def age_of(stated: str | None, born: str | None = None, studied: str | None = None) -> str:
    """The stated age comes first, since anonymisers keep it and shift or invent the dates."""
    match = re.fullmatch(r"(\d{1,3}) ?([YMWD]?)", str(stated or "").strip().upper())
    if match and int(match[1]):
        return f"{int(match[1])} {_AGE_UNITS[match[2] or 'Y'][0]}"
    try:
        birth, study = date.fromisoformat(str(born)), date.fromisoformat(str(studied))
    except ValueError:
        return ""
    years = study.year - birth.year - ((study.month, study.day) < (birth.month, birth.day))
    is_placeholder = birth == date(1900, 1, 1) or not 0 < years <= OLDEST_YEARS
    return "" if is_placeholder else f"{years} years"


def _dashed(day: str | None) -> str:
    """Nothing for an anonymiser's zeros."""
    text = str(day or "")
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text) if text.strip("0") else ""


def patient_check(patient_id: str, name: str) -> str | None:
    """None if both are placeholders."""
    digest = _digest(patient_id, name)
    return digest and digest[:CHECK_DIGITS]


def shifted_time(patient_id: str, name: str, study_date: str, study_time: str) -> int | None:
    """The study's minute on a clock that goes round, and that is set by the patient's digest."""
    digest, day = _digest(patient_id, name), re.sub(r"\D", "", study_date)
    try:
        study = date.fromisoformat(day)
    except ValueError:
        return None
    if not digest or study.year < FIRST_CT_YEAR:
        return None
    hours, minutes = divmod(int(re.sub(r"\D", "", study_time).ljust(4, "0")[:4]), 100)
    minute = min(60 * hours + minutes, MINUTES_A_DAY - 1)
    return (study.toordinal() * TICKS_A_DAY + minute + int(digest[CHECK_DIGITS:], 16)) % TICKS_A_ROUND


def interval_between(first: int, second: int) -> tuple[int, int]:
    """From one shifted time of a patient to another: the calendar days, and the minutes beyond them."""
    ticks = (second - first + TICKS_A_ROUND // 2) % TICKS_A_ROUND - TICKS_A_ROUND // 2
    days = round(ticks / TICKS_A_DAY)
    return days, ticks - days * TICKS_A_DAY


def _digest(patient_id: str, name: str) -> str | None:
    """Of the ID, since names change and are spelt in many ways; else of the name."""
    for field in (patient_id, name):
        letters = re.sub(r"[\W_]", "", field).upper()
        if not _PLACEHOLDER.fullmatch(letters):
            return hashlib.sha256(letters.encode()).hexdigest()
    return None

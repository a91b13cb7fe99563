"""What the headers say of how a series was made. It goes into results, so none of it may name the patient."""

import re
from dataclasses import replace
from statistics import mode

import pydicom
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from CovidScreenLib.scans.dicom.headers import SHORTEST_IDENTIFIER
from CovidScreenLib.scans.dicom.identity import age_in_years, age_of, shifted_time
from CovidScreenLib.scans.dicom.series import Series
from CovidScreenLib.scans.scan import Source

ADULT_FROM_YEARS = 18
LONGEST_TEXT = 64
"""DICOM's limit for these fields."""
_IDENTIFIERS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate", "StudyDate")
_TRADE_WORDS = {"lung", "chest", "body", "bone", "soft", "standard", "ct", "ge", "medical", "siemens", "philips"}
"""Anonymisers make names such as LUNG1-001, which must not blank the kernel LUNG."""
_NO_AGENT = re.compile(r"\W*(no\b.*|none|non\W?contrast.*|nativ.*|without.*|ohne.*|sans.*|n/?a?|0*)\W*", re.IGNORECASE)


def with_acquisition(source: Source, series: Series) -> Source:
    thicknesses = [frame.thickness for frame in series.frames if frame.thickness]
    source = replace(source, slice_thickness_mm=mode(thicknesses) if thicknesses else None)
    try:
        with series.frames[len(series.frames) // 2].file.open() as stream:
            header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        maker, model = _impersonal(header, header, "Manufacturer"), _impersonal(header, header, "ManufacturerModelName")
        age = age_of(*(_text(header, keyword) for keyword in ("PatientAge", "PatientBirthDate", "StudyDate")))
        return replace(
            source,
            kernel=_impersonal(header, _reconstruction(header), "ConvolutionKernel") or None,
            scanner=f"{maker} {model}".strip() or None,
            contrast=_records_contrast(header),
            is_of_a_minor=bool(age) and age_in_years(age) < ADULT_FROM_YEARS,
            shifted_time=shifted_time(*series.header.patient, _text(header, "StudyDate"), _text(header, "StudyTime")),
        )
    except Exception:  # pydicom meets damage with a dozen kinds of error, and these fields are not worth a refusal.
        return source


def _reconstruction(header: Dataset) -> Dataset:
    """Enhanced CT keeps the kernel in a functional group."""
    for keyword in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        if (groups := header.get(keyword)) and groups[0].get("CTReconstructionSequence"):
            return groups[0].CTReconstructionSequence[0]
    return header


def _records_contrast(header: Dataset) -> bool:
    """The agent's own text is never passed on: technicians write anything there."""
    if agent := _text(header, "ContrastBolusAgent"):
        return not _NO_AGENT.fullmatch(agent)
    volume = _text(header, "ContrastBolusVolume")
    return bool(header.get("ContrastBolusAgentSequence") or volume.strip("0. "))


def _impersonal(header: Dataset, group: Dataset, keyword: str) -> str:
    """A field's text, unless someone has typed the patient's name or an identifier into it."""
    text = _text(group, keyword)
    names = set(_words(_text(header, "PatientName"))) - _TRADE_WORDS
    identifiers = [_text(header, keyword).casefold() for keyword in _IDENTIFIERS]
    holds_identifier = any(own in text.casefold() for own in identifiers if len(own) >= SHORTEST_IDENTIFIER)
    return "" if holds_identifier or names & set(_words(text)) else text[:LONGEST_TEXT]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{2,}", text.casefold())


def _text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    text = "/".join(map(str, value)) if isinstance(value, MultiValue) else str(value or "")
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())

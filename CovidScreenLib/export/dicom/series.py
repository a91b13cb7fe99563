"""What all our DICOM objects share: a series of their own, in the source's study."""

from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.masks import PRODUCT
from CovidScreenLib.core.vocabulary import Code
from CovidScreenLib.export.dicom.sources import Sources

UTF_8 = "ISO_IR 192"


class NewSeries(IntEnum):
    """The value is the series number: high, so that viewers list these after the scanner's."""

    SEGMENTATION = 9001
    MEASUREMENTS = 9002
    REPORT = 9003
    OVERLAY = 9004
    COMPARISON = 9005


@cache
def concept(code: Code) -> hd.sr.CodedConcept:
    return hd.sr.CodedConcept(code.value, code.scheme, code.meaning)


def new_series(series: NewSeries) -> dict[str, Any]:
    """highdicom's arguments for its first instance."""
    return {
        "series_instance_uid": hd.UID(),
        "series_number": series.value,
        "series_description": f"{PRODUCT} {series.name.lower()} (research use)",
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": __version__,
    }


def reference_to(image: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
    return reference


def save(dataset: Dataset, sources: Sources, path: Path) -> None:
    """In UTF-8, unless that means guessing what the source's text is. An archive then finds the bytes that it knows."""
    if sources.undeclared_text:
        dataset.pop("SpecificCharacterSet", None)
        dataset.update({element.tag: element for element in sources.undeclared_text if element.tag in dataset})
    else:
        dataset.SpecificCharacterSet = UTF_8
    dataset.save_as(path, enforce_file_format=True)


def build_document(pdf: bytes, series: NewSeries, sources: Sources, names_the_patient: bool) -> Dataset:
    """An Encapsulated PDF."""
    images = sources.images
    document = hd.SOPClass(
        study_instance_uid=images[0].StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **new_series(series),
    )
    document.copy_patient_and_study_information(images[0])
    document.ConversionType = "WSD"  # Made on a workstation.
    document.AcquisitionDateTime = ""
    document.BurnedInAnnotation = "YES" if names_the_patient else "NO"
    document.SourceInstanceSequence = [reference_to(image) for image in images]
    document.DocumentTitle = f"{PRODUCT} lung opacity {series.name.lower()} (research use)"
    document.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(codes.LN.DiagnosticImagingReport)]
    document.VerificationFlag = "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    return document

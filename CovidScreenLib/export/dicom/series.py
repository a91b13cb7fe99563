"""What all our DICOM objects share: a series of their own, in the source's study."""

from enum import IntEnum
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.vocabulary import Code
from CovidScreenLib.export.segments import PRODUCT


class NewSeries(IntEnum):
    """The value is the series number: high, so that viewers list these after the scanner's."""

    SEGMENTATION = 9001
    MEASUREMENTS = 9002
    REPORT = 9003
    OVERLAY = 9004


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


def build_document(pdf: bytes, images: list[Dataset], names_the_patient: bool) -> Dataset:
    document = hd.SOPClass(
        study_instance_uid=images[0].StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **new_series(NewSeries.REPORT),
    )
    document.copy_patient_and_study_information(images[0])
    document.ConversionType = "WSD"  # Made on a workstation.
    document.AcquisitionDateTime = ""
    document.BurnedInAnnotation = "YES" if names_the_patient else "NO"
    document.SourceInstanceSequence = [reference_to(image) for image in images]
    document.DocumentTitle = f"{PRODUCT} lung opacity report (research use)"
    document.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(codes.LN.DiagnosticImagingReport)]
    document.VerificationFlag = "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    return document

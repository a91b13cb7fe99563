"""An analysis as JSON, masks, PDF and DICOM."""

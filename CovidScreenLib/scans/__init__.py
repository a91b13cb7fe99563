"""Files and DICOM folders to a `Scan`, and the checks on them."""

"""What a folder holds, and the changes that people make to it."""

import SimpleITK as sitk


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".covidscreen.lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def change(path):
    """As an editor would: a voxel of a mask, a note in JSON, a column of a table, something appended to the rest."""
    if path.name.endswith((".nii.gz", ".nrrd")):
        image = sitk.ReadImage(path)
        image[0, 0, 0] = 1 if image.GetNumberOfComponentsPerPixel() == 1 else (1, 0)
        sitk.WriteImage(image, path, useCompression=True)
    elif path.suffix == ".json":
        path.write_text(path.read_text().replace("{", '{\n "reviewed": true,', 1))
    elif path.suffix == ".csv":
        path.write_bytes(path.read_bytes().replace(b"\r\n", b",mine\r\n"))
    elif path.suffix == ".dcm":
        path.write_bytes(path.read_bytes().replace(b"highdicom", b"ARCHIVE_1", 1))
    else:
        path.write_bytes(path.read_bytes() + b"1 0 obj (signed) endobj\n%%EOF\n")

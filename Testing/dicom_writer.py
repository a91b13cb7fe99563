"""An image as the DICOM files that a scanner would have made of it."""

import copy
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import encaps, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import format_number_as_ds


def write_dicom_series(image, folder, **tags):
    """Write `image`, in HU, as one CT file a slice and return the paths. `tags` are DICOM keywords."""
    return save_slices(dicom_slices(image, **tags), folder)


def dicom_slices(image, **tags):
    """A dataset for each slice, to be altered and then saved. One PatientID always has the same study."""
    voxels = sitk.GetArrayFromImage(image)
    direction = np.reshape(image.GetDirection(), (3, 3))
    patient = tags.get("PatientID", "PHANTOM-1")
    common = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Doe^Jane",
        "PatientID": patient,
        "PatientBirthDate": "19700102",
        "PatientSex": "F",
        "PatientPosition": "HFS",
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[patient, "study"]),
        "FrameOfReferenceUID": uid.generate_uid(entropy_srcs=[patient, "frame"]),
        "SeriesInstanceUID": uid.generate_uid(),
        "StudyDate": "20200305",
        "StudyTime": "120000",
        "StudyID": "1",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "Manufacturer": "",
        "PositionReferenceIndicator": "",
        "KVP": 120,
        "AcquisitionNumber": 1,
        "SeriesNumber": 2,
        "SeriesDescription": "Chest",
        "BodyPartExamined": "CHEST",
        "ImageOrientationPatient": decimals(direction.T[:2].ravel()),
        "PixelSpacing": decimals(image.GetSpacing()[1::-1]),
        "SliceThickness": decimals(image.GetSpacing())[2],
    }
    slices = []
    for index, plane in enumerate(voxels):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.SOPInstanceUID = uid.generate_uid()
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = decimals(image.TransformIndexToPhysicalPoint((0, 0, index)))
        store_pixels(dataset, plane)
        dataset.update(common | tags)
        slices.append(dataset)
    return slices


def store_pixels(dataset, hu, slope=1, intercept=-1024, signed=True):
    stored = np.round((hu.astype(float) - intercept) / slope).astype(np.int16 if signed else np.uint16)
    dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept


def save_slices(slices, folder, name="IM{:04d}.dcm"):
    paths = [Path(folder) / name.format(number) for number in range(1, len(slices) + 1)]
    for dataset, path in zip(slices, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return paths


def as_enhanced(slices):
    """One Enhanced CT dataset whose frames are `slices`, each with its own position and rescale."""
    dataset = copy.deepcopy(slices[0])
    dataset.SOPClassUID = uid.EnhancedCTImageStorage
    dataset.NumberOfFrames = len(slices)
    dataset.PixelData = b"".join(frame.PixelData for frame in slices)
    shared = {
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
    }
    own = {
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
    }
    dataset.SharedFunctionalGroupsSequence = [_groups(slices[0], shared)]
    dataset.PerFrameFunctionalGroupsSequence = [_groups(frame, own) for frame in slices]
    for keywords in (shared | own).values():
        for keyword in keywords:
            delattr(dataset, keyword)
    return dataset


def tilted(image, degrees):
    """`image` as a tilted gantry sees it: the planes lean while the table still moves along z."""
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    direction = np.array([[1, 0, 0], [0, cosine, 0], [0, sine, 1]])
    size, spacing = np.array(image.GetSize()), np.array(image.GetSpacing())
    centre = np.array(image.TransformContinuousIndexToPhysicalPoint((size - 1) / 2))
    size[2] += 2 * int(np.ceil(size[1] * spacing[1] * abs(sine) / spacing[2] / 4))
    origin = centre - direction @ ((size - 1) / 2 * spacing)
    geometry = (origin.tolist(), spacing.tolist(), direction.ravel().tolist())
    return sitk.Resample(
        image, size.tolist(), sitk.Transform(), sitk.sitkNearestNeighbor, *geometry, -1024, image.GetPixelID(), True
    )


def decimals(values):
    return [format_number_as_ds(round(float(value), 8)) for value in values]


def _groups(source, keywords_of_sequence):
    groups = Dataset()
    for sequence, keywords in keywords_of_sequence.items():
        item = Dataset()
        item.update({keyword: source[keyword].value for keyword in keywords})
        setattr(groups, sequence, [item])
    return groups


def compress(dataset, syntax, scratch):
    """Compress every frame of `dataset` in place. pydicom has no encoder here for JPEG and JPEG 2000; ITK does."""
    compressor = {uid.JPEGLosslessSV1: "JPEG", uid.JPEG2000Lossless: "JPEG2000"}.get(syntax)
    if compressor is None:
        dataset.compress(syntax, generate_instance_uid=False)
        return
    frames, path = [], str(Path(scratch) / "compressed.dcm")
    for pixels in dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns):
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.SetCompressor(compressor)
        writer.Execute(sitk.GetImageFromArray(pixels), path, True, -1)
        written = pydicom.dcmread(path)
        assert written.file_meta.TransferSyntaxUID == syntax
        frames.append(encaps.get_frame(written.PixelData, 0, number_of_frames=1))
    Path(path).unlink()
    dataset.add_new("PixelData", "OB", encaps.encapsulate(frames))
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax

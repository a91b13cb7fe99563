import dataclasses
import json
import random
import shutil
import subprocess
import sysconfig

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from CovidScreenLib import Refusal, analyze
from CovidScreenLib.core.vocabulary import Lobe, OtherFinding
from CovidScreenLib.export.dicom import captures as dicom_overlay
from CovidScreenLib.export.dicom import measurements as dicom_measurements
from CovidScreenLib.export.dicom import write_dicom
from CovidScreenLib.export.mask_files import write_masks
from CovidScreenLib.export.wording import findings_paragraph
from CovidScreenLib.scans.scan import Grid
from Testing.dicom_writer import as_enhanced, decimals, dicom_slices, save_slices, tilted
from Testing.scans.chest import PHANTOM, image_of, lobes_of, numbered, on_phantom_grid, rotated

FILES = ("segmentation.dcm", "measurements.dcm")
GEOMETRIES = {
    "axial": lambda image: image,
    "prone and feet first": lambda image: sitk.DICOMOrient(image, "LAI"),
    "coronal": lambda image: sitk.DICOMOrient(image, "LIP"),
    "oblique": lambda image: rotated(image, (5, 3, -4)),
    "tilted": lambda image: tilted(image, 15),
}


@pytest.fixture(autouse=True)
def small_objects(monkeypatch):
    """Repeated images and figures take most of the time. test_archive.py makes the objects whole."""
    monkeypatch.setattr(dicom_overlay, "MOST_OVERLAY_IMAGES", 1)
    monkeypatch.setattr(dicom_measurements, "OF_A_PART", dicom_measurements.OF_A_PART[:1])


def export(folder, datasets, geometry=GEOMETRIES["axial"], **options):
    save_slices(datasets, folder / "study")
    masks = {"lungs": geometry(image_of(PHANTOM.lungs)), "opacities": geometry(image_of(PHANTOM.opacities))}
    result = analyze(folder / "study", **masks | options)
    write_dicom(result, folder)
    return result


def positions_of_segments(path):
    """Each segment's voxels in patient coordinates, by the standard's formula alone."""
    seg = pydicom.dcmread(path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    along_row, along_column = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = np.array([along_column, along_row]) * np.array(shared.PixelMeasuresSequence[0].PixelSpacing)[:, None]
    found = {segment.SegmentNumber: [np.empty((0, 3))] for segment in seg.SegmentSequence}
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for pixels, groups in zip(frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        corner = np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
        found[groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber].append(
            corner + np.argwhere(pixels) @ steps
        )
    return {segment.SegmentLabel: np.concatenate(found[segment.SegmentNumber]) for segment in seg.SegmentSequence}


def assert_segments(path, lungs, opacities, kept=slice(None)):
    truth = {
        "Right lung": (lungs, 1),
        "Left lung": (lungs, 2),
        "Ground glass": (opacities, 1),
        "Consolidation": (opacities, 2),
    }
    found = positions_of_segments(path)
    assert list(found) == list(truth)
    for name, (image, label) in truth.items():
        grid, labels = Grid.of(image), sitk.GetArrayFromImage(image)
        indices = np.linalg.solve(grid.steps, (found[name] - grid.origin).T)
        np.testing.assert_allclose(indices, indices.round(), atol=0.15)
        painted = np.zeros(labels.shape, bool)
        painted[tuple(indices.round().astype(int)[::-1])] = True
        np.testing.assert_array_equal(painted[kept], labels[kept] == label)
        assert painted[kept].sum() == len(found[name])


def assert_overlay(path, opacities, slices, is_reformatted):
    """Its yellow and red pixels, placed by the standard's formula, lie on opacities, in the slice that it refers to."""
    capture = pydicom.dcmread(path)
    red, _, blue = np.moveaxis(capture.pixel_array[:440].astype(int), -1, 0)  # The legend is below.
    along_row, along_column = np.reshape(capture.ImageOrientationPatient, (2, 3))
    steps = np.array([along_column, along_row]) * np.array(capture.PixelSpacing)[:, None]
    points = np.array(capture.ImagePositionPatient) + np.argwhere(red - blue > 40)[::7] @ steps
    assert len(points) > 100
    assert np.mean([opacities[opacities.TransformPhysicalPointToIndex(point)] > 0 for point in points]) > 0.9
    if is_reformatted:
        assert "SourceImageSequence" not in capture
        return
    (reference,) = capture.SourceImageSequence
    uids = [dataset.SOPInstanceUID for dataset in slices]
    source = slices[reference.get("ReferencedFrameNumber", 1 + uids.index(reference.ReferencedSOPInstanceUID)) - 1]
    assert abs((points[0] - source.ImagePositionPatient) @ np.cross(along_row, along_column)) < 0.01


def assert_valid(folder):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, from dicom3tools, is not installed")
    kinds = {FILES[0]: "Segmentation", FILES[1]: "EnhancedSR", "overlay-01.dcm": "SCImage"}
    for name, kind in kinds.items():
        lines = subprocess.run(
            ["dciodvfy", folder / name], capture_output=True, text=True, errors="replace"
        ).stderr.splitlines()
        assert kind in lines
        assert [line for line in lines if "Error" in line] == []


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_the_segments_lie_right_in_the_patient_and_refer_to_their_images(name, enhanced, tmp_path):
    geometry = GEOMETRIES[name]
    slices = dicom_slices(geometry(PHANTOM.image))
    random.Random(0).shuffle(slices)
    export(tmp_path, [as_enhanced(slices)] if enhanced else slices, geometry)
    assert_segments(tmp_path / FILES[0], geometry(image_of(PHANTOM.lungs)), geometry(image_of(PHANTOM.opacities)))
    by_uid = {dataset.SOPInstanceUID: dataset for dataset in slices}
    for groups in pydicom.dcmread(tmp_path / FILES[0]).PerFrameFunctionalGroupsSequence:
        (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
        source = slices[reference.ReferencedFrameNumber - 1] if enhanced else by_uid[reference.ReferencedSOPInstanceUID]
        assert groups.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(source.ImagePositionPatient)
    assert_overlay(tmp_path / "overlay-01.dcm", geometry(image_of(PHANTOM.opacities)), slices, name == "coronal")
    assert_valid(tmp_path)


def test_missing_and_repeated_slices_and_sloppy_headers(tmp_path):
    slices = dicom_slices(PHANTOM.image, PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100")
    for index, dataset in enumerate(slices):
        del dataset.PatientBirthDate, dataset.StudyID, dataset.AccessionNumber, dataset.SliceThickness
        dataset.ImageOrientationPatient = decimals([1.001, 0, 0, 0.001 * (index % 2), 0.999, 0])
    kept = np.delete(np.arange(len(slices)), [9, 17])
    export(tmp_path, [slices[index] for index in (*kept, 4)])
    assert_segments(tmp_path / FILES[0], image_of(PHANTOM.lungs), image_of(PHANTOM.opacities), kept)
    assert [pydicom.dcmread(tmp_path / name).PatientName for name in FILES] == ["Müller^Zoë"] * 2
    assert_valid(tmp_path)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_text_in_no_declared_character_set_keeps_its_bytes(tmp_path):
    texts = {"PatientName": "张乗^乛", "StudyDescription": "胸部"}  # The second bytes of 乗 and 乛 are \\ and ^.
    slices = dicom_slices(PHANTOM.image, **{key: words.encode("gbk").decode("latin-1") for key, words in texts.items()})
    for dataset in slices:
        dataset.pop("SpecificCharacterSet", None)
    export(tmp_path, slices)
    for name in (*FILES, "overlay-01.dcm"):
        own = pydicom.dcmread(tmp_path / name)
        assert "SpecificCharacterSet" not in own
        assert {key: own.get_item(key).value.rstrip().decode("gbk") for key in texts} == texts


def test_enhanced_ct_that_repeats_its_geometry_in_every_frame(tmp_path):
    dataset = as_enhanced(dicom_slices(PHANTOM.image))
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        groups.update(dataset.SharedFunctionalGroupsSequence[0])
    del dataset.SharedFunctionalGroupsSequence
    export(tmp_path, [dataset])
    assert_segments(tmp_path / FILES[0], image_of(PHANTOM.lungs), image_of(PHANTOM.opacities))


def values(group):
    return {measurement.name.meaning: measurement.value for measurement in group.get_measurements()}


def columns_as_slicer_fills_them(folder):
    """It reads the report with dcmqi, takes its columns from the first group, and fills them by position."""
    reader = shutil.which("tid1500reader", path=sysconfig.get_path("scripts"))
    command = [reader, "--inputDICOM", folder / FILES[1], "--outputMetadata", folder / "sr.json"]
    subprocess.run(command, check=True, capture_output=True)
    groups = json.loads((folder / "sr.json").read_text())["Measurements"]
    columns, *rows = [[item["quantity"]["CodeMeaning"] for item in group["measurementItems"]] for group in groups]
    for row in rows:
        assert row[: len(columns)] == columns[: len(row)]
    return columns


def test_the_report_holds_the_results_figures_in_the_sources_study(tmp_path, monkeypatch):
    monkeypatch.undo()
    slices = dicom_slices(PHANTOM.image)
    result = export(tmp_path, slices, lobes=image_of(numbered(lobes_of(PHANTOM.lungs))))
    seg, report = hd.seg.segread(tmp_path / FILES[0]), hd.sr.srread(tmp_path / FILES[1])
    assert {dataset.StudyInstanceUID for dataset in (seg, report)} == {slices[0].StudyInstanceUID}
    assert seg.FrameOfReferenceUID == slices[0].FrameOfReferenceUID
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    groups = report.content.get_volumetric_roi_measurement_groups()
    masks = (PHANTOM.lungs == 1, PHANTOM.lungs == 2, PHANTOM.opacities == 1, PHANTOM.opacities == 2)
    for number, (group, mask) in enumerate(zip(groups, masks, strict=True), 1):
        assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
        assert group.referenced_segment.referenced_segment_numbers == [number]
        assert group.tracking_uid == seg.get_segment_description(number).tracking_uid
        assert values(group)["Volume"] == pytest.approx(mask.sum() * np.prod(PHANTOM.spacing) / 1000, abs=0.06)
        assert values(group)["Attenuation Coefficient"] == pytest.approx(PHANTOM.hu[mask].mean(), abs=0.06)
    assert [group.finding_sites[0].laterality for group in groups[:2]] == [codes.SCT.Right, codes.SCT.Left]
    assert [values(group)["Share of lung involved"] for group in groups[:2]] == pytest.approx([15, 0], abs=0.05)
    _, whole, *lobes = report.content.get_image_measurement_groups()
    assert whole.get_qualitative_evaluations()[0].value.meaning == "MiNCP"
    for group, mask in ((groups[0], masks[0]), (whole, PHANTOM.lungs > 0)):
        assert values(group)["Below -950 HU"] == pytest.approx(100 * np.mean(PHANTOM.hu[mask] < -950), abs=0.006)
    for group, lobe in zip(lobes, Lobe, strict=True):
        mask = lobes_of(PHANTOM.lungs) == lobe
        assert group.tracking_identifier == f"{lobe.words.capitalize()} lobe"
        assert lobe.words.split()[1] in group.finding_sites[0].value.meaning.lower()
        assert values(group)["Share of lung involved"] == pytest.approx(
            100 * np.mean(PHANTOM.opacities[mask] > 0), abs=0.01
        )
        assert values(group)["15th percentile"] == pytest.approx(np.percentile(PHANTOM.hu[mask], 15), abs=1)
    assert sum(values(group)["Lobe score"] for group in lobes) == values(whole)["CT severity score"]
    assert findings_paragraph(result) in [item.get("TextValue") for item in whole[0].ContentSequence]
    assert values(whole)["CT severity score"] == result.lobes["severity_score"] > 0
    assert {"Volume", "Share of lung involved", "Below -950 HU"} < set(columns_as_slicer_fills_them(tmp_path))
    assert_valid(tmp_path)


def test_other_findings_and_the_readers_word_are_in_both_objects(tmp_path):
    result = export(tmp_path, dicom_slices(PHANTOM.image))
    other = np.zeros_like(PHANTOM.lungs)
    other[10, 5:8, 5:9], other[12, 5:7, 5:7] = OtherFinding.EFFUSION, OtherFinding.NODULE
    result = dataclasses.replace(result, masks=dataclasses.replace(result.masks, other_findings=other))
    result = result.assess("Dr Öde", grade="NOR", reason="Scarring", co_rads=2)
    write_dicom(result, tmp_path)
    found = positions_of_segments(tmp_path / FILES[0])
    assert {name: len(found[name]) for name in list(found)[4:]} == {"Pleural effusion": 12, "Nodule or mass": 4}
    content = hd.sr.srread(tmp_path / FILES[1]).content
    effusion = content.get_volumetric_roi_measurement_groups()[4]
    assert values(effusion) == {"Volume": pytest.approx(12 * np.prod(PHANTOM.spacing) / 1000, abs=0.06)}
    whole = content.get_image_measurement_groups()[1]
    assert [own.value.meaning for own in whole.get_qualitative_evaluations()] == ["NOR", "MiNCP", "CO-RADS 2"]
    texts = [(item.name.meaning, item.TextValue) for item in whole[0].ContentSequence if "TextValue" in item]
    assert [words for name, words in texts if name == "Impression"] == result.impression
    assert any(words.startswith("Reviewed by Dr Öde") for _, words in texts)
    assert_valid(tmp_path)


@pytest.mark.parametrize("lung_label", [0, 1], ids=["no lungs", "no opacities"])
def test_an_ungraded_scan_with_empty_segments(lung_label, tmp_path):
    masks = {"lungs": image_of(lung_label * PHANTOM.lungs), "opacities": image_of(0 * PHANTOM.lungs)}
    result = export(tmp_path, dicom_slices(PHANTOM.image[:, :, 14:16]), **masks)
    assert len(positions_of_segments(tmp_path / FILES[0])["Ground glass"]) == 0
    report = hd.sr.srread(tmp_path / FILES[1])
    _, whole = report.content.get_image_measurement_groups()
    assert whole.get_qualitative_evaluations()[0].value.meaning == "Not graded"
    assert columns_as_slicer_fills_them(tmp_path)[0] == "Volume"
    assert result.not_graded_because in [item.get("TextValue") for item in whole[0].ContentSequence]
    assert_valid(tmp_path)


def test_input_that_is_not_dicom_is_refused_with_the_reason(tmp_path):
    result = analyze(PHANTOM.image, lungs=image_of(PHANTOM.lungs), opacities=image_of(PHANTOM.opacities))
    with pytest.raises(Refusal, match=r"not DICOM.*patient, study and images"):
        write_dicom(result, tmp_path)


def test_sources_that_cannot_be_referred_to_are_refused(tmp_path):
    with pytest.raises(Refusal, match="have no StudyInstanceUID"):
        write_dicom(export(tmp_path, dicom_slices(PHANTOM.image, StudyInstanceUID="")), tmp_path)
    result = export(tmp_path, dicom_slices(PHANTOM.image))
    save_slices(dicom_slices(PHANTOM.image, PatientID="SECOND"), tmp_path / "study")
    with pytest.raises(Refusal, match="has changed since"):
        write_dicom(result, tmp_path)


def unchecked(slices, **values):
    for dataset in slices:
        for keyword, value in values.items():
            kind = pydicom.datadict.dictionary_VR(keyword)
            dataset.add(pydicom.DataElement(keyword, kind, value, validation_mode=pydicom.config.IGNORE))
    return slices


PLACEHOLDERS = {
    "zeros": {"PatientBirthDate": "00000000", "StudyDate": "20201399", "StudyTime": "999999", "PatientSex": "U"},
    "words": dict.fromkeys(["PatientBirthDate", "PatientSex", "PatientAge", "StudyTime", "StudyDate"], "ANON"),
    "nothing": dict.fromkeys(["PatientName", "PatientID", "PatientSex", "FrameOfReferenceUID"], ""),
    "a hashed frame of reference": {"FrameOfReferenceUID": "a3f9c2"},
}


@pytest.mark.parametrize("name", PLACEHOLDERS)
def test_an_anonymisers_placeholders_give_valid_objects(name, tmp_path):
    slices = unchecked(dicom_slices(PHANTOM.image), **PLACEHOLDERS[name])
    export(tmp_path, slices)
    assert_segments(tmp_path / FILES[0], image_of(PHANTOM.lungs), image_of(PHANTOM.opacities))
    seg = pydicom.dcmread(tmp_path / FILES[0])
    assert (seg.PatientID, seg.StudyInstanceUID) == (slices[0].PatientID, slices[0].StudyInstanceUID)
    assert seg.PatientBirthDate == ("" if "PatientBirthDate" in PLACEHOLDERS[name] else "19700102")
    assert_valid(tmp_path)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"SOPClassUID": "2.25.1234567"}, "SOPClassUID, 2.25.1234567, is not that of any kind of image"),
        ({"SOPInstanceUID": "1.2.3"}, "share one SOP Instance UID"),
        ({"SeriesInstanceUID": "ANONYMOUS"}, "no valid SeriesInstanceUID"),
        ({"SeriesInstanceUID": ""}, "no SeriesInstanceUID"),
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_uids_that_lead_nowhere_are_the_reason_for_no_objects(values, reason, tmp_path):
    with pytest.raises(Refusal, match=f"DICOM output cannot be made.*{reason}"):
        export(tmp_path, unchecked(dicom_slices(PHANTOM.image), **values))
    assert not list(tmp_path.glob("*.dcm"))


def test_what_one_segmentation_cannot_describe_is_the_reason_for_none(tmp_path):
    own_uids, zoomed = dicom_slices(PHANTOM.image), dicom_slices(PHANTOM.image)
    for dataset in own_uids:
        dataset.SeriesInstanceUID = pydicom.uid.generate_uid()
    for dataset in zoomed[20:]:
        dataset.PixelSpacing = [3.9, 4.9]
    phases = [as_enhanced(dicom_slices(PHANTOM.image) + dicom_slices(PHANTOM.image + 9))]
    for reason, datasets in {"different Series": own_uids, "field of view": zoomed, "another volume": phases}.items():
        with pytest.raises(Refusal, match=f"DICOM output cannot be made.*{reason}"):
            export(tmp_path / reason, datasets)


def test_overlapping_passes_in_a_zip(tmp_path):
    first = dicom_slices(PHANTOM.image)
    second = dicom_slices(PHANTOM.image, SeriesInstanceUID=first[0].SeriesInstanceUID, AcquisitionNumber=2)
    save_slices(first[:20] + second[12:], tmp_path / "study")
    archive = shutil.make_archive(tmp_path / "study", "zip", tmp_path / "study")
    shutil.rmtree(tmp_path / "study")
    write_dicom(analyze(archive, lungs=image_of(PHANTOM.lungs), opacities=image_of(PHANTOM.opacities)), tmp_path)
    assert_segments(tmp_path / FILES[0], image_of(PHANTOM.lungs), image_of(PHANTOM.opacities))
    assert_valid(tmp_path)


@pytest.mark.parametrize("form", ["even", "missing slices", "enhanced"])
def test_dcmqi_reads_thin_slices_that_lie_far_apart_at_their_full_volume(form, tmp_path):
    slices = dicom_slices(PHANTOM.image, SliceThickness=2, SpacingBetweenSlices=2)
    for index, dataset in enumerate(slices[1:-1]):
        dataset.ImagePositionPatient[2] += 0.3 * (index % 2)
    kept = np.delete(np.arange(len(slices)), [9, 17] if form == "missing slices" else [])
    export(tmp_path, [as_enhanced(slices)] if form == "enhanced" else [slices[index] for index in kept])
    reader = shutil.which("segimage2itkimage", path=sysconfig.get_path("scripts"))
    command = [reader, "--inputDICOM", tmp_path / FILES[0], "--outputDirectory", tmp_path, "-t", "nrrd"]
    subprocess.run(command, check=True, capture_output=True)
    segments = [sitk.ReadImage(path) for path in sorted(tmp_path.glob("*.nrrd"))]
    truths = (PHANTOM.lungs == 1, PHANTOM.lungs == 2, PHANTOM.opacities == 1, PHANTOM.opacities == 2)
    for segment, truth in zip(segments, truths, strict=True):
        assert segment.GetSpacing() == pytest.approx(PHANTOM.grid.spacing)
        np.testing.assert_array_equal(on_phantom_grid(segment)[kept] > 0, truth[kept])


def test_the_lungs_category_is_dicoms_and_in_slicers_file_slicers(tmp_path):
    write_masks(export(tmp_path, dicom_slices(PHANTOM.image)), tmp_path)
    lung = hd.seg.segread(tmp_path / FILES[0]).get_segment_description(1)
    assert lung.segmented_property_category.value == codes.cid7150.AnatomicalStructure.value == "91723000"
    assert b"123037004" not in (tmp_path / FILES[1]).read_bytes()
    tags = sitk.ReadImage(tmp_path / "segmentation.seg.nrrd").GetMetaData("Segment0_Tags")
    assert "3D Slicer General Anatomy list~SCT^123037004^" in tags


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"methods": {"lungs": "user", "opacities": "spcnn"}}, ["MANUAL"] * 2 + ["AUTOMATIC"] * 2),
        ({"edited": True}, ["SEMIAUTOMATIC"] * 4),
    ],
)
def test_both_segmentation_files_say_how_each_segment_was_drawn(changes, expected, tmp_path):
    result = dataclasses.replace(export(tmp_path, dicom_slices(PHANTOM.image)), **changes)
    write_dicom(result, tmp_path)
    write_masks(result, tmp_path)
    assert [each.SegmentAlgorithmType for each in pydicom.dcmread(tmp_path / FILES[0]).SegmentSequence] == expected
    image = sitk.ReadImage(tmp_path / "segmentation.seg.nrrd")
    for index, kind in enumerate(expected):
        tags = image.GetMetaData(f"Segment{index}_Tags")
        assert f"SegmentAlgorithmType:{kind}|" in tags
        assert ("SegmentAlgorithmName" in tags) == (kind != "MANUAL")


def test_the_real_study(shared_data, tmp_path):
    result = analyze(shared_data / "dicom" / "covid_P001", lungs="unsupervised", opacities="spcnn")
    write_dicom(result, tmp_path)
    assert_segments(tmp_path / FILES[0], *map(result.scan.on_input_grid, (result.lungs, result.opacities)))
    assert_valid(tmp_path)

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib import Refusal
from CovidScreenLib.core.masks import SEGMENTS, AlgorithmType, Masks
from CovidScreenLib.core.vocabulary import Lobe
from CovidScreenLib.export.mask_files import write_segmentation
from CovidScreenLib.scans.masks import read_lobes, read_lung_mask, read_mask, read_opacity_mask
from CovidScreenLib.scans.masks.reading import lobe_named, lung_named, opacity_named
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Grid, regrid
from Testing.scans.chest import PHANTOM, dice, image_of, lobes_of, numbered, rotated

SCAN, LUNGS, OPACITIES = PHANTOM.scan, PHANTOM.lungs, PHANTOM.opacities
LOBES = lobes_of(LUNGS)


def with_segments(image, *segments):
    """Each segment is its name, then its layer and label unless the file is from an old Slicer."""
    for index, segment in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=False):
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    return image


def saved(image, path):
    sitk.WriteImage(image, str(path))
    return path


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_any_format_type_and_orientation(extension, dtype, tmp_path):
    mask = sitk.DICOMOrient(image_of(LUNGS.astype(dtype)), "SAR")
    np.testing.assert_array_equal(read_mask(saved(mask, tmp_path / f"a{extension}"), SCAN), LUNGS, strict=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["LPS", "RAI", "PIL", "SLA"]),
    st.tuples(*[st.integers(-90, 90)] * 3),
    st.sampled_from([0, 0, 7]),
    st.sampled_from([1, 1, 2]),
)
def test_regridding_is_itks_nearest_neighbour(orientation, shift, degrees, stride):
    image = rotated(sitk.DICOMOrient(image_of(LUNGS + 1)[3:, ::stride, :-2], orientation), (0, 0, degrees))
    image.SetOrigin(np.add(image.GetOrigin(), shift) + 0.123)
    expected = sitk.Resample(image, PHANTOM.image, sitk.Transform(), sitk.sitkNearestNeighbor)
    found = regrid(sitk.GetArrayFromImage(image), Grid.of(image), PHANTOM.grid)
    np.testing.assert_array_equal(found, sitk.GetArrayFromImage(expected))


def test_a_mask_on_a_finer_grid():
    np.testing.assert_array_equal(
        read_mask(sitk.Expand(image_of(LUNGS), (3, 3, 1), sitk.sitkNearestNeighbor), SCAN), LUNGS
    )


def test_a_whole_chests_mask_serves_a_part_of_it():
    np.testing.assert_array_equal(read_mask(image_of(LUNGS), read_scan(PHANTOM.image[:, :, 10:14])), LUNGS[10:14])


def test_probabilities_are_cut_at_a_half():
    np.testing.assert_array_equal(read_mask(image_of(np.where(LUNGS, 0.7, 0.2)), SCAN), LUNGS > 0)


def test_our_own_segmentation_serves_as_lungs_and_as_opacities(tmp_path):
    path = tmp_path / "segmentation.seg.nrrd"
    for opacities in (OPACITIES, 0 * OPACITIES):
        write_segmentation(Masks(LUNGS, opacities), SCAN.grid, dict.fromkeys(SEGMENTS, AlgorithmType.MANUAL), path)
        np.testing.assert_array_equal(read_lung_mask(path, SCAN), LUNGS)
        np.testing.assert_array_equal(read_opacity_mask(path, SCAN), opacities)
    with pytest.raises(Refusal, match="no lobe segment"):
        read_lobes(path, SCAN)


def test_a_cropped_single_layer_with_opacities_cut_out_of_the_lungs(tmp_path):
    labels = np.where(OPACITIES, 9, np.choose(LUNGS, [0, 4, 2])).astype(np.uint8)
    labels[PHANTOM.hu > 500] = 1
    _, y, x = np.nonzero(LUNGS)
    image = image_of(labels)[int(x.min()) : int(x.max()) + 1, int(y.min()) : int(y.max()) + 1, :]
    with_segments(image, ("ribs", 0, 1), ("lung_left", 0, 2), ("RightLung", 0, 4), ("COVID lesion", 0, 9))
    path = saved(image, tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(read_opacity_mask(path, SCAN), 3 * (OPACITIES > 0))
    lungs = read_lung_mask(path, SCAN)
    assert min(dice(lungs == side, side == LUNGS) for side in (1, 2)) > 0.999


def test_an_old_slicer_file_has_a_layer_for_each_segment(tmp_path):
    layers = [image_of(layer.astype(np.uint8)) for layer in (OPACITIES == 2, OPACITIES > 0, LUNGS > 0)]
    path = saved(with_segments(sitk.Compose(layers), ("Consolidation",), ("GGO",), ("Lungs",)), tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(read_opacity_mask(path, SCAN), OPACITIES)
    np.testing.assert_array_equal(read_lung_mask(path, SCAN) > 0, LUNGS > 0)


def test_lung_segments_are_never_taken_for_opacities():
    with pytest.raises(Refusal, match=r"no opacity segment.*Right lung, Left lung"):
        read_opacity_mask(with_segments(image_of(LUNGS), ("Right lung", 0, 1), ("Left lung", 0, 2)), SCAN)


def test_opacities_of_no_stated_type():
    unnamed = with_segments(image_of(OPACITIES), ("Segment_1", 0, 1), ("Segment_2", 0, 2))
    for mask in (unnamed, image_of((OPACITIES > 0) * np.uint8(255))):
        np.testing.assert_array_equal(read_opacity_mask(mask, SCAN), 3 * (OPACITIES > 0))


def test_lung_ct_analyzers_dense_segments_count_and_the_others_are_named():
    kinds = ("Emphysema", "Inflated", "Infiltration", "Collapsed", "Vessels")
    labels = (np.digitize(PHANTOM.hu, [-1100, -750, -400, 3000]) + 1) * (LUNGS > 0)
    image = with_segments(
        image_of(labels.astype(np.uint8)), *((f"{kind} right", 0, n) for n, kind in enumerate(kinds, 1))
    )
    warnings = []
    np.testing.assert_array_equal(read_opacity_mask(image, SCAN, warnings), np.choose(labels, [0, 0, 0, 3, 2]))
    assert warnings == ["These segments of the given mask were not counted as opacities: Inflated right."]


def test_a_segment_that_is_left_out_of_the_lungs_is_named():
    image = image_of(np.where(OPACITIES == 2, 2, LUNGS > 0).astype(np.uint8))
    warnings = []
    read_lung_mask(with_segments(image, ("Lungs", 0, 1), ("Tumour", 0, 2)), SCAN, warnings)
    assert [warning.values["names"] for warning in warnings] == [["Tumour"]]


LUNG_AND_LESIONS = np.where(OPACITIES, OPACITIES + 1, LUNGS > 0).astype(np.uint8)
BREATHED_OUT = replace(SCAN, hu=np.where((LUNGS > 0) & (OPACITIES == 0), SCAN.hu + 110, SCAN.hu).astype(np.int16))


@pytest.mark.parametrize(
    ("mask", "scan", "label"),
    [
        (image_of(LUNG_AND_LESIONS), SCAN, "label 1"),
        (image_of(LUNG_AND_LESIONS), BREATHED_OUT, "label 1"),
        (image_of(np.where(OPACITIES, 1, 3 * (LUNGS == 2)).astype(np.uint8)), SCAN, "label 3"),
        (image_of(LUNGS), SCAN, "label 2"),
        (image_of((LUNGS > 0) * np.uint8(255)), SCAN, "label 255"),
        (with_segments(image_of(LUNG_AND_LESIONS), ("Segment_1", 0, 1), ("Segment_2", 0, 2)), SCAN, '"Segment_1"'),
        (with_segments(image_of(LUNG_AND_LESIONS), ("COVID lung", 0, 1), ("GGO", 0, 2)), SCAN, '"COVID lung"'),
    ],
)
def test_an_opacity_mask_with_a_label_that_is_clear_lung_is_refused(mask, scan, label):
    with pytest.raises(Refusal, match=f"{label} is clear lung"):
        read_opacity_mask(mask, scan, [])


@pytest.mark.parametrize(
    ("hu", "labels", "codes"),
    [
        (SCAN.hu, OPACITIES, []),
        (SCAN.hu, LUNGS == 2, ["label_may_be_clear_lung"]),
        (np.where(LUNGS, np.maximum(SCAN.hu, -620), SCAN.hu), LUNGS > 0, ["label_may_be_clear_lung"]),
    ],
    ids=["true opacities", "one clear lung", "even ground glass"],
)
def test_a_mask_that_may_be_right_is_used(hu, labels, codes):
    warnings = []
    found = read_opacity_mask(image_of(labels.astype(np.uint8)), replace(SCAN, hu=hu), warnings)
    np.testing.assert_array_equal(found, labels)
    assert [warning.code for warning in warnings] == codes


def moved(image, millimetres):
    image.SetOrigin(np.add(image.GetOrigin(), (0, 0, millimetres)))
    return image


WRONG = {
    "does not overlap": moved(image_of(OPACITIES), 1000),
    "does not overlap the scan": moved(image_of(0 * OPACITIES), 1000),
    "outside the scan": moved(image_of(LUNGS), 150),
    "seems to be a scan": PHANTOM.image,
    "not its spacing and position": sitk.GetImageFromArray(LUNGS),
    "is not an? .* mask": image_of(np.interp(PHANTOM.hu, (-1350, 150), (0, 255)).astype(np.uint8)),
    "no named segments": sitk.Compose(image_of(LUNGS), image_of(LUNGS)),
    "does not exist": "absent.nii.gz",
    "not a NIfTI": __file__,
}


@pytest.mark.parametrize("message", WRONG)
@pytest.mark.parametrize("read", [read_lung_mask, read_opacity_mask])
def test_a_wrong_mask_is_refused(read, message):
    with pytest.raises(Refusal, match=message):
        read(WRONG[message], SCAN)


@pytest.mark.parametrize("first", [1, 10, 13], ids=["lungmask", "TotalSegmentator 2", "TotalSegmentator 1"])
def test_numbered_lobes(first):
    labels = numbered(LOBES, first)
    if first > 1:
        others = [number for number in range(1, 105) if not first <= number < first + 5]
        outside = (LUNGS == 0) & (PHANTOM.hu > -300)
        labels[outside] = np.resize(others, np.count_nonzero(outside))
        np.testing.assert_array_equal(read_lung_mask(image_of(labels), SCAN), LUNGS)
    np.testing.assert_array_equal(read_lobes(image_of(labels), SCAN), LOBES)


def test_named_lobes_and_a_folder_of_them(tmp_path):
    image = with_segments(image_of(LOBES), *((f"{lobe.words} lobe", 0, lobe.value) for lobe in Lobe))
    np.testing.assert_array_equal(read_lobes(image, SCAN), LOBES)
    np.testing.assert_array_equal(read_lung_mask(image, SCAN), LUNGS)
    saved(image_of(LUNGS), tmp_path / "liver.nii.gz")
    with pytest.raises(Refusal, match="holds no lobes"):
        read_lobes(tmp_path, SCAN)
    for lobe in Lobe:
        side, level = lobe.words.split()
        saved(image_of((lobe == LOBES).astype(np.uint8)), tmp_path / f"lung_{level}_lobe_{side}.nii.gz")
    np.testing.assert_array_equal(read_lobes(tmp_path, SCAN), LOBES)


def test_two_lungs_are_not_lobes():
    with pytest.raises(Refusal, match="holds no lobes"):
        read_lobes(image_of(LUNGS), SCAN)


@pytest.mark.parametrize(
    ("name", "lobe", "lung", "opacity"),
    [
        ("superior lobe of left lung", Lobe.LEFT_UPPER, 2, None),
        ("middle lobe of lung", Lobe.RIGHT_MIDDLE, 1, None),
        ("RLL", Lobe.RIGHT_LOWER, 1, None),
        ("Lung_L", None, 2, None),
        ("lungs", None, 3, None),
        ("lung nodule", None, None, None),
        ("lung_vessels", None, None, None),
        ("kidney_left", None, None, None),
        ("left lobe of liver", None, None, None),
        ("Ground-glass, right lung", None, None, 1),
        ("Lung consolidation", None, None, 2),
        ("pneumothorax", None, None, None),
        ("Collapsed right", None, None, 2),
        ("Infiltration left", None, None, 3),
        ("Inflated left", None, None, None),
        ("Non-aerated lung", None, None, 2),
        ("Non-infected lung", None, None, None),
        ("non-COVID pneumonia", None, None, 3),
    ],
)
def test_segment_names(name, lobe, lung, opacity):
    assert (lobe_named(name), lung_named(name), opacity_named(name)) == (lobe, lung, opacity)

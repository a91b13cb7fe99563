from types import SimpleNamespace

import numpy as np
import pytest

from CovidScreenLib.analysis.lesions import confidences_of, find_components, lesions_in_lobes
from CovidScreenLib.analysis.regions import measure_regions
from CovidScreenLib.core.vocabulary import Lobe
from CovidScreenLib.scans.scan import Grid

SPACING = (5.0, 3.0, 3.0)


@pytest.fixture
def boxes():
    lungs, opacities = np.zeros((2, 30, 44, 70), np.uint8)
    lungs[:, 2:42, 2:32], lungs[:, 2:42, 36:66] = 1, 2
    opacities[20:30, 32:42, 2:32] = 1
    opacities[0:5, 14:20, 46:56] = 2
    return np.choose(opacities, [-800, -500, -100]).astype(np.int16), lungs, opacities


def test_regions_of_two_boxes(boxes):
    rows = {(row["lung"], row["region"]): row for row in measure_regions(*boxes, SPACING)}
    right = rows["right", "whole"]
    assert (right["volume_ml"], right["ground_glass_ml"], right["involvement_percent"]) == (1620, 135, 8.33)
    assert (right["mean_hu"], right["ground_glass_mean_hu"], right["consolidation_mean_hu"]) == (-775, -500, None)
    assert [rows["right", part]["involvement_percent"] for part in ("upper", "middle", "lower")] == [25, 0, 0]
    assert [rows["right", part]["opacity_ml"] for part in ("front", "back")] == [0, 135]
    assert [rows["left", part]["consolidation_ml"] for part in ("lower", "front", "centre", "periphery")] == [
        13.5
    ] * 3 + [0]
    assert rows["left", "centre"]["volume_ml"] == 150 * 90 * 60 / 1000
    assert rows["total", "whole"]["opacity_ml"] == 148.5


def test_lesions_come_largest_first_with_a_point_inside(boxes):
    _, lungs, opacities = boxes
    grid = Grid((70, 44, 30), SPACING[::-1], (-100, 0, 50), tuple(np.eye(3).ravel()))
    masks = SimpleNamespace(lungs=lungs, opacities=opacities, confidence_at=None)
    lesions = lesions_in_lobes(masks, find_components(opacities, grid), None, True, {}, 0.7).listed
    assert [(lesion["lung"], lesion["volume_ml"]) for lesion in lesions] == [("right", 135), ("left", 13.5)]
    assert lesions[1]["position_lps_mm"] == pytest.approx([51.5, 49.5, 60], abs=1.6)
    assert lesions_in_lobes(masks, find_components(opacities * 0, grid), None, False, {}, 0.7).listed == []


def lesions_of(opacities, lobes=None, confidence=None):
    masks = SimpleNamespace(lungs=np.ones_like(opacities), opacities=opacities, confidence_at=confidence)
    grid = Grid(opacities.shape[::-1], (1.0, 2.0, 5.0), (0, 0, 0), tuple(np.eye(3).ravel()))
    components = find_components(opacities, grid)
    return lesions_in_lobes(masks, components, lobes, True, confidences_of(masks, components), 0.7)


@pytest.mark.parametrize("degrees", [0, 35, 90])
def test_the_diameter_is_the_long_axis_within_a_slice(degrees):
    y, x = np.ogrid[-40:41:2, -40:41]
    along, across = (x * np.cos(angle) + y * np.sin(angle) for angle in np.radians([degrees, degrees + 90]))
    ellipse = (along / 30) ** 2 + (across / 10) ** 2 < 1
    (lesion,) = lesions_of(np.repeat([ellipse], 20, 0).astype(np.uint8)).listed
    assert lesion["diameter_mm"] == pytest.approx(60, abs=3)


@pytest.mark.parametrize(("solid", "kind"), [(5, "ground glass"), (6, "mixed"), (14, "mixed"), (15, "consolidation")])
def test_an_opacity_is_named_for_the_type_that_makes_three_quarters_of_it(solid, kind):
    opacities = np.ones((2, 10, 20), np.uint8)
    opacities[..., :solid] = 2
    assert lesions_of(opacities).listed[0]["type"] == kind


def test_an_opacity_names_its_lobes_and_only_a_confident_one_makes_them_sure():
    opacities, lobes = np.ones((3, 10, 40), np.uint8), np.full((3, 10, 40), Lobe.RIGHT_LOWER, np.uint8)
    opacities[1], opacities[2, 5:], lobes[2] = 0, 0, Lobe.LEFT_UPPER
    lobes[0, :, :8], lobes[0, 0, -1] = Lobe.RIGHT_MIDDLE, Lobe.RIGHT_UPPER
    found = lesions_of(opacities, lobes, lambda voxels: np.where(voxels[:, 0] == 0, 0.9, 0.4))
    assert [(lesion["lobe"], lesion["other_lobes"], lesion["confident"]) for lesion in found.listed] == [
        ("right lower", ["right middle"], True),
        ("left upper", [], False),
    ]
    assert found.sure_lobes == {Lobe.RIGHT_LOWER, Lobe.RIGHT_MIDDLE}

import random
from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib import api
from CovidScreenLib.cohort.priority import NOTHING_STANDS_OUT, priority_of
from CovidScreenLib.cohort.table.contact_sheet import PREVIEW_PIXELS, RING_COLOUR, preview
from CovidScreenLib.core.vocabulary import PIXEL_MM, Grade
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.protocol import Lungs, OpacityProbabilities
from CovidScreenLib.segmentation.segmenting import uncertainty_of
from CovidScreenLib.storage.results import read_findings
from Testing.released.stored import CHEST, STORED

LESION = {"lung": "left", "volume_ml": 2.0, "position_lps_mm": [1, 2, 3], "confidence": 1.0}
DOUBTFUL_PLACE = [4, 5, 6]
RELEASED = read_findings(STORED / "results/learned")


def findings(percent=8, opacity_ml=10, lung_ml=150, confidence=1.0, **others):
    plain = {
        "grade": Grade.MILD,
        "possible_grades": [Grade.MILD],
        "involvement_percent": dict.fromkeys(("right", "left", "total"), percent),
        "lung_volume_ml": {"total": 5000},
        "doubt": {"opacity_ml": opacity_ml, "lung_ml": lung_ml, "position_lps_mm": DOUBTFUL_PLACE},
        "lesions": [LESION | {"confidence": confidence}],
        "accuracy": {"error_scale": 1},
        "warnings": [],
    }
    return replace(RELEASED, **plain | others)


@pytest.mark.parametrize(
    ("changes", "reason", "place"),
    [
        ({"opacity_ml": 200}, "unsure whether 200 mL, 4.0% of the lungs, is opaque", DOUBTFUL_PLACE),
        ({"percent": 0.2, "opacity_ml": 30}, "marks 10 mL as opaque, and is unsure of 30 mL", DOUBTFUL_PLACE),
        ({"lung_ml": 400}, "unsure whether 400 mL is lung", DOUBTFUL_PLACE),
        ({"percent": 24.5}, "24.5% is near the grade boundary at 25%", DOUBTFUL_PLACE),
        ({"percent": 51, "grade": Grade.SEVERE}, "boundary at 50%", DOUBTFUL_PLACE),
        ({"grade": Grade.NOR, "confidence": 0.6}, "NOR, but an opacity of 2 mL in the left lung", [1, 2, 3]),
        ({"confidence": 0.72}, "No opacity is certain", [1, 2, 3]),
        ({"warnings": ["Slices are missing."]}, "Slices are missing.", DOUBTFUL_PLACE),
        ({"grade": None, "not_graded_because": "It is cut off."}, "Not graded. It is cut off.", DOUBTFUL_PLACE),
    ],
)
def test_each_concern_raises_the_priority_and_gives_its_reason_and_place(changes, reason, place):
    plain, priority = priority_of(findings()), priority_of(findings(**changes))
    assert plain.reason == NOTHING_STANDS_OUT and plain.score < 10
    assert priority.score > plain.score + 5
    assert reason in priority.reason and priority.place_lps_mm == place


def test_a_correction_answers_the_networks_doubt():
    assert priority_of(findings(opacity_ml=900, lung_ml=900, edited=True)).score == 0


def test_more_doubt_never_lowers_the_priority():
    draw = random.Random(0).uniform
    for _ in range(200):
        less = {"percent": draw(0, 100), "opacity_ml": draw(0, 500), "lung_ml": draw(0, 500)}
        more = less | {name: less[name] + draw(0, 100) for name in ("opacity_ml", "lung_ml")}
        assert 0 <= priority_of(findings(**less)).score <= priority_of(findings(**more)).score <= 100


def test_doubt_is_the_expected_wrong_volume_and_lies_in_a_patch_and_not_on_a_rim():
    shape, scan_shape = (20, 60, 60), (44, 120, 120)
    volume = WorkingVolume(np.zeros(shape, np.float32), 3.0, scan_shape, range(4, 44), 2, Continuity.VOLUME)
    grid = Grid.from_arrays(scan_shape[::-1], (PIXEL_MM / 2, PIXEL_MM / 2, 1.5), (0, 0, 0), np.eye(3))
    share, chance = np.zeros((2, *shape), np.float32)
    share[2:18, 5:55, 5:55], share[2:18, 5:55, 4] = 1, 0.4
    chance[8:13, 30:41, 20:31] = 0.7
    doubt = uncertainty_of(Lungs(share, share, share, OpacityProbabilities(chance, chance)), chance, volume, grid)
    assert doubt["opacity_ml"] == pytest.approx(0.3 * 5 * 11 * 11 * volume.voxel_ml, abs=0.05)
    assert doubt["lung_ml"] == pytest.approx(0.4 * 16 * 50 * volume.voxel_ml, abs=0.05)
    z, y, x = grid.voxel_at(doubt["position_lps_mm"])
    assert 20 <= z < 30 and 60 <= y < 82 and 40 <= x < 62
    assert uncertainty_of(Lungs(share, share, None), chance, volume, grid)["lung_ml"] is None


def test_the_preview_rings_the_uncertain_place_in_both_of_its_slices():
    result = api.open_result(STORED / "results/learned", read_scan(CHEST))
    voxel = np.argwhere(result.lungs == 2)[-400]  # High in the left lung.
    marked = np.zeros_like(result.opacities)
    marked[tuple(slice(at - 1, at + 2) for at in voxel)] = 1
    doubt = {"opacity_ml": 500, "lung_ml": 0, "position_lps_mm": result.scan.grid.position(voxel).tolist()}
    with_mark, without = (
        np.array(preview(replace(result, masks=replace(result.masks, opacities=own), doubt=doubt)))
        for own in (marked, 0 * marked)
    )
    for half in (slice(0, PREVIEW_PIXELS), slice(PREVIEW_PIXELS, None)):
        ring = np.argwhere((with_mark[:, half] == RING_COLOUR).all(-1))
        mark = np.argwhere((with_mark[:, half] != without[:, half]).any(-1))
        assert ring.mean(0) == pytest.approx(mark.mean(0), abs=3)

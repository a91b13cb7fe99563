"""NOR by lesion, and the doubts that withhold a grade, from masks whose confidence and surroundings are given."""

from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import measure
from CovidScreenLib.core.installation import SHIPPED_LOBES
from CovidScreenLib.core.vocabulary import OtherFinding, Side
from CovidScreenLib.export.wording import findings_paragraph
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.classical.methods import Spcnn, Unsupervised
from CovidScreenLib.segmentation.confidence import bounded
from CovidScreenLib.segmentation.segmenting import Methods, Probabilities, Segmentation
from Testing.phantoms import analyzed, ball, phantom

SPOT = (20, 30, -80), 9


def measured(chest, opacities, confidence=1.0, non_aerated_ml=0.0):
    masks = Segmentation(
        lungs=chest.lungs,
        opacities=opacities.astype(np.uint8),
        accuracy=Accuracy(0, 0.5, (0, 1, 1)),
        confidence_at=lambda voxels: np.full(len(voxels), confidence),
        may_miss_haze=True,
        other_findings=np.zeros_like(chest.lungs),
        other_ml={OtherFinding.POSSIBLE_LUNG: {Side.RIGHT: non_aerated_ml, Side.LEFT: 0}},
        orientation_flags=(),
        continuity=Continuity.VOLUME,
        warnings=[],
        probabilities=Probabilities(None, None, None, None, None),
    )
    return measure(
        Inputs(chest.scan, Methods(Unsupervised(), Spcnn()), Options(), lobe_model=read_model(SHIPPED_LOBES, "lobes")),
        masks,
    )


def test_a_confident_opacity_is_mild_however_small_its_share():
    result = measured(phantom(0, 0), ball(phantom(0, 0), *SPOT), 0.95)
    assert result.involvement_percent["right"] < 0.15
    assert (result.grade, result.possible_grades) == ("MiNCP", ["MiNCP"])
    assert f"{result.lesions[0]['volume_ml']:g} mL" in findings_paragraph(result)


def test_a_doubtful_opacity_is_shown_and_named_and_leaves_mild_possible():
    result = measured(phantom(0, 0), ball(phantom(0, 0), *SPOT), 0.4)
    assert (result.grade, result.possible_grades) == ("NOR", ["NOR", "MiNCP"])
    assert result.opacities.any() and result.notices[0]["code"] == "indeterminate_opacity"
    assert "may not be pneumonia" in findings_paragraph(result)


def test_the_calibration_may_hide_a_speck_but_never_a_lobe():
    evidence = np.log([[1], [40], [400], [400]])
    assert bounded(np.array([0.05, 0.05, 0.05, 1]), evidence, 4000) == pytest.approx([0.05, 0.2, 0.7, 0.99])


def test_a_large_doubtful_opacity_is_never_nor():
    result = measured(phantom(12, 0), phantom(12, 0).opacities, 0.4)
    assert result.grade is None and "12.0% of a lung is marked" in result.not_graded_because


@pytest.mark.parametrize(
    ("percent", "non_aerated_ml", "grade"),
    [(0, 20, "NOR"), (0, 300, None), (12, 300, "MiNCP"), (22, 300, None), (45, 500, None), (60, 900, "SeNCP")],
)
def test_lung_that_may_be_non_aerated_withholds_the_grade_only_if_it_would_raise_it(percent, non_aerated_ml, grade):
    result = measured(phantom(percent, 0), phantom(percent, 0).opacities, non_aerated_ml=non_aerated_ml)
    assert result.grade == grade
    assert grade or f"{non_aerated_ml} mL beside the right lung" in result.not_graded_because


@pytest.mark.parametrize(("percent", "grade"), [(0, None), (30, None), (60, "SeNCP")])
def test_haze_that_is_left_unmarked_withholds_any_grade_but_the_highest(percent, grade):
    chest = phantom(percent, 0)
    hazy = replace(chest, hu=(chest.hu + 200 * (chest.lungs > 0)).astype(np.int16))
    assert measured(hazy, chest.opacities).grade == grade


def test_the_shipped_segmenter_is_sure_of_one_small_patch():
    healthy = phantom(0, 0)
    patch = ball(healthy, SPOT[0], 12)
    result = analyzed(replace(healthy, hu=(healthy.hu + 250 * patch * (healthy.hu < -600)).astype(np.int16)))
    assert result.grade == "MiNCP" and result.involvement_percent["right"] < 0.4
    assert np.linalg.norm(np.subtract(result.lesions[0]["position_lps_mm"], SPOT[0][::-1])) < 6

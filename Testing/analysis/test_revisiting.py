from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib import api
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.revisiting import revisit
from CovidScreenLib.core.progress import silent
from CovidScreenLib.core.vocabulary import Grade, Lobe
from CovidScreenLib.scans.phantom import make_phantom


@pytest.fixture(scope="module")
def analysed():
    chest = make_phantom(40, 3, spacing=(10, 4, 4))
    masks = Options(lungs=chest.grid.image(chest.lungs), opacities=chest.grid.image(chest.opacities))
    inputs = api.read(chest.image, masks, silent)
    return api.analyze_inputs(inputs, (), silent), inputs


def test_the_grade_stands_and_only_the_present_3d_cnn_may_disagree(analysed):
    result, inputs = analysed
    outdated = "The 3D-CNN favours SeNCP (100%), but the measured grade is MiNCP. Check the overlay."
    earlier = replace(result, grade=Grade.MILD, probabilities={"SeNCP": 1.0}, warnings=["Kept.", outdated])
    earlier = replace(earlier, models={"grader": "another"})
    now = revisit(earlier, inputs)
    assert (now.grade, now.probabilities) == (Grade.MILD, pytest.approx(result.probabilities))
    assert [warning.split(" (")[0] for warning in now.warnings] == ["Kept.", "The 3D-CNN favours MoNCP"]


def test_a_lobe_with_only_small_doubtful_opacities_scores_nothing(analysed):
    result, inputs = analysed
    lesions = [lesion | {"confident": lesion["lung"] == "right", "confidence": 0.5} for lesion in result.lesions[:20]]
    earlier = replace(result, lesions=lesions)
    lobes = np.array([0, Lobe.RIGHT_UPPER, Lobe.LEFT_UPPER], np.uint8)[result.lungs]

    def scores(analysis):
        return sorted(row["score"] for row in revisit(analysis, replace(inputs, lobes=lobes)).lobes["by_lobe"])

    assert (scores(result), scores(earlier)) == ([1, 3], [0, 3])

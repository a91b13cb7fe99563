from dataclasses import replace

import pytest

from CovidScreenLib import analyze
from CovidScreenLib.core.installation import SHIPPED_GRADER
from CovidScreenLib.networks.attention import grader_attention
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.training.grader.progressive import GraderSettings
from Testing.phantoms import shown_to

SPACING = (10, 2.5, 2.5)


def favoured(probabilities):
    return max(probabilities, key=probabilities.get)


def test_it_is_small_and_says_what_it_is():
    assert SHIPPED_GRADER.stat().st_size <= 5e6
    assert "Not validated on a clinically graded cohort" in read_model(SHIPPED_GRADER, "grader").provenance["summary"]


@pytest.mark.parametrize(
    ("right", "left", "grade"), [(0, 0, "NOR"), (12, 0, "MiNCP"), (5, 38, "MoNCP"), (70, 30, "SeNCP")]
)
def test_it_grades_the_phantom_and_looks_at_its_opacities(right, left, grade):
    phantom = make_phantom(right, left, spacing=SPACING)
    grader, prepared = shown_to(SHIPPED_GRADER, phantom)
    assert favoured(grader.by_class(prepared, "cpu", [])) == grade
    heat, opaque = grader_attention(grader, prepared, phantom.lungs, "cpu"), phantom.opacities > 0
    if opaque.any():
        assert heat[opaque].mean() > 2 * heat[(phantom.lungs > 0) & ~opaque].mean()
    else:
        assert heat.max() < 0.3


def test_a_gpu_pays_for_the_papers_size_but_not_for_it():
    shipped = read_model(SHIPPED_GRADER, "grader")
    large = replace(shipped, settings=shipped.settings | {"input": GraderSettings("paper").spec().stored()})
    assert (TrainedGrader(shipped).gpu_pays, TrainedGrader(large).gpu_pays) == (False, True)


@pytest.mark.parametrize(("scan", "grade"), [("chests/normal_001.nii.gz", "NOR"), ("dicom/covid_P001", "MiNCP")])
def test_real_chests(shared_data, scan, grade):
    assert favoured(analyze(shared_data / scan).probabilities) == grade

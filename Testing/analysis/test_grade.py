import pytest

from CovidScreenLib.analysis.grade import disagreement, grade_of, meaning_of, possible_grades
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.segmentation.accuracy import Accuracy

BY_LESION = Accuracy(
    0, 1.0, (0, 1, 1), ({"diameter_mm": 24, "contrast_hu": 100}, {"diameter_mm": 8, "contrast_hu": 400})
)


@pytest.mark.parametrize(
    ("percent", "grade"), [(0.01, "MiNCP"), (25, "MiNCP"), (25.01, "MoNCP"), (50, "MoNCP"), (50.01, "SeNCP")]
)
def test_a_confident_opacity_rules_nor_out_and_a_boundary_value_gets_the_lower_grade(percent, grade):
    assert grade_of(percent, True) == grade


@pytest.mark.parametrize(("percent", "grade"), [(0, "NOR"), (2, "NOR"), (30, "MoNCP"), (60, "SeNCP")])
def test_doubt_in_the_opacities_never_hides_their_extent(percent, grade):
    assert grade_of(percent, False) == grade


def test_nor_states_what_the_method_finds():
    assert meaning_of(Grade.NOR, Accuracy(0.4)) == "no opacity above the detection limit of 0.4%"
    assert meaning_of(Grade.NOR, BY_LESION).endswith("reliably found from 8 mm at +400 HU or 24 mm at +100 HU")


def test_the_range_names_every_grade_that_it_reaches():
    accuracy = Accuracy(0.5, 1.0)
    assert accuracy.range_of(16) == [12, 20] and accuracy.range_of(100) == [90, 100]
    assert possible_grades(16, True, True, accuracy) == ["MiNCP"]
    assert possible_grades(24, True, True, accuracy) == ["MiNCP", "MoNCP"]
    assert possible_grades(1, True, True, accuracy) == ["NOR", "MiNCP"]
    assert possible_grades(0.01, False, False, accuracy) == ["NOR"]


def test_a_doubtful_opacity_leaves_both_grades_open_and_a_confident_one_does_not():
    assert possible_grades(0.05, False, True, BY_LESION) == ["NOR", "MiNCP"]
    assert possible_grades(0.05, True, True, BY_LESION) == ["MiNCP"]


def test_disagreement_with_four_and_two_classes():
    assert disagreement(Grade.MILD, {"NOR": 0.1, "MiNCP": 0.9}) is None
    assert disagreement(Grade.SEVERE, {"NOR": 0.1, "NCP": 0.9}) is None
    assert "favours NCP (90%)" in disagreement(Grade.NOR, {"NOR": 0.1, "NCP": 0.9})
    assert "measured grade is MiNCP" in disagreement(Grade.MILD, {"MiNCP": 0.3, "MoNCP": 0.7})

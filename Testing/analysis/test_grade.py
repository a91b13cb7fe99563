import pytest

from CovidScreenLib.analysis.grade import Accuracy, disagreement, grade_of, meaning_of, possible_grades
from CovidScreenLib.vocabulary import Grade


@pytest.mark.parametrize(
    ("percent", "grade"),
    [(0, "NOR"), (0.4, "NOR"), (0.41, "MiNCP"), (25, "MiNCP"), (25.01, "MoNCP"), (50, "MoNCP"), (50.01, "SeNCP")],
)
def test_a_boundary_value_gets_the_lower_grade(percent, grade):
    assert grade_of(percent, 0.4) == grade


def test_nor_states_its_limit():
    assert meaning_of(Grade.NOR, 0.4) == "no opacity above the detection limit of 0.4%"


def test_the_range_names_every_grade_that_it_reaches():
    accuracy = Accuracy(0.5, 1.0)
    assert accuracy.range_of(16) == [12, 20] and accuracy.range_of(100) == [90, 100]
    assert possible_grades(16, accuracy) == ["MiNCP"]
    assert possible_grades(24, accuracy) == ["MiNCP", "MoNCP"]
    assert possible_grades(1, accuracy) == ["NOR", "MiNCP"]
    assert possible_grades(0.01, accuracy) == ["NOR"]


def test_disagreement_with_four_and_two_classes():
    assert disagreement(Grade.MILD, {"NOR": 0.1, "MiNCP": 0.9}) is None
    assert disagreement(Grade.SEVERE, {"NOR": 0.1, "NCP": 0.9}) is None
    assert "favours NCP (90%)" in disagreement(Grade.NOR, {"NOR": 0.1, "NCP": 0.9})
    assert "measured grade is MiNCP" in disagreement(Grade.MILD, {"MiNCP": 0.3, "MoNCP": 0.7})

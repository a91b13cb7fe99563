import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from CovidScreenLib.analysis.grade import (
    GradeEvidence,
    Opinion,
    confident_from,
    decide,
    grade_of,
    meaning_of,
    possible_grades,
)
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
    assert meaning_of(Grade.NOR, BY_LESION).endswith(
        "reliably found from 8 mm if 400 HU denser than lung, or 24 mm if 100 HU denser than lung"
    )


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


def verdict_on(percent, pneumonia, decides=True, confidence=0.9):
    opinion = Opinion({"NOR": 1 - pneumonia, "MiNCP": 0, "MoNCP": 0, "SeNCP": pneumonia}, decides)
    least = confident_from(opinion, percent, confidence) if decides else 0.7
    lesions = [{"lung": "left", "lobe": None, "volume_ml": 20 * percent}] if percent else []
    return decide(GradeEvidence(percent, lesions, bool(percent) and confidence >= least, least, BY_LESION, opinion))


@pytest.mark.parametrize(
    ("percent", "pneumonia", "confidence", "grade", "possible", "codes"),
    [
        (3, 0.05, 0.99, "NOR", ["NOR"], ["other_opacity"]),
        (3, 0.4, 0.99, "NOR", ["NOR", "MiNCP"], ["indeterminate_opacity"]),
        (3, 0.6, 0.99, "MiNCP", ["NOR", "MiNCP"], ["indeterminate"]),
        (0.2, 0.9, 0.3, "MiNCP", ["MiNCP"], []),
        (0, 0.9, 0, "NOR", ["NOR", "MiNCP"], ["indeterminate"]),
        (12, 0.01, 0.3, "MiNCP", ["MiNCP"], []),
        (40, 0.01, 0.99, "MoNCP", ["MoNCP"], []),
    ],
)
def test_the_3d_cnn_says_whether_and_the_masks_how_much(percent, pneumonia, confidence, grade, possible, codes):
    verdict = verdict_on(percent, pneumonia, confidence=confidence)
    assert (verdict.grade, verdict.possible_grades) == (grade, possible)
    assert [warning.code for warning in verdict.warnings] == codes


def test_without_a_validated_3d_cnn_the_masks_decide():
    assert verdict_on(3, 0.05, decides=False).grade == "MiNCP"
    assert verdict_on(0.5, 0.95, decides=False, confidence=0.3).grade == "NOR"
    assert verdict_on(3, 0.05, decides=False, confidence=0.3).not_graded_because.code == "uncertain_opacities"


@settings(derandomize=True, deadline=None)
@given(some.floats(0, 100), some.floats(0, 1), some.booleans(), some.floats(0.2, 0.99))
def test_the_probabilities_never_deny_the_grade(percent, pneumonia, decides, confidence):
    verdict = verdict_on(round(percent, 2), pneumonia, decides, confidence)
    if verdict.grade:
        assert verdict.probabilities[verdict.grade] == pytest.approx(max(verdict.probabilities.values()), abs=0.01)
        assert sum(verdict.probabilities.values()) == pytest.approx(1) and min(verdict.probabilities.values()) >= 0
        assert verdict.grade in verdict.possible_grades

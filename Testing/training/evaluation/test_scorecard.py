import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from CovidScreenLib.training.evaluation.scorecard import Predictions, measure
from CovidScreenLib.training.evaluation.scores import class_weights, macro_auc


def from_confusion(matrix):
    truth, called = np.repeat(np.argwhere(np.ones_like(matrix)), np.ravel(matrix), axis=0).T
    return Predictions("abcd"[: len(matrix)], truth, np.eye(len(matrix))[called], np.arange(len(truth)))


def test_hasans_binary_result():
    figures = measure(from_confusion([[167, 87], [8, 848]]))
    assert (figures["accuracy"], figures["balanced_accuracy"]) == pytest.approx((0.914, 0.824), abs=5e-4)
    ill = figures["per_class"]["b"]
    assert [ill[name] for name in ("recall", "specificity", "precision", "npv", "f1", "mcc")] == pytest.approx(
        [848 / 856, 167 / 254, 848 / 935, 167 / 175, 1696 / 1791, figures["mcc"]]
    )
    assert figures["calibration_error"] == pytest.approx(95 / 1110)
    assert figures["intervals"]["accuracy"] == pytest.approx([0.898, 0.931], abs=0.004)


def test_kappa_weighs_far_errors_more():
    near, far = (
        measure(from_confusion(m), True) for m in ([[4, 1, 0], [0, 5, 0], [0, 0, 5]], [[4, 0, 1], [0, 5, 0], [0, 0, 5]])
    )
    assert (near["off_by_two"], far["off_by_two"]) == (0, 1)
    assert (near["quadratic_kappa"], far["quadratic_kappa"]) == pytest.approx((18 / 19, 0.8))


def test_copies_within_a_patient_do_not_narrow_the_interval():
    single = from_confusion([[8, 2], [3, 7]])
    assert measure(single.where(np.repeat(np.arange(20), 10)))["intervals"] == measure(single)["intervals"]


def test_one_class_alone_has_no_auc():
    figures = measure(from_confusion([[3, 1], [0, 0]]), ordered=True)
    assert (figures["auc"], figures["per_class"]["b"]["recall"], figures["accuracy"]) == (None, None, 0.75)


def test_auc_matches_scikit_learn_with_ties():
    random = np.random.default_rng(0)
    truth, counts = random.integers(3, size=200), random.multinomial(4, [1 / 3] * 3, 200)
    assert macro_auc(truth, counts / 4) == pytest.approx(roc_auc_score(truth, counts / 4, multi_class="ovr"))


def test_mosmeds_class_weights():
    assert class_weights(np.repeat([0, 1], [254, 856]), 2) == pytest.approx([2.185, 0.648], abs=5e-4)


def test_a_class_that_is_never_called_and_one_that_is_absent():
    figures = measure(from_confusion([[3, 0, 1], [2, 0, 0], [0, 0, 0]]))
    never, absent = figures["per_class"]["b"], figures["per_class"]["c"]
    assert [never[name] for name in ("cases", "recall", "precision", "f1", "mcc", "auc")] == [2, 0, None, 0, None, 0.5]
    assert [absent[name] for name in ("cases", "recall", "precision", "npv", "auc")] == [0, None, 0, 1, None]
    expected = {"balanced_accuracy": 3 / 8, "weighted_precision": 0.4, "weighted_f1": 4 / 9, "auc": 7 / 16, "brier": 1}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)

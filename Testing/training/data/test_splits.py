from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.data.splits import check_parts, folds_of, record_of, split, unseen


def entries_of(pairs):
    return [Entry(Path(), label, str(patient), "", {"fingerprint": str(n)}) for n, (label, patient) in enumerate(pairs)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 15)), min_size=1), st.integers(0, 99))
def test_no_patient_is_in_two_parts_and_nothing_is_lost(pairs, seed):
    parts = split(entries_of(pairs), (0.6, 0.2, 0.2), seed)
    assert sum(map(len, parts)) == len(pairs)
    assert sum(len({entry.patient for entry in part}) for part in parts) == len({patient for _, patient in pairs})


def test_folds_keep_mosmeds_class_shares():
    labels = ["NOR"] * 254 + ["MiNCP"] * 684 + ["MoNCP"] * 125 + ["SeNCP"] * 47
    for rest, test in folds_of(entries_of(zip(labels, range(1110), strict=True)), 5, 0):
        counts = Counter(entry.label for entry in test)
        assert len(rest) + len(test) == 1110
        assert all(abs(counts[label] - total / 5) < 1 for label, total in Counter(labels).items())


def test_a_rare_class_goes_to_training_first():
    training, validation = split(entries_of(zip("aabbc", range(5), strict=True)), (0.85, 0.15), 0)
    assert [sorted(entry.label for entry in part) for part in (training, validation)] == [list("abc"), list("ab")]
    told = []
    check_parts("abc", training, validation, told.append)
    assert "too few patients of c" in told[0]
    with pytest.raises(Refusal, match="too few"):
        check_parts("abc", training, [], told.append)


def test_only_patients_that_a_model_never_saw_are_scored():
    learnt, sibling, validated, fresh = entries_of(zip("aaaa", (1, 1, 2, 3), strict=True))
    record = record_of([learnt], [validated])
    assert unseen([learnt, sibling, validated, fresh], record)[0] == [fresh]
    fair, remarks = unseen([learnt, sibling, validated], record)
    assert fair == [validated]
    assert "flatter" in remarks[0]
    with pytest.raises(Refusal, match="every one"):
        unseen([learnt, sibling], record)

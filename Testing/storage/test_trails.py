from pathlib import PurePosixPath

from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib.storage.trails import as_trail, checks_of, clear_end, follow, leads_to, trail_to

NAMES = st.sampled_from(["p1", "p1.nii.gz", "Doe_Jane", "*3fa", "e\u0301", "肺", "a b.c"])


def test_a_trail_finds_its_file_after_a_move_and_holds_no_name(tmp_path):
    for name in ("Doe_Jane", "Roe_John"):
        (tmp_path / "site" / name).mkdir(parents=True)
        (tmp_path / "site" / name / "ct.nii").touch()
    (tmp_path / "site/out").mkdir()
    trail = trail_to(tmp_path / "site/Doe_Jane/ct.nii", tmp_path / "site/out")
    moved = (tmp_path / "site").rename(tmp_path / "elsewhere")
    assert [path.resolve() for path in follow(trail, moved / "out")] == [moved / "Doe_Jane/ct.nii"]
    assert "Doe" not in trail and "ct" not in trail


def test_a_check_cannot_confirm_a_record_number():
    guesses = [as_trail(PurePosixPath(f"MRN{number}")) for number in range(20_000)]
    assert guesses.count(guesses[0]) > 1


def test_only_what_is_in_the_cases_name_stays_readable():
    trail = as_trail(PurePosixPath("Doe_Jane/visit/ct.nii.gz"), known="visit_ct")
    assert clear_end(trail) == "visit/ct.nii.gz" and trail.startswith("*")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(NAMES, min_size=1, max_size=3), NAMES)
def test_a_path_is_matched_by_any_trail_to_it(parts, known):
    path = PurePosixPath(*parts)
    trail = as_trail(path, known)
    assert leads_to(trail, path) and not leads_to(trail, path / "more")
    assert "*3fa" in parts or checks_of(trail) == checks_of(str(path))

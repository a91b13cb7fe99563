"""No kill, rerun or rename loses a reader's work."""

import random
import shutil

import pytest
import SimpleITK as sitk

from CovidScreenLib import open_review
from CovidScreenLib.storage.swap import STAGING
from Testing.cohort.batches import cells, correct, result, run
from Testing.dicom_writer import write_dicom_series
from Testing.storage.kills import restore, states_during
from Testing.storage.snapshots import snapshot

pytestmark = pytest.mark.usefixtures("only_the_table")


def seen_in_review(root, name):
    case = open_review(root / "out").case(name)
    return case.state, case.findings.involvement_percent["total"]


def assert_settled(root, name, expected):
    """The table, the folder and the review tell the same, and nothing is left half done."""
    state, percent = expected
    assert seen_in_review(root, name) == expected
    assert (cells(root, "review")[name], float(cells(root, "total_percent")[name])) == (state, percent)
    assert result(root / "out" / name)["involvement_percent"]["total"] == percent
    assert not list((root / "out").rglob(STAGING))


def distinct(states):
    """Less those that differ only in files that were still being written, which are thrown away unread."""

    def lasting(state):
        files, folders = state
        is_scratch = lambda name: ".partial-" in str(name) or f"{STAGING}/new/" in str(name)  # noqa: E731
        return str([[item for item in files.items() if not is_scratch(item[0])], [*map(is_scratch, folders)]])

    return list({lasting(state): state for state in states}.values())


def test_a_kill_at_every_file_operation_of_a_correction_leaves_the_old_state_or_the_new(tmp_path, add_scan):
    add_scan("a.nii.gz")
    run(tmp_path)
    review, out = open_review(tmp_path / "out"), tmp_path / "out"
    old, new = ("corrected", correct(review, "a", 11).findings.involvement_percent["total"]), ("corrected", 12)
    states = states_during(lambda: correct(review, "a", 12), out)
    outcomes, rerun = [], distinct(states)
    for state in states:
        restore(state, out)
        outcomes.append(seen_in_review(tmp_path, "a"))
        if state in rerun:
            run(tmp_path)
            assert_settled(tmp_path, "a", outcomes[-1])
    assert outcomes == [old] * outcomes.count(old) + [new] * outcomes.count(new)
    assert min(outcomes.count(old), outcomes.count(new)) > 10


def test_a_kill_at_every_file_operation_of_a_rerun_keeps_the_correction_and_no_name(tmp_path, small_phantoms):
    write_dicom_series(small_phantoms["right"].image, tmp_path / "scans/a", PatientID="MRN884421")
    run(tmp_path)
    correct(open_review(tmp_path / "out"), "a", 11)
    states = states_during(lambda: run(tmp_path, identify=True, overwrite=True), tmp_path / "out")
    assert cells(tmp_path, "patient_id") == {"a": "MRN884421"}
    rerun = distinct(states)[::3]
    for state in states:
        restore(state, tmp_path / "out")
        assert seen_in_review(tmp_path, "a") == ("corrected", 11)
        if state in rerun:
            run(tmp_path)
            assert_settled(tmp_path, "a", ("corrected", 11))
            assert [name for name, content in snapshot(tmp_path / "out").items() if b"MRN884421" in content] == []


class Site:
    """Does what a site might, and knows what it should find: for each scan, the steps that are in force."""

    def __init__(self, root, add_scan, seed):
        self.root, self.add_scan, self.random = root, add_scan, random.Random(seed)
        self.scans, self.steps = {"a": "right", "b": "left"}, {"right": [], "left": []}
        self.numbers = iter(range(20, 99))
        for name, side in self.scans.items():
            add_scan(f"{name}.nii.gz", side)
        self.automatic = {self.scans[name]: row["total_percent"] for name, row in run(root)[0].items()}

    def expected(self, name):
        steps = self.steps[self.scans[name]]
        corrections = [step for step in steps if isinstance(step, int)]
        approved = "corrected" if corrections else "accepted"
        state = "unreviewed" if not steps else "rejected" if steps[-1] == "reject" else approved
        return state, corrections[-1] if corrections else self.automatic[self.scans[name]]

    def review(self, name):
        review, steps = open_review(self.root / "out"), self.steps[self.scans[name]]
        step = self.random.choice(["accept", "reject", next(self.numbers), *["undo"] * bool(steps)])
        count = len(review.history(name))
        self.perhaps_killed(
            lambda: getattr(review, step)(name) if isinstance(step, str) else correct(review, name, step)
        )
        if len(open_review(self.root / "out").history(name)) > count:
            steps.pop() if step == "undo" else steps.append(step)

    def rename(self, name):
        new = f"p{next(self.numbers)}"
        (self.root / f"scans/{name}.nii.gz").rename(self.root / f"scans/{new}.nii.gz")
        self.scans[new] = self.scans.pop(name)
        if self.random.random() < 0.5:
            (self.root / "out" / name).rename(self.root / "out" / new)
        self.rerun(new)

    def copy(self, name):
        """In another format, and in place of any earlier copy."""
        sitk.WriteImage(sitk.ReadImage(self.root / f"scans/{name}.nii.gz"), self.root / "scans/copy.nrrd")
        self.scans["copy"] = self.scans[name]
        self.rerun(name)

    def delete_result(self, name):
        shutil.rmtree(self.root / "out" / name)
        self.rerun(name)

    def rerun(self, _):
        options = {"overwrite": self.random.random() < 0.5, "identify": self.random.random() < 0.3}
        self.perhaps_killed(lambda: run(self.root, **options))
        run(self.root, **options)
        for name in self.scans:
            if name != "copy" or self.steps[self.scans[name]]:  # Else it may be outdated, as another scan's place.
                assert_settled(self.root, name, self.expected(name))

    def perhaps_killed(self, work):
        if self.random.random() < 0.6:
            work()
        elif states := states_during(work, self.root / "out"):
            restore(self.random.choice(states), self.root / "out")


@pytest.mark.parametrize("seed", [0, 1])
def test_any_run_of_reruns_renames_corrections_and_kills_keeps_every_step(tmp_path, add_scan, seed):
    site = Site(tmp_path, add_scan, seed)
    for action in site.random.sample(["review"] * 10 + ["rename", "rerun"] * 2 + ["copy", "delete_result"], 16):
        name = site.random.choice(sorted(site.scans.keys() - {"copy"}))
        getattr(site, action)(name)
        for name in site.scans.keys() - {"copy"}:
            assert seen_in_review(tmp_path, name) == site.expected(name)
    site.rerun(None)
    assert any(site.steps.values())

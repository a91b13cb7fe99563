"""Several files replaced as one, whatever the system or another program does."""

import errno
import fcntl
import os
from pathlib import Path

import pytest

from CovidScreenLib import Refusal
from CovidScreenLib.core import files
from CovidScreenLib.storage.folder import LEDGER, OutputFolder, locked, recover
from CovidScreenLib.storage.swap import EARLIER_STAGING, KEPT
from Testing.storage.kills import restore, states_during
from Testing.storage.snapshots import snapshot

NAMES = ("report", "only_old", "only_new", "mask", "done")


def write(folder, version, overwrite=False):
    with OutputFolder(folder, NAMES, overwrite).writing() as staging:
        for name in ("report", f"only_{version}", "mask", "done"):
            (staging / name).write_text(version)


def test_a_kill_at_any_moment_even_of_the_recovery_leaves_the_old_files_or_the_new(tmp_path):
    out = tmp_path / "out"
    write(out, "old")
    (out / "mask").write_text("the reader's")
    old = snapshot(out)
    states = states_during(lambda: write(out, "new", overwrite=True), out)
    new = snapshot(out)
    assert (new[f"{KEPT}/1/mask"], new["mask"], "only_old" in new) == (b"the reader's", b"new", False)

    outcomes = []
    for number, state in enumerate(states):
        shown = {name: content for name, content in state[0].items() if name in NAMES}
        assert "done" not in shown or shown.items() <= old.items() or shown.items() <= new.items()
        restore(state, out)
        recovering = states_during(lambda: recover(out), out)
        outcomes.append([old, new].index(snapshot(out)))
        for later in recovering[number % 4 :: 4]:
            restore(later, out)
            recover(out)
            assert snapshot(out) == [old, new][outcomes[-1]]
    assert outcomes == sorted(outcomes) and min(outcomes.count(0), outcomes.count(1)) > 5


@pytest.mark.parametrize("moves", range(11))
def test_ctrl_c_leaves_the_old_files_or_the_new_at_once(tmp_path, monkeypatch, moves):
    write(tmp_path, "old")
    rename, done = os.replace, []

    def interrupted(*paths):
        done.append(paths)
        if len(done) == moves + 1:
            raise KeyboardInterrupt
        rename(*paths)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    recover(tmp_path)  # Ctrl-C may fall within the completion itself.
    assert len({content for name, content in snapshot(tmp_path).items() if name != LEDGER}) == 1


@pytest.fixture
def held_open(monkeypatch):
    """As on Windows: `report` cannot be renamed for the next so many attempts."""
    rename, attempts = os.replace, []

    def refusing(source, target):
        if Path(source).name == "report" and attempts:
            attempts.pop()
            raise PermissionError(errno.EACCES, "It is being used by another process")
        rename(source, target)

    monkeypatch.setattr(files, "RETRY_AFTER_SECONDS", (0, 0, 0))
    monkeypatch.setattr(os, "replace", refusing)
    return lambda count: attempts.extend(range(count))


def test_a_brief_hold_is_waited_for_and_an_open_file_is_named(tmp_path, held_open):
    held_open(3)
    write(tmp_path, "old")
    before = snapshot(tmp_path)
    held_open(4)
    with pytest.raises(Refusal, match=r"report cannot be written.*close it"):
        write(tmp_path, "new")
    assert snapshot(tmp_path) == before and before["report"] == b"old"


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP])
def test_a_share_without_locks_is_written_to_by_one_run_at_a_time(tmp_path, monkeypatch, number):
    def unsupported(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with locked(tmp_path, 0), pytest.raises(Refusal, match="Another run is writing"), locked(tmp_path, 0):
        pass
    write(tmp_path, "new")
    assert (tmp_path / "done").read_text() == "new"


def test_a_swap_that_712be70_left_half_done_gives_its_files_back(tmp_path):
    (tmp_path / EARLIER_STAGING / "earlier").mkdir(parents=True)
    (tmp_path / EARLIER_STAGING / "earlier/done").write_text("corrected")
    (tmp_path / EARLIER_STAGING / "done").write_text("new")
    recover(tmp_path)
    assert snapshot(tmp_path) == {"done": b"corrected"}

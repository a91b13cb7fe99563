"""What a kill would leave in a folder, at every moment of some work."""

import builtins
import io
import os
import shutil
import threading

import pytest

from Testing.storage.snapshots import snapshot

CHANGING = [(os, "replace"), (os, "rename"), (os, "unlink"), (os, "mkdir"), (os, "rmdir"), (os, "fsync")]
OPENING = [(io, "open"), (builtins, "open")]


def states_during(work, folder):
    """The folder's files and sub-folders before and after each file operation. A killed process cleans up nothing."""
    states, lock, looking = [], threading.RLock(), []

    def look():
        with lock:
            if not looking:
                looking.append(True)
                state = (
                    snapshot(folder),
                    sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_dir()),
                )
                if state not in states[-1:]:
                    states.append(state)
                looking.clear()

    def watched(function, changes):
        def call(*arguments, **keywords):
            if not changes(*arguments, **keywords):
                return function(*arguments, **keywords)
            with lock:
                look()
                value = function(*arguments, **keywords)
                look()
            return value

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, name in CHANGING:
            patch.setattr(module, name, watched(getattr(module, name), lambda *_, **__: True))
        for module, name in OPENING:
            patch.setattr(module, name, watched(getattr(module, name), lambda _, mode="r", *__, **___: "w" in mode))
        work()
    return states


def restore(state, folder):
    files, folders = state
    shutil.rmtree(folder, ignore_errors=True)
    for inner in (".", *folders):
        (folder / inner).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)

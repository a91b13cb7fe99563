"""The folders and files under a folder, each once, and whatever is not entered."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from CovidScreenLib.core.files import identity_of
from CovidScreenLib.storage.folder import STAGING

HIDDEN_PREFIXES = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")
DEEPEST_LEVEL = 40
"""Archives nest five or six folders deep, so anything past this is an accident, such as a folder copied into itself."""


@dataclass
class Tree:
    files: dict[Path, list[Path]] = field(default_factory=dict)
    """The visible files of each folder that was entered, sorted."""
    closed: dict[Path, str] = field(default_factory=dict)
    """Folders that may hold scans but cannot be searched, each with a sentence of why."""
    passed_over: dict[Path, str] = field(default_factory=dict)
    """With the reason."""


def read_tree(root: Path, left_out: Callable[[Path], str | None] = lambda folder: None) -> Tree:
    """Links are followed last, so a folder is known by its own name. `left_out` gives a reason to skip a folder."""
    tree = Tree()
    seen = {identity_of(folder) for folder in root.resolve().parents}
    waiting = deque([(root, 0)])
    while waiting:
        folder, level = waiting.popleft()
        if (identity := identity_of(folder)) in seen:
            tree.passed_over[folder] = "a link that loops, or leads to a folder that is searched already"
        elif level and (reason := left_out(folder)):
            tree.passed_over[folder] = reason
        elif level > DEEPEST_LEVEL:
            seen.add(identity)
            tree.closed[folder] = f"It lies more than {DEEPEST_LEVEL} folders deep, and is not searched. Move it up."
        else:
            seen.add(identity)
            for inner in reversed(_enter(folder, tree)):
                (waiting.append if inner.is_symlink() else waiting.appendleft)((inner, level + 1))
    return tree


def _enter(folder: Path, tree: Tree) -> list[Path]:
    """Notes the folder's files in `tree`, and returns its sub-folders."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if entries:
            os.lstat(entries[0])  # A folder may show its names and yet forbid all access to them.
    except OSError as error:
        tree.closed[folder] = f"The folder {folder.name} cannot be read: {error.strerror or error}."
        return []
    tree.files[folder] = []
    folders: list[Path] = []
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(HIDDEN_PREFIXES):
            tree.passed_over[path] = "hidden"
        elif entry.name == STAGING:
            tree.passed_over[path] = "CovidScreen's own output"
        else:
            (folders if _is_folder(entry) else tree.files[folder]).append(path)
    return folders


def _is_folder(entry: os.DirEntry) -> bool:
    with suppress(OSError):  # As for a link to itself.
        return entry.is_dir()
    return False

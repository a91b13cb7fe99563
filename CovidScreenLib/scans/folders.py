"""The files under a folder, each once, and an account of whatever was not looked into."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from CovidScreenLib.core.files import identity_of
from CovidScreenLib.core.notices import Refusal

HIDDEN_PREFIXES = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")
"""What operating systems and network drives keep for themselves. It never holds a user's files."""
DEEPEST_LEVEL = 40
"""Archives nest five or six folders deep, so anything past this is an accident, such as a folder copied into itself."""
_NAMED_LIKE_SLICES = re.compile(r"\d|dcm|dicom", re.IGNORECASE)


@dataclass
class Tree:
    files: dict[Path, list[Path]] = field(default_factory=dict)
    """All that is visible and no folder, sorted, for each folder that was entered. Broken links are among them."""
    closed: dict[Path, str] = field(default_factory=dict)
    """Folders that may hold scans but cannot be searched, each with the cause."""
    passed_over: dict[Path, str] = field(default_factory=dict)
    """With the reason."""
    loops: list[Path] = field(default_factory=list)
    """The links that were passed over because they lead back to a folder above them."""


@dataclass(frozen=True)
class FolderContents:
    files: list[Path]
    unreadable: dict[Path, str]
    """Folders and links behind which there may be more files, each with the cause."""
    loops: list[Path]

    def require_whole(self) -> None:
        for path, cause in self.unreadable.items():
            raise Refusal("unreadable", "{folder} cannot be read: {cause}.", folder=path, cause=cause)


def read_tree(root: Path, left_out: Callable[[Path], str | None] = lambda folder: None) -> Tree:
    """Links are followed last, so a folder is known by its own name. `left_out` gives a reason to skip a folder."""
    tree = Tree()
    seen = {identity_of(folder) for folder in root.resolve().parents}
    waiting = deque([(root, 0)])
    while waiting:
        folder, level = waiting.popleft()
        if (identity := identity_of(folder)) in seen:
            tree.passed_over[folder] = "a link that loops, or leads to a folder that is searched already"
            if folder.parent.resolve().is_relative_to(folder.resolve()):
                tree.loops.append(folder)
        elif level and (reason := left_out(folder)):
            tree.passed_over[folder] = reason
        elif level > DEEPEST_LEVEL:
            seen.add(identity)
            tree.closed[folder] = f"It lies more than {DEEPEST_LEVEL} folders deep"
        else:
            seen.add(identity)
            for inner in reversed(_enter(folder, tree)):
                (waiting.append if inner.is_symlink() else waiting.appendleft)((inner, level + 1))
    return tree


def list_folder(root: Path) -> FolderContents:
    """The ordinary files at any depth, in a fixed order."""
    tree = read_tree(root)
    files, unreadable = [], dict(tree.closed)
    for path in (path for paths in tree.files.values() for path in paths):
        try:
            if stat.S_ISREG(path.stat().st_mode):
                files.append(path)
        except OSError as error:
            is_stray_link = isinstance(error, FileNotFoundError) and not _NAMED_LIKE_SLICES.search(path.name)
            if not is_stray_link:
                unreadable[path] = error.strerror or str(error)
    return FolderContents(files, unreadable, tree.loops)


def files_under(folder: Path) -> list[Path]:
    """The ordinary files at any depth, in a fixed order. Refused if some may be out of reach."""
    contents = list_folder(folder)
    contents.require_whole()
    return contents.files


def _enter(folder: Path, tree: Tree) -> list[Path]:
    """Notes the folder's files in `tree`, and returns its sub-folders."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if entries:
            os.lstat(entries[0])  # A folder may show its names and yet forbid all access to them.
    except OSError as error:
        tree.closed[folder] = error.strerror or str(error)
        return []
    tree.files[folder] = []
    folders: list[Path] = []
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(HIDDEN_PREFIXES):
            tree.passed_over[path] = "hidden"
        else:
            (folders if _is_folder(entry) else tree.files[folder]).append(path)
    return folders


def _is_folder(entry: os.DirEntry) -> bool:
    with suppress(OSError):  # As for a link to itself.
        return entry.is_dir()
    return False

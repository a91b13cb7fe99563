"""The files under a folder, as a batch sees them."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

HIDDEN_PREFIXES = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def walk(root: Path, left_out: Iterable[Path] = ()) -> Iterator[tuple[Path, list[Path] | None]]:
    """Each visible folder with its visible files, or with None if it cannot be listed. Links are followed."""
    closed = {path.resolve() for path in left_out} | {root.resolve()}
    try:
        with os.scandir(root) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    except OSError:
        yield root, None
        return
    visible = [(root / name, is_folder) for name, is_folder in entries if not name.startswith(HIDDEN_PREFIXES)]
    yield root, [path for path, is_folder in visible if not is_folder]
    for path, is_folder in visible:
        if is_folder and path.resolve() not in closed:
            yield from walk(path, closed)


def stamp(files: Iterable[Path]) -> str:
    """Changes when one of `files` is added, removed, rewritten or made readable. Reads no content, so it is quick."""
    digest = hashlib.sha256()
    for file in files:
        try:
            status = file.stat()
            digest.update(ascii((file.name, status.st_size, status.st_mtime_ns, os.access(file, os.R_OK))).encode())
        except OSError:
            digest.update(ascii(file.name).encode())
    return digest.hexdigest()


def stamp_image(file: Path) -> str:
    """The `stamp` of an image file, with the voxel files that lie beside a detached header."""
    if file.suffix.lower() not in (".mhd", ".nhdr"):
        return stamp([file])
    return stamp(sorted(other for other in file.parent.iterdir() if other.name.startswith(f"{file.stem}.")))

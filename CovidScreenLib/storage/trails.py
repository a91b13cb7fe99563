"""The way from one folder to a file, stored without the names along it, which are often patients'.

A trail is a relative path in which each name has become a check of three hexadecimal digits, as in `../*3fa/p1.nii.gz`.
That is enough to find the file again by listing the folders. It cannot confirm a guessed name, since one name in 4,096
has the same check. So a trail may lead to several files, and the caller tells them apart by their content.
"""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath

from CovidScreenLib.core.files import real_path

_CHECK = re.compile(r"\*[0-9a-f]{3}")
_EXTENSIONS = re.compile(r"(\.[A-Za-z]{2,4})(\.gz|\.zip)?$")


def trail_to(path: Path, start: Path) -> str:
    """It holds when the two move together. Only across Windows' drives is it absolute."""
    try:
        return as_trail(Path(os.path.relpath(real_path(path), real_path(start))))
    except ValueError:
        return as_trail(real_path(path))


def as_trail(path: PurePath, known: str = "") -> str:
    """Names that are part of `known`, such as a case's own name, give nothing away and stay as they are."""

    def stays(part: str) -> bool:
        stem = _EXTENSIONS.sub("", part)
        return part in ("..", path.anchor) or bool(stem and stem in known and not _CHECK.fullmatch(part))

    return type(path)(*(part if stays(part) else _check(part) for part in path.parts)).as_posix()


def follow(trail: str, start: Path) -> Iterator[Path]:
    """Every existing file or folder that the trail may lead to. A plain relative path is a trail too."""
    places = [start]
    for part in PurePath(trail).parts:
        places = [found for place in places for found in _inside(place, part)]
    return (place for place in places if os.path.lexists(place))


def leads_to(trail: str, path: PurePosixPath) -> bool:
    parts = PurePosixPath(trail).parts
    return len(parts) == len(path.parts) and all(map(_fits, parts, path.parts))


def checks_of(trail: str) -> tuple[str, ...]:
    """The same for a path and for every trail to it, so that many can be matched by a dictionary."""
    return tuple(part if _CHECK.fullmatch(part) else _check(part) for part in PurePosixPath(trail).parts)


def clear_end(trail: str) -> str:
    """The names after the last one that is hidden."""
    return _CHECK.split(trail)[-1].lstrip("/")


def _inside(folder: Path, part: str) -> list[Path]:
    if not _CHECK.fullmatch(part):
        return [folder / part]
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(folder / entry.name for entry in entries if _check(entry.name) == part)
    return []


def _fits(part: str, name: str) -> bool:
    return part in (name, _check(name))


def _check(name: str) -> str:
    """A copy to macOS may store the same accents otherwise."""
    return "*" + hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")).hexdigest()[:3]

"""Writing a file so that it is whole or absent, and telling files and paths apart."""

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from CovidScreenLib.core.notices import Private, Refusal

RETRY_AFTER_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8)
"""On Windows an open file cannot be renamed. A virus scanner lets go within a second, and a PDF viewer never."""
NAME_IN_SCRATCH = 16
"""Enough for any extension. Windows allows a path 260 characters, so scratch names must stay short."""

Guard = Callable[[Path, Path], None]
"""Given a path and the file that is about to take its place. It may refuse."""
_guard: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    """For work that writes its files one by one over hours, and so cannot have them checked together."""
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with `path`'s extensions. It becomes `path` only if the block finishes."""
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name[-NAME_IN_SCRATCH:]}")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            flush(scratch)
            if guard := _guard.get():
                guard(path, scratch)
            move(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns the system's errors into a refusal that names the path."""
    try:
        yield
    except OSError as error:
        raise Refusal(
            "unwritable",
            "{path} cannot be written: {cause}.{advice}",
            path=Private(path, path.name),
            cause=error.strerror or error,
            advice=" If it is open in another program, close it." if isinstance(error, PermissionError) else "",
        ) from error


def move(source: Path, target: Path) -> None:
    for seconds in RETRY_AFTER_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def flush(path: Path) -> None:
    """Otherwise a power cut can leave a renamed file empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def paths_among(values: Iterable[object]) -> tuple[Path, ...]:
    """The existing files and folders among a command's arguments."""
    return tuple(real_path(value) for value in values if isinstance(value, str | Path) and os.path.lexists(value))


def real_path(path: str | Path) -> Path:
    """Before Python 3.13, `Path.resolve` raises RuntimeError for a link that loops."""
    return Path(os.path.realpath(path))


def identity_of(path: Path) -> object:
    """The same by any link or spelling. Some network drives give every file the number 0."""
    with suppress(OSError):
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))

"""One writer at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from CovidScreenLib.core.notices import Refusal

LOCK = ".covidscreen.lock"
WAIT_FOR_A_WRITE_SECONDS = 120
"""Writing one result takes seconds, even to a slow share."""
WAIT_FOR_A_RUN_SECONDS = 3
"""A batch or a training may last hours, so this is only the time that a cancelled one takes to end."""
ANY_ACCOUNT = 0o666
"""The empty file stays, and a colleague who may write to the folder must be able to lock it too."""


@contextmanager
def locked(folder: Path, wait_seconds: float) -> Iterator[None]:
    """Makes the folder. The system drops the lock of a process that is killed."""
    from filelock import FileLock, Timeout  # Slicer imports this file before it has installed filelock.

    lock = FileLock(folder / LOCK, mode=ANY_ACCOUNT)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=wait_seconds)
    except Timeout as error:
        raise Refusal(f"Another run is writing to {folder}. Wait for it to end, or choose another folder.") from error
    except OSError as error:
        raise Refusal(f"{folder} cannot be written: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()

"""One writer at a time in a folder."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from CovidScreenLib.core.files import writing_to
from CovidScreenLib.core.notices import Refusal

LOCK = ".covidscreen.lock"
SOFT_LOCK = ".covidscreen.busy"
WAIT_FOR_A_WRITE_SECONDS = 120
"""Writing one result takes seconds, even to a slow share."""
WAIT_FOR_A_RUN_SECONDS = 3
"""A batch or a training may last hours, so this is only the time that a cancelled one takes to end."""
ANY_ACCOUNT = 0o666
"""The empty file stays, and a colleague who may write to the folder must be able to lock it too."""
NO_SYSTEM_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
"""How Lustre, NFS and SMB shares say that they have none."""


@contextmanager
def locked(folder: Path, wait_seconds: float) -> Iterator[None]:
    """Makes the folder. The lock of a killed process is dropped, a soft one only by the machine that it ran on."""
    from filelock import FileLock, SoftFileLock, Timeout  # Slicer imports this file before it has installed filelock.

    with ExitStack() as locks:
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                try:
                    locks.enter_context(FileLock(folder / LOCK, wait_seconds, ANY_ACCOUNT, fallback_to_soft=False))
                except OSError as error:
                    if error.errno not in NO_SYSTEM_LOCKS:
                        raise
                    locks.enter_context(SoftFileLock(folder / SOFT_LOCK, wait_seconds, ANY_ACCOUNT))
            except Timeout as error:
                raise Refusal(
                    "folder_busy",
                    "Another run is writing to {folder}. Wait for it to end, or choose another folder.{if_soft}",
                    folder=folder,
                    if_soft=f" If none is, delete {SOFT_LOCK} there." if (folder / SOFT_LOCK).exists() else "",
                ) from error
        yield

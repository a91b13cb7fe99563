"""A folder that a command writes to, one at a time, and that may also hold the user's files.

Its ledger records the files that CovidScreen wrote there. Only a file that it shows to be ours and unchanged is ever
deleted. Any other is refused, or moved aside.
"""

import errno
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from CovidScreenLib.core.files import identity_of, writing_to
from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import Damaged, read_json, write_json
from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.storage import swap

LEDGER_FORMAT = 2
LEDGER = ".covidscreen.json"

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

MOST_FILES_NAMED = 8
"""As many as a result has."""


@dataclass
class Ledger:
    files: dict[str, list[str]] = field(default_factory=dict)
    """By name, the SHA-256 of a file and of our own that it replaced. A kill between the two leaves either in place."""
    inherited: bool = False
    """The folder held our files before it had a ledger, so those that are not listed may be ours too."""
    about: dict[str, Any] = field(default_factory=dict)
    """How the files were made. It arrives with them, so it never describes others."""

    def has_changed(self, path: Path) -> bool:
        """Whether the file is listed, and is no longer as it was written."""
        return path.name in self.files and not (path.is_file() and file_digest(path) in self.files[path.name])


def read_ledger(folder: Path) -> Ledger | None:
    """A damaged one is as good as none."""

    def parse(content: dict[str, Any]) -> Ledger:
        files = {name: list(digests) for name, digests in content["files"].items()}
        return Ledger(files, content.get("inherited", False), dict(content.get("about", {})))

    with suppress(Damaged):
        return read_json(folder / LEDGER, LEDGER_FORMAT, parse)
    return None


def write_ledger(folder: Path, ledger: Ledger) -> None:
    write_json(folder / LEDGER, LEDGER_FORMAT, vars(ledger))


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


class Claim(StrEnum):
    """Why a file is not simply ours to replace."""

    FOREIGN = "not written by CovidScreen"
    CHANGED = "changed since CovidScreen wrote it"
    CORRECTED = "a result that a reader has corrected"
    UNVERIFIED = "ours, but perhaps changed"
    """It needs no consent, since it is kept."""


@dataclass
class OutputFolder:
    path: Path
    names: Sequence[str]
    """All that the command may write. The last arrives last, so its presence means that the others are whole."""
    overwrite: bool = False
    inputs: Sequence[Path] = ()
    is_ours: Callable[[Path], bool] = lambda folder: False
    """Whether a folder without a ledger is this command's output: 0.1.0 kept none, and a copy may have lost it."""
    about: dict[str, Any] = field(default_factory=dict)
    """For the ledger of the next swap."""

    def check(self, wait_seconds: float = WAIT_FOR_A_WRITE_SECONDS) -> None:
        """Refuse if writing would disturb a file of the user's. Writes nothing new, so it comes before the work too."""
        may_be_in_use = os.path.lexists(self.path / LOCK)
        with held(self.path, wait_seconds) if may_be_in_use else nullcontext():
            self.require_consent()

    def require_consent(self) -> dict[str, Claim]:
        """As `check`, for a caller that holds the lock. Returns the claims that `overwrite` sets aside."""
        with writing_to(self.path):
            self._protect_inputs()
            self._require_room()
            claims: dict[str, Claim] = {
                name: claim for name, claim in self.claims().items() if claim is not Claim.UNVERIFIED
            }
        if claims and not self.overwrite:
            is_corrected = Claim.CORRECTED in claims.values()
            raise Refusal(
                "folder_in_use",
                "{holds} Choose another output folder, or move that away.",
                holds=self.in_words(claims),
                shell="With --overwrite the correction stands, until a review undoes it."
                if is_corrected
                else "--overwrite moves it to {kept}, and never touches a reader's work.",
                kept=swap.KEPT,
            )
        return claims

    def claims(self) -> dict[str, Claim]:
        ledger, claims = self.ledger(), {}
        for name in self._present():
            if name not in ledger.files:
                claims[name] = Claim.UNVERIFIED if ledger.inherited else Claim.FOREIGN
            elif ledger.has_changed(self.path / name):
                claims[name] = Claim.CHANGED
        return claims

    def ledger(self) -> Ledger:
        return read_ledger(self.path) or Ledger(inherited=self.is_ours(self.path))

    def in_words(self, claims: dict[str, Claim]) -> Notice:
        named = list(claims)[:MOST_FILES_NAMED]
        groups = {claim: ", ".join(name for name in named if claims[name] is claim) for claim in Claim}
        listed = " and ".join(f"{names} ({claim})" for claim, names in groups.items() if names)
        more = f", and {len(claims) - len(named)} more such files" if len(claims) > len(named) else ""
        return Notice("files_in_the_way", "{folder} holds {files}.", folder=self.path, files=listed + more)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Lock the folder, and yield one to write in. Its files replace the earlier ones once the block finishes."""
        self.check()
        with held(self.path), self.staged() as staging:
            yield staging

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """As `writing`, for a caller that holds the lock."""
        with self.scratch() as staging:
            yield staging
            self._decide(staging)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for files on their way, which the next holder of the lock clears if this one is killed."""
        with writing_to(self.path):
            try:
                yield swap.begin(self.path)
            finally:
                swap.settle(self.path)

    def admit(self, name: str, new: Path) -> None:
        """Make way for one file, which the caller then renames into place. The caller holds the lock."""
        self.require_consent()
        ledger, path = self.ledger(), self.path / name
        with writing_to(path):
            is_claimed = name in self.claims()
            ledger.files[name] = [file_digest(new), *([file_digest(path)] if path.exists() and not is_claimed else [])]
            if is_claimed:
                swap.keep_aside(path)
        write_ledger(self.path, ledger)

    def _decide(self, staging: Path) -> None:
        self.require_consent()  # The user may have saved a file here during the work.
        claims, ledger = self.claims(), self.ledger()
        new = {name: [file_digest(staging / name)] for name in self.names if (staging / name).exists()}
        leaving = [name for name in self._present() if name in new or claims.get(name) is not Claim.FOREIGN]
        others = {name: digests for name, digests in ledger.files.items() if name not in self.names}
        write_ledger(staging, Ledger(others | new, ledger.inherited, self.about))
        if (self.path / LEDGER).exists():
            leaving.append(LEDGER)
        kept = [name for name, claim in claims.items() if claim is not Claim.CORRECTED]  # That is in its history.
        swap.decide(self.path, leaving, kept, last=self.names[-1] if self.names else LEDGER)

    def _require_room(self) -> None:
        upwards = (self.path, *self.path.absolute().parents)
        nearest = next(folder for folder in upwards if folder.exists() or folder.is_symlink())
        if not nearest.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, f"{nearest.name} is not a folder")
        if not os.access(nearest, os.W_OK):
            raise OSError(errno.EROFS, "it is read-only")
        for name in self._present():
            if (self.path / name).is_dir():
                sentence = "{path} is a folder, where a file must go. Choose another output folder."
                raise Refusal("folder_in_the_way", sentence, path=Private(self.path / name, name))

    def _present(self) -> list[str]:
        return [name for name in self.names if os.path.lexists(self.path / name)]

    def _protect_inputs(self) -> None:
        if present := self._present():
            inputs = set(map(identity_of, self.inputs))
            for name in present:
                if identity_of(self.path / name) in inputs:
                    sentence = "{path} is an input, and the output would replace it. Choose another output folder."
                    raise Refusal("output_is_input", sentence, path=Private(self.path / name, name))


@contextmanager
def held(folder: Path, wait_seconds: float = WAIT_FOR_A_WRITE_SECONDS) -> Iterator[None]:
    """Locks the folder, and first settles what a killed run left there."""
    with locked(folder, wait_seconds):
        with writing_to(folder):
            swap.settle(folder)
        yield


def recover(folder: Path, wait_seconds: float = WAIT_FOR_A_WRITE_SECONDS) -> None:
    """Waits for a swap that is under way, and settles one that was killed."""
    if swap.is_unsettled(folder):
        with held(folder, wait_seconds):
            pass


def holding(name: str) -> Callable[[Path], bool]:
    """For `is_ours`: whether a folder has a JSON file of this name with a format number, as all of ours have."""

    def holds(folder: Path) -> bool:
        with suppress(Damaged):
            return bool(read_json(folder / name, sys.maxsize, bool))
        return False

    return holds

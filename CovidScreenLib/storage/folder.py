"""A folder that a command writes to, and that may also hold the user's files."""

import errno
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from CovidScreenLib.core.files import digest_of, identity_of
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.storage.ledger import LEDGER, Ledger, read_ledger, write_ledger
from CovidScreenLib.storage.lock import LOCK, WAIT_FOR_A_WRITE_SECONDS, locked

STAGING = "unfinished-covidscreen-output"
"""Not hidden, because what a kill leaves in it may name the patient, and must not be passed on unseen."""
_SCRATCH = re.compile(rf"{STAGING}|\.partial-(result|[0-9a-f]{{8}})-.+")
MOST_FILES_NAMED = 8
"""As many as a result has."""


class Claim(StrEnum):
    """Why a file is not ours to replace."""

    FOREIGN = "not written by CovidScreen, or changed since"
    CHANGED = "changed since CovidScreen wrote it"
    CORRECTED = "a result with hand-edited masks"


@dataclass
class OutputFolder:
    path: Path
    names: Sequence[str]
    """All that the command may write. The last arrives last, so its presence means that the others are whole."""
    overwrite: bool = False
    inputs: Sequence[Path] = ()

    def check(self, wait_seconds: float = WAIT_FOR_A_WRITE_SECONDS) -> None:
        """Refuse if writing would cost the user a file. Changes nothing, so it is called before the work too."""
        may_be_in_use = os.path.lexists(self.path / LOCK)
        with locked(self.path, wait_seconds) if may_be_in_use else nullcontext():
            self.require_consent()

    def require_consent(self) -> dict[str, Claim]:
        """As `check`, for a caller that holds the lock. Returns the claims that `overwrite` sets aside."""
        with self._refusing_unwritable():
            self._protect_inputs()
            self._require_room()
            claims = self.claims()
        if claims and not self.overwrite:
            raise Refusal(f"{self.in_words(claims)} Choose another output folder, move that away, or give --overwrite.")
        return claims

    def claims(self) -> dict[str, Claim]:
        """The files in the way that are not ours to replace."""
        ledger, present = read_ledger(self.path), self._present()
        unlisted = [name for name in present if name not in ledger and (self.path / name).is_file()]
        recognised = self.recognised(unlisted) if unlisted else set()
        claims = {}
        for name in present:
            if name not in ledger:
                if name not in recognised:
                    claims[name] = Claim.FOREIGN
            elif not (self.path / name).is_file() or digest_of(self.path / name) not in ledger[name]:
                claims[name] = Claim.CHANGED
        return claims

    def recognised(self, names: list[str]) -> set[str]:
        """Which files that the ledger lacks are ours and unchanged: 0.1.0 kept none, and a copy may have lost it."""
        return set()

    def in_words(self, claims: dict[str, Claim]) -> str:
        named = list(claims)[:MOST_FILES_NAMED]
        groups = {claim: ", ".join(name for name in named if claims[name] is claim) for claim in Claim}
        listed = " and ".join(f"{names} ({claim})" for claim, names in groups.items() if names)
        more = f", and {len(claims) - len(named)} more such files" if len(claims) > len(named) else ""
        return f"{self.path} holds {listed}{more}."

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Lock the folder, and yield one to write in. Its files replace the earlier ones once the block finishes."""
        self.check()
        with locked(self.path, WAIT_FOR_A_WRITE_SECONDS), self.staged() as staging:
            yield staging

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """As `writing`, for a caller that holds the lock."""
        staging = self.path / STAGING
        with self._refusing_unwritable():
            clear_scratch(self.path)
            try:
                # On Windows a folder from `tempfile` is its owner's alone, and files keep that when they are moved out.
                staging.mkdir()
                yield staging
                self._publish(staging, self.require_consent())
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def ledger_with(self, new: dict[str, Path], claims: dict[str, Claim]) -> Ledger:
        """The ledger for when the files `new` take these names."""
        ledger = read_ledger(self.path)
        for name, file in new.items():
            replaces_our_own = name not in claims and (self.path / name).exists()
            ledger[name] = [digest_of(file), digest_of(self.path / name)] if replaces_our_own else [digest_of(file)]
        return ledger

    def _publish(self, staging: Path, claims: dict[str, Claim]) -> None:
        """Swap the files by renaming alone, and swap them back if that is interrupted."""
        new = {name: staging / name for name in self.names if (staging / name).exists()}
        earlier = [name for name in self._present() if name in new or claims.get(name) is not Claim.FOREIGN]
        ledger = self.ledger_with(new, claims)
        for name in set(self.names) - set(new) - set(earlier):
            ledger.pop(name, None)
        write_ledger(ledger, staging / LEDGER)
        for path in (*new.values(), staging / LEDGER):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        (staging / "earlier").mkdir()
        leaving = [*reversed(earlier), *([LEDGER] if (self.path / LEDGER).exists() else [])]
        moves = [(self.path / name, staging / "earlier" / name) for name in leaving]
        moves += [(staging / name, self.path / name) for name in (LEDGER, *new)]
        with ExitStack() as undo:
            for source, target in moves:
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()

    def _require_room(self) -> None:
        upwards = (self.path, *self.path.absolute().parents)
        nearest = next(folder for folder in upwards if folder.exists() or folder.is_symlink())
        if not nearest.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, f"{nearest.name} is not a folder")
        if not os.access(nearest, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        for name in self._present():
            if (self.path / name).is_dir():
                raise Refusal(f"{self.path / name} is a folder, where a file must go. Choose another output folder.")

    def _present(self) -> list[str]:
        return [name for name in self.names if os.path.lexists(self.path / name)]

    def _protect_inputs(self) -> None:
        if present := [self.path / name for name in self._present()]:
            inputs = set(map(identity_of, self.inputs))
            for path in present:
                if identity_of(path) in inputs:
                    raise Refusal(f"{path} is an input, and the output would replace it. Choose another output folder.")

    @contextmanager
    def _refusing_unwritable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Refusal(f"{self.path} cannot be written: {error.strerror or error}.") from error


def scratch_in(folder: Path) -> list[Path]:
    """What a run is writing there, or was when it was killed."""
    return [path for path in folder.glob("*") if _SCRATCH.fullmatch(path.name)]


def clear_scratch(folder: Path) -> None:
    """Only for the holder of the folder's lock."""
    for path in scratch_in(folder):
        with suppress(OSError):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)

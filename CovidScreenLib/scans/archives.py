"""Zipped studies. They are read where they lie, so that not even a killed run leaves identified files behind."""

import bz2
import copy
import lzma
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO, cast
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.scans.itk_files import writing_scratch
from CovidScreenLib.scans.volume import cut_off

MOST_UNPACKED_GB = 10
"""The largest scan that is read, 1024 x 1024 x 3000 voxels, takes 6.3 GB."""
MOST_FILES = 50_000
"""Sixteen series of the greatest length."""
_METHODS = (ZIP_STORED, ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA)
_DAMAGE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeDecodeError)
_ENCRYPTED_FLAG = 1
_BZIP2_BLOCK_BYTES = 1 << 21
"""Unpacked, with room to spare: a block is 900 KB once its runs of one value are shortened."""


class _Archive(ZipFile):
    """zipfile unpacks kilobytes of bzip2 at a time, and one kilobyte can hold a gigabyte. Here bz2 unpacks it."""

    def __init__(self, path: Path) -> None:
        self.in_use = threading.RLock()
        """Held while a file is open: threads disturb each other in early Python 3.12 and 3.13 (CPython gh-127847)."""
        super().__init__(path)

    def open(self, name: str | ZipInfo, *arguments: Any, **options: Any) -> IO[bytes]:
        if not isinstance(name, ZipInfo) or name.compress_type != ZIP_BZIP2:
            return super().open(name, *arguments, **options)
        packed = copy.copy(name)
        packed.compress_type, packed.file_size = ZIP_STORED, name.compress_size
        packed.CRC = None  # type: ignore[assignment]  # It was of the unpacked bytes, which bzip2 checks itself.
        return _Bzip2File(super().open(packed), name.file_size)


class _Bzip2File(bz2.BZ2File):
    """Ends where the archive's index says, as zipfile's own files do."""

    def __init__(self, packed: IO[bytes], size: int) -> None:
        super().__init__(packed)
        self.size = size

    def read(self, size: int | None = -1) -> bytes:
        left = max(self.size - self.tell(), 0)
        return super().read(left if size is None or size < 0 else min(size, left))

    def __exit__(self, *_: object) -> None:
        """bzip2 finds damage at the end of a block, which the damage may have moved beyond the file's stated size.

        Until then a damaged slice would pass for a stray file, or for a sound one.
        """
        with closing(self):
            super().read(_BZIP2_BLOCK_BYTES)


@dataclass(frozen=True)
class PlainFile:
    path: Path

    def open(self) -> BinaryIO:
        return self.path.open("rb")


@dataclass(frozen=True)
class ZippedFile:
    path: Path
    """`ARCHIVE/number/name`. By its number in the archive, because names there may repeat, or lead out of it."""
    archive: _Archive
    entry: ZipInfo

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.archive.in_use, _refusing_damage(self.path.parents[1]), self.archive.open(self.entry) as file:
            yield cast(BinaryIO, file)

    @property
    def folder(self) -> PurePosixPath:
        return _name_of(self.entry).parent

    def unpack(self, scratch: Path) -> Path:
        with self.archive.in_use, _refusing_damage(self.path.parents[1]), writing_scratch():
            return Path(self.archive.extract(self.entry, scratch))


StoredFile = PlainFile | ZippedFile


def is_zip(path: Path) -> bool:
    """Whether `path` is named like a zip file, and is no folder. Hidden files, such as macOS's `._*`, are not.

    By name, because spreadsheets and documents are zip files inside, and a damaged archive must still be accounted for.
    """
    return path.suffix.lower() == ".zip" and not path.name.startswith(".") and not path.is_dir()


@contextmanager
def open_zip(path: Path) -> Iterator[list[ZippedFile]]:
    """The files in it that are not hidden."""
    with _refusing_damage(path):
        archive = _Archive(path)
    with archive:
        _check(archive.infolist(), path.name)
        entries = sorted(filter(_is_visible_file, archive.infolist()), key=_name_of)
        yield [
            ZippedFile(path / str(number) / _name_of(entry).name, archive, entry)
            for number, entry in enumerate(entries)
        ]


@contextmanager
def reopened(paths: Sequence[Path]) -> Iterator[Sequence[StoredFile]]:
    """The files that had these `path`s. They are all plain, or all in one archive."""
    archive = paths[0].parent.parent
    if not is_zip(archive):
        yield [PlainFile(path) for path in paths]
        return
    with open_zip(archive) as files:
        by_path = {file.path: file for file in files}
        if not by_path.keys() >= set(paths):
            raise Refusal(
                "archive_changed", "{archive} has changed since it was analysed.", archive=Private(archive.name)
            )
        yield [by_path[path] for path in paths]


@contextmanager
def _refusing_damage(archive: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise cut_off(archive.name) from error
    except OSError as error:
        if error.errno:  # The system's. Those that bz2 raises for damaged data have no number.
            raise
        raise cut_off(archive.name) from error


def _check(entries: list[ZipInfo], name: str) -> None:
    """By the archive's index. zipfile never unpacks more of a file than that promises."""
    if len(entries) > MOST_FILES:
        raise Refusal(
            "too_many_files",
            "{archive} holds {count:,} files, where the limit is {limit:,}. Unpack it.",
            archive=Private(name),
            count=len(entries),
            limit=MOST_FILES,
        )
    gigabytes = sum(entry.file_size for entry in entries) / 1e9
    if gigabytes > MOST_UNPACKED_GB:
        raise Refusal(
            "archive_too_large",
            "{archive} unpacks to {gigabytes:.1f} GB, where the limit is {limit} GB. Unpack it.",
            archive=Private(name),
            gigabytes=gigabytes,
            limit=MOST_UNPACKED_GB,
        )
    if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
        raise Refusal("archive_encrypted", "{archive} is protected by a password. Unpack it.", archive=Private(name))
    if any(entry.compress_type not in _METHODS for entry in entries):
        raise Refusal(
            "unknown_compression",
            "{archive} is compressed by a method that cannot be read here, such as Deflate64. Unpack it.",
            archive=Private(name),
        )


def _name_of(entry: ZipInfo) -> PurePosixPath:
    return PurePosixPath(entry.filename.replace("\\", "/"))  # Windows PowerShell writes backslashes.


def _is_visible_file(entry: ZipInfo) -> bool:
    name = _name_of(entry)
    if entry.filename.endswith(("/", "\\")) or name.name in ("", ".."):
        return False
    return not any(part.startswith(".") and part != ".." for part in name.parts)

"""What ITK needs before it is handed a file, and the temporary folder, since it reads nothing but files."""

import locale
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import SimpleITK as sitk

from CovidScreenLib.core.notices import Private, Refusal

_starting = threading.Lock()


def start_itk() -> None:
    """ITK registers its globals on first use, with no lock (its issue 5493). Two threads that do so at once corrupt
    the register, and the process then crashes or never exits."""
    with _starting:
        _first_use()


@cache
def _first_use() -> None:
    sitk.ImageFileReader().GetRegisteredImageIOs()
    sitk.Resample(sitk.Image(2, 2, 2, sitk.sitkUInt8))


def itk_path(path: Path) -> str:
    """`path` as a text that ITK can open, whatever its letters."""
    text = str(path)
    if re.search("[\ud800-\udfff]", text):  # SimpleITK would abort the process.
        raise Refusal(
            "path_not_unicode",
            "The path {path} is not valid Unicode. Rename the file or its folder.",
            path=Private(ascii(text), "to the file"),
        )
    if sys.platform == "win32" and not text.isascii():
        # ITK passes UTF-8 to the C library, which reads it in the locale's code page (SimpleITK's FAQ).
        # The locale is left so, because another thread may be opening a file.
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
    return text


@contextmanager
def decimal_points() -> Iterator[None]:
    """For ITK's NRRD reader, which under a decimal-comma locale takes a spacing of 1.5 for 1."""
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "C")
    try:
        yield
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


class TemporaryFolderError(OSError):
    """Never turned into a `Refusal`: the same scan can be read once there is room."""


@contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not error.errno:  # Not the system's: bz2 raises these for damaged data.
            raise
        cause = f"The temporary folder cannot be written: {error.strerror or error}"
        raise TemporaryFolderError(error.errno, f"{cause}. Make room in it, or set TMPDIR to another.") from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with writing_scratch():
        folder = tempfile.TemporaryDirectory(prefix="covidscreen-")
    with folder as name:
        yield Path(name)

"""A folder's record of the files that CovidScreen wrote there."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import Damaged, read_json, write_json

FORMAT = 2
LEDGER = ".covidscreen.json"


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
        return read_json(folder / LEDGER, FORMAT, parse)
    return None


def write_ledger(folder: Path, ledger: Ledger) -> None:
    write_json(folder / LEDGER, FORMAT, vars(ledger))

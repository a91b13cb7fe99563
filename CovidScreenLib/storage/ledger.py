"""A folder's record of the files that CovidScreen wrote there."""

import json
from pathlib import Path

from CovidScreenLib.core.notices import Refusal

FORMAT = 1
LEDGER = ".covidscreen.json"

Ledger = dict[str, list[str]]
"""By name, the SHA-256 of a file and of our own that it replaced. A kill between the two leaves either in place."""


def read_ledger(folder: Path) -> Ledger:
    """A damaged one is as good as none."""
    try:
        content = json.loads((folder / LEDGER).read_bytes())
        if content["format"] > FORMAT:
            raise Refusal(f"{folder} was written by a newer CovidScreen. Choose another output folder.")
        return {name: list(digests) for name, digests in content["files"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def write_ledger(ledger: Ledger, path: Path) -> None:
    path.write_text(json.dumps({"format": FORMAT, "files": ledger}, indent=1), encoding="utf-8")

"""One cell of the readings, as it was typed: a number, or a band of percents such as `<25%`."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from CovidScreenLib.core.spreadsheets import NO_VALUE

HIGHEST_SCORE, HIGHEST_LOBE_SCORE = 25, 5
NONE = "none"
"""A reader means no disease by it, and Python no value."""
BAND_STEP = 5
"""Bands end at its multiples, so 26-49 is the band from 25 to 50."""

_FIGURE = r"(\d+(?:[.,]\d+)?)\s*%?"
_NUMBER = re.compile(r"'?([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d\d?)?)\s*(%|/\s*2?5)?")
_BELOW = re.compile(rf"(?:<=?|\u2264|under|up to|less than|below)\s*{_FIGURE}")
_ABOVE = re.compile(rf"(?:>=?|\u2265|over|more than|above)\s*{_FIGURE}")
_BETWEEN = re.compile(rf">?\s*{_FIGURE}\s*(?:[-~\u2010-\u2014\u2212]|to)\s*[<\u2264]?\s*{_FIGURE}")


class Suffix(Enum):
    PERCENT = auto()
    OF_25 = auto()
    OF_5 = auto()


@dataclass(frozen=True)
class Number:
    value: float
    suffix: Suffix | None


@dataclass(frozen=True)
class Band:
    low: float
    high: float


def is_blank(cell: str) -> bool:
    return cell.casefold() in NO_VALUE and cell.casefold() != NONE


def number_in(cell: str) -> Number | None:
    """A comma is a decimal one, since no reading reaches a thousand."""
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))):
        return None
    suffixes = {"%": Suffix.PERCENT, "/25": Suffix.OF_25, "/5": Suffix.OF_5}
    return Number(_decimal(match[1]), suffixes.get("".join((match[2] or "").split())))


def band_in(cell: str) -> Band | None:
    text = unicodedata.normalize("NFKC", cell).casefold().removeprefix("'")
    if match := _BELOW.fullmatch(text):
        band = Band(0, _decimal(match[1]))
    elif match := _ABOVE.fullmatch(text):
        band = Band(_decimal(match[1]), 100)
    elif match := _BETWEEN.fullmatch(text):
        band = Band(_decimal(match[1]), _decimal(match[2]))
    else:
        return None
    return band if band.low < band.high <= 100 else None


def adjoining(bands: Collection[Band]) -> dict[Band, Band]:
    """Each band as it is meant, with no gap to its neighbours: 1-25 and 26-49 are 0 to 25 and 25 to 50."""
    highs = {band.high: band.high + ((band.high + 1) % BAND_STEP == 0) for band in bands}

    def low_end(low: float) -> float:
        if low in highs:
            return highs[low]
        return highs.get(low - 1, low - ((low - 1) % BAND_STEP == 0))

    return {band: Band(low_end(band.low), highs[band.high]) for band in bands}


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))

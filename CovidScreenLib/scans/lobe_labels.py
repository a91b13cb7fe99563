"""The five lobes, and how other tools number them."""

from enum import IntEnum

from CovidScreenLib.vocabulary import Side


class Lobe(IntEnum):
    RIGHT_UPPER = 1
    RIGHT_MIDDLE = 2
    RIGHT_LOWER = 3
    LEFT_UPPER = 4
    LEFT_LOWER = 5

    @property
    def side(self) -> Side:
        return Side.RIGHT if self <= Lobe.RIGHT_LOWER else Side.LEFT

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


_COMMON_ORDER = (Lobe.LEFT_UPPER, Lobe.LEFT_LOWER, Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE, Lobe.RIGHT_LOWER)
NUMBERINGS = {
    tool: dict(enumerate(_COMMON_ORDER, first))
    for tool, first in (("lungmask", 1), ("TotalSegmentator 2", 10), ("TotalSegmentator 1", 13))
}

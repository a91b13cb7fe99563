"""What is counted of a part of the lungs. Every measurement of voxels follows from it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import AIR_HU, Lobe, Opacity

LABELS = (0, *Opacity)
DENSITIES_HU = np.arange(AIR_HU, 3072)
"""The usual 12-bit CT scale. Metal on an extended scale counts as its top."""


@dataclass(frozen=True, eq=False)
class Tally:
    voxel_ml: float
    voxels: NDArray
    """By opacity label, where 0 is clear lung."""
    sums_hu: NDArray
    """Likewise."""
    by_density: NDArray | None = None
    """Voxels at each of DENSITIES_HU. Lungs and lobes have it, and regions do not."""
    shows_emphysema: bool = True
    """False where noise or a wrong air value decides which voxels are the darkest."""

    def count(self, *labels: int) -> int:
        """With no labels, of all the lung."""
        return int(self.voxels[list(labels or LABELS)].sum())

    def ml(self, *labels: int) -> float:
        return self.count(*labels) * self.voxel_ml

    def percent(self, *labels: int) -> float:
        return 100 * self.count(*labels) / (self.count() or 1)

    def mean_hu(self, *labels: int) -> float | None:
        count = self.count(*labels)
        return float(self.sums_hu[list(labels or LABELS)].sum()) / count if count else None

    def percent_between(self, from_hu: float, below_hu: float) -> float:
        assert self.by_density is not None
        start, stop = np.searchsorted(DENSITIES_HU, (from_hu, below_hu))
        return 100 * int(self.by_density[start:stop].sum()) / self.count()

    def percentile_hu(self, percent: int) -> int:
        """The lowest density at or below which that share of the voxels lies."""
        assert self.by_density is not None
        return int(DENSITIES_HU[np.searchsorted(100 * self.by_density.cumsum(), percent * self.count())])

    def weight_g(self) -> float:
        """Each voxel is taken for a mix of air, at -1000 HU, and of tissue as dense as water, at 0 HU."""
        return self.ml() * (1 + (self.mean_hu() or 0) / 1000)


class Part(StrEnum):
    """Each value is the part's name in `result.json`."""

    RIGHT = "right"
    LEFT = "left"
    BOTH = "total"
    RIGHT_UPPER = "right upper"
    RIGHT_MIDDLE = "right middle"
    RIGHT_LOWER = "right lower"
    LEFT_UPPER = "left upper"
    LEFT_LOWER = "left lower"

    @property
    def lobe(self) -> Lobe | None:
        return Lobe.__members__.get(self.name)

    @property
    def label(self) -> str:
        if self is Part.BOTH:
            return "Both lungs"
        return f"{self.value.capitalize()} {'lobe' if self.lobe else 'lung'}"

    @property
    def short(self) -> str:
        if self.lobe:
            return "".join(word[0] for word in self.label.upper().split())
        return self.name.capitalize()

    @property
    def in_columns(self) -> str:
        """How a table's column about it begins."""
        return f"{self.name.lower()}_lobe" if self.lobe else self.value


LUNGS = tuple(part for part in Part if not part.lobe)
LOBES = tuple(part for part in Part if part.lobe)

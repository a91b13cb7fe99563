"""One pass over the scan's own voxels, which tallies each lung and lobe by density."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.findings import Density
from CovidScreenLib.analysis.measurements import density_of
from CovidScreenLib.analysis.tally import DENSITIES_HU, LABELS, LUNGS, Part, Tally
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Lobe, Side, Spacing

CELLS = (len(Side), len(Lobe) + 1, len(LABELS))


@dataclass(frozen=True, eq=False)
class Histogram:
    voxels: NDArray
    """By `[density, side, lobe, opacity label]`. The right lung is first, and lobe 0 is lung that has none."""
    voxel_ml: float
    shows_emphysema: bool = True

    @classmethod
    def of(
        cls, hu: Hounsfield, lungs: Labels, opacities: Labels, lobes: Labels | None, spacing: Spacing
    ) -> "Histogram":
        """A slice at a time, so that a long scan takes no more memory than a short one."""
        _, lobe_count, label_count = CELLS
        voxels = np.zeros(len(DENSITIES_HU) * math.prod(CELLS), np.int64)
        for z, sides in enumerate(lungs):
            inside = sides > 0
            if not inside.any():
                continue
            lobe = 0 if lobes is None else lobes[z][inside]
            cell = ((sides[inside] - 1) * lobe_count + lobe) * label_count + opacities[z][inside]
            density = hu[z][inside].clip(DENSITIES_HU[0], DENSITIES_HU[-1]).astype(np.intp) - DENSITIES_HU[0]
            found = np.bincount(density * math.prod(CELLS) + cell)
            voxels[: len(found)] += found
        return cls(voxels.reshape(-1, *CELLS), math.prod(spacing) / 1000)

    def tally(self, part: Part) -> Tally:
        own = self._by_density_and_label(part)
        return Tally(self.voxel_ml, own.sum(0), DENSITIES_HU @ own, own.sum(1), self.shows_emphysema)

    def by_density(self, part: Part) -> NDArray:
        return self._by_density_and_label(part).sum(1)

    def density(self) -> dict[str, Density]:
        return {part.value: density_of(self.tally(part)) for part in LUNGS}

    def _by_density_and_label(self, part: Part) -> NDArray:
        if part.lobe:
            return self.voxels[:, :, part.lobe].sum(1)
        return self.voxels.sum((1, 2)) if part is Part.BOTH else self.voxels[:, Side[part.name] - 1].sum(1)

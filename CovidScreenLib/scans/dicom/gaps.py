"""What missing slices and uneven steps mean for a result."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Hounsfield
from CovidScreenLib.scans.lung_area import lung_area_mm2
from CovidScreenLib.scans.stacking import Stacking, whole_steps

MOST_UNSEEN_MM = 15.5
"""Beyond the usual step. A lesion that changes the grade could hide in more."""
GAP_THAT_COULD_HIDE_LUNGS_MM = 100
LEAST_LUNG_MM2 = 500


def judge_gaps(stacking: Stacking, hu: Hounsfield) -> tuple[list[str], list[str]]:
    """Warnings and defects. A large gap is harmless only if neither slice beside it shows lung."""
    if stacking.is_even:
        return [], []
    steps = np.diff(stacking.heights)
    warnings, defects = [_unevenness(steps, stacking.usual_step)], []
    for before in np.flatnonzero(steps - stacking.usual_step > MOST_UNSEEN_MM):
        after = int(np.searchsorted(stacking.nearest, before + 1))
        gap = f"a gap of {steps[before]:.0f} mm after slice {before + 1} of {len(stacking.heights)}"
        lung = max(lung_area_mm2(pixels, stacking.grid.spacing) for pixels in hu[after - 1 : after + 1])
        if lung >= LEAST_LUNG_MM2 or steps[before] > GAP_THAT_COULD_HIDE_LUNGS_MM:
            defects.append(f"Slices are missing where there may be lung: there is {gap}. Export the series again.")
        else:
            warnings.append(f"There is {gap}, outside the lungs.")
    return warnings, defects


def _unevenness(steps: NDArray, usual: float) -> str:
    missing = (whole_steps(steps, usual) or 0) - len(steps)
    if missing > 0:
        found = "1 slice is missing" if missing == 1 else f"{missing} slices are missing"
    else:
        found = f"The steps between slices are uneven, from {steps.min():.3g} to {steps.max():.3g} mm"
    return f"{found}. The slices were placed at their true positions, and the nearest fills each gap."

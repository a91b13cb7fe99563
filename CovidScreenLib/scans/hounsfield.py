"""Whether values are Hounsfield units, and their storage as such."""

import math

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield

DENSEST_HU = 31000
"""The extended CT scale ends below this. Higher values are padding, such as -2000 read as unsigned."""
PADDING_BELOW_HU = -1400
"""Scanners pad with -1500 or less, or with air. Noise does not reach so low."""
AIR_BELOW_HU = -850
"""Every CT of a patient has air this dark, around the body or in it."""
LEAST_SHIFTED_TISSUE_SHARE = 0.03
"""Of the voxels. In a chest, less than this is bone as dense as soft tissue would seem without its intercept."""
LEAST_SOFT_TISSUE_SHARE = 0.01
"""Even a neck in a wide field of view fills more."""
MOST_LABELS, FLAT_SHARE_OF_LABELS = 16, 0.8
"""A label map has few values, or mostly equal neighbours. Noise gives any measured image the opposite."""
SOFT_TISSUE_HU, SHIFTED_TISSUE_HU, SPONGY_BONE_HU = (-200, 200), (850, 1200), (400, 750)
"""Without its intercept, soft tissue lies near 1024. True bone is rarer there than in the band below."""
LARGEST_NORMALISED = 20
"""Standard scores, values of 0 to 1 and the uptake values of most PET images stay within this."""
SAMPLE_VOXELS = 300_000
"""The least share that is judged, a hundredth, is then thousands of voxels."""


def to_hounsfield(values: NDArray) -> Hounsfield:
    """Rounded, with padding and NaN as air. Meant for one slice at a time."""
    hu = np.maximum(np.rint(values) if values.dtype.kind == "f" else values, np.int16(AIR_HU))
    hu[~(hu <= DENSEST_HU)] = AIR_HU
    return hu.astype(np.int16, copy=False)


def require_hounsfield(voxels: NDArray, name: str) -> None:
    if seems := _what_else(_sample_rows(voxels)):
        raise Refusal(
            "not_hounsfield", "{scan} is not a CT in Hounsfield units: {seems}.", scan=Private(name), seems=seems
        )


def _sample_rows(voxels: NDArray) -> NDArray:
    stride = max(1, math.isqrt(voxels.size // SAMPLE_VOXELS))
    return voxels[::stride, ::stride].reshape(-1, voxels.shape[2]).astype(np.float32)


def _what_else(rows: NDArray) -> str | None:
    values = rows[(rows > PADDING_BELOW_HU) & (rows <= DENSEST_HU)]
    if values.size == 0 or values.min() == values.max():
        return "it is blank"
    low, high = float(values.min()), float(values.max())
    span = f"its values run from {low:.5g} to {high:.5g}"

    def share(start: float, end: float) -> float:
        return np.count_nonzero((values > start) & (values <= end)) / rows.size

    whole = bool((values == np.rint(values)).all())
    if whole and low >= 0 and _is_flat(rows, values):
        return f"{span} in flat regions, so it seems to be a label map"
    if low >= 0 and LARGEST_NORMALISED < high <= 255 and (whole or high > 254):
        return f"{span}, so it seems to hold 8-bit display values"
    if low >= -LARGEST_NORMALISED and high <= LARGEST_NORMALISED:
        return f"{span}, so it seems to be normalised, or to be a PET image"
    # Padding is the commonest of the low values, and must not pass for air.
    _, counts = np.unique(values[(values > AIR_HU) & (values <= -200)], return_counts=True)
    tissue_if_shifted, air = share(*SHIFTED_TISSUE_HU), (counts.sum() - counts.max(initial=0)) / rows.size
    misplaced_tissue = tissue_if_shifted > max(LEAST_SHIFTED_TISSUE_SHARE, 2 * air)
    if misplaced_tissue and tissue_if_shifted > 1.5 * share(*SPONGY_BONE_HU):
        return "its soft tissue lies near 1024, so it seems to be stored as HU + 1024, without the rescale intercept"
    if misplaced_tissue or low > -100:
        return f"{span} and none is air, so it seems to be an MR or PET image"
    if low > AIR_BELOW_HU:
        return f"{span} and none is air, so it seems to be windowed or rescaled"
    if share(*SOFT_TISSUE_HU) < LEAST_SOFT_TISSUE_SHARE:
        return "it has no soft tissue near 0, so it seems to be masked, or to be shifted by a second rescale intercept"
    return None


def _is_flat(rows: NDArray, values: NDArray) -> bool:
    if len(np.unique(values)) <= MOST_LABELS:
        return True
    inside = (rows[:, 1:] > values.min()) & (rows[:, 1:] < values.max())
    return bool(inside.any() and (rows[:, 1:] == rows[:, :-1])[inside].mean() > FLAT_SHARE_OF_LABELS)

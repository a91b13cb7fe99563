"""The patient's outline, without table, blanket or the air around them, and its right and left side."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import PIXEL_MM, Labels, Mask, Side
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.morphology import bounding_box

TISSUE_HU = -400
"""Between lung and fat, the darkest tissue."""
ROOM_AIR_HU, MOST_ROOM_AIR = -950, 0.4
"""Lung has vessels, so that most of it is denser than this, while air around the patient is not."""
LEAST_SURROUNDED = 0.4
"""Of a cavity, between trunk in front and behind. A lung is, and the gap above the table is not."""
TABLE_SHELL_MM = 4.5
"""An opening of this radius removes the table's shell, a blanket and leads."""
LEAST_SHARE_OF_TRUNK = 0.1
"""The opening may cut the body into parts, so all are kept but those that are small beside the largest."""
THIN_WALL_REACH_MM = 12
"""The opening also removes a thin patient's wall between the ribs, which is taken back from this near."""
MOST_OPEN_OUTLINE = 0.25
"""The field of view may cut a lung open along this much of its outline."""
COARSENESS = 2
"""An outline needs no finer pixels than 3 mm."""


def find_body(hu: NDArray) -> Mask:
    """The filled outline in each slice of a working volume. A lung that the field of view cuts open is still inside."""
    rows, columns = hu.shape[1:]
    body = _filled_outline(hu[:, ::COARSENESS, ::COARSENESS], PIXEL_MM * COARSENESS)
    return body.repeat(COARSENESS, 1).repeat(COARSENESS, 2)[:, :rows, :columns]


def _filled_outline(hu: NDArray, pixel_mm: float) -> Mask:
    tissue = hu > TISSUE_HU
    bulk = morphology.opening(tissue, TABLE_SHELL_MM / pixel_mm)
    components = scipy.ndimage.label(bulk)[0]
    sizes = morphology.count_by_region(components, bulk)
    trunk = (sizes > LEAST_SHARE_OF_TRUNK * sizes.max())[components]
    walls = tissue & morphology.dilate(trunk, THIN_WALL_REACH_MM / pixel_mm)

    flanked = morphology.bracketed(walls, 1) | morphology.bracketed(walls, 2)
    cavities = flanked & ~tissue
    regions = morphology.regions_in_plane(cavities)
    outside = morphology.dilate(~flanked & ~tissue, 1) | morphology.border(hu.shape)
    rim = cavities & (~morphology.erode(cavities, 1) | outside)
    openness = morphology.mean_by_region(regions, outside, rim)
    like_lung = morphology.mean_by_region(regions, hu < ROOM_AIR_HU, cavities & ~rim) < MOST_ROOM_AIR
    # The gap between the back and the table is closed too, but the trunk does not surround it.
    surrounded = morphology.mean_by_region(regions, morphology.bracketed(trunk, 1), cavities) > LEAST_SURROUNDED
    inside = surrounded & ((openness == 0) | (like_lung & (openness < MOST_OPEN_OUTLINE)))
    return (flanked & tissue) | (inside[regions] & cavities)


DETOUR_MM = 150
"""A path this far from the midline costs as much as one through air, so it skirts a lung only if that is near."""
SIDESTEP_COST = 0.02
"""Against 1 for a pixel of air: only enough to keep the path straight where nothing else decides."""
JUNCTION_LINE_HU = -500
"""The pleura between two lungs that touch is thinner than a pixel, so it is only about this dense."""


def midline(body: Mask, lung: Mask) -> float:
    """The column that halves the body at the level of the lungs."""
    widths = body[lung.any((1, 2))].sum((0, 1))
    return float(np.average(np.arange(len(widths)), weights=widths)) if widths.any() else body.shape[2] / 2


def side_map(hu: NDArray, lung: Mask, body: Mask) -> Labels:
    """The side of every voxel in a working volume. Where the lungs touch, the path follows the junction line."""
    centre = midline(body, lung)
    slices, rows, _ = bounding_box(lung)
    columns = np.arange(hu.shape[2], dtype=np.float32)
    cost = (JUNCTION_LINE_HU - hu[slices, rows]) / np.float32(400)
    np.clip(cost, 0.3, 1, out=cost)
    cost *= lung[slices, rows]
    cost += ((columns - np.float32(centre)) * (PIXEL_MM / DETOUR_MM)) ** 2
    seam = _cheapest_paths(cost)
    seam = np.pad(seam, ((slices.start, hu.shape[0] - slices.stop), (rows.start, hu.shape[1] - rows.stop)), "edge")
    return (columns > seam[..., None]) + np.uint8(Side.RIGHT)


def _cheapest_paths(cost: NDArray) -> NDArray:
    """For each slice of `cost`, the column in each row of the cheapest path from its first row to its last."""
    depth, rows, columns = cost.shape
    total = np.full((rows, depth, columns + 2), np.inf, np.float32)
    total[0, :, 1:-1] = cost[:, 0]
    for row in range(1, rows):
        before = total[row - 1]
        sideways = np.minimum(before[:, :-2], before[:, 2:]) + SIDESTEP_COST
        total[row, :, 1:-1] = cost[:, row] + np.minimum(before[:, 1:-1], sideways)

    steps = np.array([0, -1, 1])
    path = np.empty((depth, rows), np.intp)
    path[:, -1] = total[-1].argmin(1)
    for row in range(rows - 2, -1, -1):
        choices = np.take_along_axis(total[row], path[:, row + 1, None] + steps, 1) + SIDESTEP_COST * np.abs(steps)
        path[:, row] = path[:, row + 1] + steps[choices.argmin(1)]
    return path - 1

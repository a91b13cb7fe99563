import numpy as np
from scipy import ndimage

from CovidScreenLib.analysis.findings import Lesion
from CovidScreenLib.lungs.morphology import bounding_box
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.vocabulary import Labels, Side

MOST_LESIONS = 30
SMALLEST_ML = 0.1
MOST_POINTS_SEARCHED = 20_000


def find_lesions(lungs: Labels, opacities: Labels, grid: Grid) -> list[Lesion]:
    """The largest connected opacities, each with its voxel nearest to its centre."""
    box = bounding_box(opacities)
    pieces = ndimage.label(opacities[box])[0]
    voxels = np.flatnonzero(pieces)
    numbers = pieces.ravel()[voxels]
    volumes_ml = np.bincount(numbers, minlength=1) * np.prod(grid.spacing) / 1000
    lesions = []
    for number in np.argsort(-volumes_ml, kind="stable")[:MOST_LESIONS]:
        if volumes_ml[number] < SMALLEST_ML:
            break
        own = voxels[numbers == number]
        own = own[:: len(own) // MOST_POINTS_SEARCHED + 1]
        indices = np.column_stack(np.unravel_index(own, pieces.shape)) + [part.start for part in box]
        positions = grid.position(indices)
        central = np.linalg.norm(positions - positions.mean(0), axis=1).argmin()
        lesions.append(
            Lesion(
                lung=Side(lungs[tuple(indices[central])]).name.lower(),
                volume_ml=round(float(volumes_ml[number]), 1),
                position_lps_mm=positions[central].round(2).tolist(),
            )
        )
    return lesions

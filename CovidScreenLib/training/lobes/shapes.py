"""People's lobes, as label maps with or without their scans."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from CovidScreenLib.core.fingerprints import fingerprint
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.resampling import strides_of
from CovidScreenLib.core.vocabulary import NUMBERINGS, Labels, Lobe, Side, Spacing
from CovidScreenLib.scans.file_kinds import image_stem, is_image_file
from CovidScreenLib.scans.scan import reoriented
from CovidScreenLib.scans.volume import read_volume, refusing_unreadable
from CovidScreenLib.segmentation.morphology import bounding_box

SHAPE_MM = 1.5
"""Finer label maps are thinned to about this."""
AIR_AROUND_MM = 18
"""Room for an outline to grow."""
SIDE_OF_LOBE = np.array([0, *(lobe.side for lobe in sorted(Lobe))], np.uint8)


@dataclass(frozen=True, eq=False)
class LobeMap:
    name: str
    lobes: Labels
    """`Lobe` values, `[z, y, x]` in LPS."""
    spacing: Spacing

    @property
    def lungs(self) -> Labels:
        return SIDE_OF_LOBE[self.lobes]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.lobes)


def label_files(data: Path) -> list[Path]:
    folder = data / "lobes" if (data / "lobes").is_dir() else data
    if files := sorted(filter(is_image_file, folder.glob("*"))):
        return files
    raise Refusal(
        "no_label_maps",
        "{data} holds no label maps of lobes, neither itself nor in a sub-folder named lobes.",
        data=data,
    )


def read_lobe_map(path: Path) -> LobeMap:
    with refusing_unreadable(path.name):
        volume = read_volume(path)
    voxels, grid = reoriented(volume.voxels, volume.grid, np.eye(3))
    z, y, x = strides = strides_of(grid.spacing[::-1], SHAPE_MM)
    spacing = np.multiply(grid.spacing[::-1], strides)
    lobes = _numbered(voxels[::z, ::y, ::x], path.name)
    margins = [(round(AIR_AROUND_MM / step),) * 2 for step in spacing]
    return LobeMap(image_stem(path), np.pad(lobes[bounding_box(lobes)], margins), tuple(spacing.tolist()))


def spread(lobes: Labels, spacing: Spacing, side: Side) -> Labels:
    """The nearest lobe of one lung, at every voxel."""
    outside = SIDE_OF_LOBE[lobes] != side
    return lobes[tuple(ndimage.distance_transform_edt(outside, spacing, return_distances=False, return_indices=True))]


def _numbered(labels: np.ndarray, name: str) -> Labels:
    for numbering in NUMBERINGS.values() if labels.ndim == 3 else ():
        lobes = np.zeros(labels.shape, np.uint8)
        for number, lobe in numbering.items():
            lobes[labels == number] = lobe
        if _lie_like_lobes(lobes[::2, ::2, ::2]):
            return lobes
    raise Refusal(
        "not_lobes",
        "{file} does not hold five lobes that lie as lobes do. Number them as lungmask or TotalSegmentator "
        "does, and check the orientation in the header.",
        file=Private(name),
    )


def _lie_like_lobes(lobes: Labels) -> bool:
    places = {lobe: np.argwhere(lobes == lobe.value) for lobe in Lobe}
    if not all(map(len, places.values())):
        return False
    z, y, x = ({lobe: own[:, axis].mean() for lobe, own in places.items()} for axis in range(3))
    return bool(
        max(x[lobe] for lobe in Lobe if lobe.side is Side.RIGHT) < min(x[Lobe.LEFT_UPPER], x[Lobe.LEFT_LOWER])
        and z[Lobe.RIGHT_UPPER] > max(z[Lobe.RIGHT_MIDDLE], z[Lobe.RIGHT_LOWER])
        and z[Lobe.LEFT_UPPER] > z[Lobe.LEFT_LOWER]
        and y[Lobe.RIGHT_MIDDLE] < y[Lobe.RIGHT_LOWER]
    )

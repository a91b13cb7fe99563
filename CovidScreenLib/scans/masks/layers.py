"""A mask file or image as layers of labels on a scan's grid, and the checks that it is a mask of this scan."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.resampling import every, strides_of
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.scans.gaps import LUNG_HU, lung_area_mm2
from CovidScreenLib.scans.scan import Grid, Scan, regrid
from CovidScreenLib.scans.volume import Volume, read_volume, refusing_unreadable, require_path_or_image, volume_of

LEAST_SHARE_INSIDE = 0.9
"""Resampling moves only a mask's rim beyond its scan."""
SAMPLE_STRIDE = 3
"""Voxels. A sample tells what share lies inside; a mask too small to show in it is taken whole."""

SAMPLE_MM = (15, 3, 3)
"""The smallest label that is judged still has some 700 voxels in this sample."""
SMALLEST_ML = 100
"""A smaller label cannot move a grade far, and may be a loose outline around faint ground glass."""
CLEAR_BELOW_HU = -780
"""A label's median. The faintest ground glass that readers outline is denser."""
PERHAPS_CLEAR_BELOW_HU = -690
"""Clear lung in low inspiration is darker than this, and even ground glass over both lungs is denser."""
WHOLE_LUNGS_FROM_SHARE = 0.8
"""Of the aerated lung. The share is a quick estimate, in which the trachea and bowel count as lung."""


@dataclass(frozen=True)
class NamedLabel:
    name: str
    layer: int
    label: int


@dataclass(frozen=True, eq=False)
class MaskFile:
    name: str
    layers: list[Labels]
    segments: list[NamedLabel]


def load_mask(mask: str | Path | sitk.Image, scan: Scan) -> MaskFile:
    require_path_or_image(mask, "A mask")
    name = "The mask" if isinstance(mask, sitk.Image) else Path(mask).name
    with refusing_unreadable(name):
        volume = volume_of(mask, name) if isinstance(mask, sitk.Image) else read_volume(Path(mask))
        stored = [volume.voxels] if volume.voxels.ndim == 3 else list(np.moveaxis(volume.voxels, 3, 0))
        segments = _segments(volume, len(stored), name)
        if len(stored) > 1 and not segments:
            raise Refusal(
                "mask_has_vectors",
                "{mask} has {count} values a voxel, and no named segments to say what they are.",
                mask=Private(name),
                count=len(stored),
            )
        layers = [_as_labels(layer, name) for layer in stored]
        is_bare_copy = volume.dimension == 2 and volume.grid.size == scan.input_grid.size
        grid = scan.input_grid if is_bare_copy else volume.grid
        _check_position(layers, grid, scan, name, cropped=bool(segments))
        return MaskFile(name, [regrid(layer, grid, scan.grid) for layer in layers], segments)


def _segments(volume: Volume, layer_count: int, name: str) -> list[NamedLabel]:
    """Slicer's fields. Before version 4.11 each segment had a layer to itself, and these did not say so."""
    segments = []
    for index in itertools.takewhile(lambda index: f"Segment{index}_Name" in volume.metadata, itertools.count()):
        layer = volume.metadata.get(f"Segment{index}_Layer", str(index))
        label = volume.metadata.get(f"Segment{index}_LabelValue", "1")
        if not (layer.isdecimal() and label.isdecimal() and int(layer) < layer_count and 0 < int(label) <= 255):
            raise Refusal(
                "mask_damaged",
                "{mask} is damaged: its segment {index} has layer {layer} and label {label}.",
                mask=Private(name),
                index=index,
                layer=layer,
                label=label,
            )
        segments.append(NamedLabel(volume.metadata[f"Segment{index}_Name"], int(layer), int(label)))
    return segments


def _as_labels(voxels: NDArray, name: str) -> Labels:
    if voxels.dtype == np.uint8:
        return voxels
    low, high = np.fmin.reduce(voxels, axis=None), np.fmax.reduce(voxels, axis=None)
    if not (low > -0.5 and high < 255.5):
        seems = "a scan" if low < -100 else "something else"
        raise Refusal(
            "not_a_mask",
            "{file} seems to be {seems}, not a mask: it runs from {low:.5g} to {high:.5g}, not 0 to 255.",
            file=Private(name),
            seems=seems,
            low=low,
            high=high,
        )
    if voxels.dtype.kind != "f":
        return voxels.astype(np.uint8)
    labels = np.empty(voxels.shape, np.uint8)
    for index, plane in enumerate(voxels):
        labels[index] = np.rint(np.nan_to_num(plane))
    return labels


def _check_position(layers: list[Labels], grid: Grid, scan: Scan, name: str, cropped: bool) -> None:
    has_default_geometry = grid.spacing == (1, 1, 1) and not any(grid.origin)
    if has_default_geometry and grid.size == scan.input_grid.size and not np.allclose(scan.input_grid.spacing, 1):
        raise Refusal(
            "mask_without_position",
            "{mask} has the scan's size but not its spacing and position. Save it with the scan's header.",
            mask=Private(name),
        )
    scan_corners = np.array(list(itertools.product(*((0, count - 1) for count in scan.hu.shape))))
    if _share_inside(scan.grid.position(scan_corners), grid) == 1:
        return
    sample = every([SAMPLE_STRIDE] * 3)
    labelled = np.argwhere(np.any([layer[sample] for layer in layers], axis=0)) * SAMPLE_STRIDE
    if len(labelled) == 0:
        labelled = np.concatenate([np.argwhere(layer) for layer in layers])
    if len(labelled) == 0:
        if cropped:
            return
        labelled = np.array([grid.size[::-1]]) // 2
    share = _share_inside(grid.position(labelled), scan.grid)
    if share < LEAST_SHARE_INSIDE:
        where = "does not overlap the scan" if share == 0 else f"lies {1 - share:.0%} outside the scan"
        raise Refusal(
            "mask_elsewhere",
            "{mask} {where}. It may be of another scan, or have lost its position.",
            mask=Private(name),
            where=where,
        )


def _share_inside(positions: NDArray, grid: Grid) -> float:
    indices = (positions - grid.origin) @ np.linalg.inv(grid.steps).T
    return float(((indices >= -1) & (indices <= grid.size)).all(axis=1).mean())


class _Label(NamedTuple):
    name: str
    median_hu: float
    volume_ml: float


def check_for_clear_lung(file: MaskFile, segments: list[NamedLabel], scan: Scan) -> list[Notice]:
    """Refuses a label of an opacity mask that is clear lung, as where a tool numbers the lung 1 and its lesions 2.

    Warns where one may be. With no `segments`, all labels count.
    """
    strides = strides_of(scan.spacing, SAMPLE_MM)
    sample = every(strides)
    hu, layers = scan.hu[sample], [layer[sample] for layer in file.layers]
    z_mm, y_mm, x_mm = np.multiply(scan.spacing, strides)
    parts = {f'the segment "{own.name}"': layers[own.layer] == own.label for own in segments}
    parts = parts or {f"label {value}": layers[0] == value for value in np.unique(layers[0]) if value}
    labels = [
        _Label(name, float(np.median(hu[part])), np.count_nonzero(part) * z_mm * y_mm * x_mm / 1000)
        for name, part in parts.items()
        if part.any()
    ]
    large = [label for label in labels if label.volume_ml >= SMALLEST_ML]
    if not large:
        return []
    darkest = min(large, key=lambda label: label.median_hu)
    aerated_mm2 = sum(lung_area_mm2(plane, scan.grid.spacing) for plane in scan.hu[sample[0]])
    labelled_mm2 = np.count_nonzero(np.any(list(parts.values()), 0) & (hu < LUNG_HU[1])) * y_mm * x_mm
    fills_lungs = labelled_mm2 > WHOLE_LUNGS_FROM_SHARE * aerated_mm2
    beside_opacities = any(label.median_hu > PERHAPS_CLEAR_BELOW_HU for label in labels)

    is_dark = darkest.median_hu < CLEAR_BELOW_HU
    if (is_dark and beside_opacities) or (fills_lungs and darkest.median_hu < PERHAPS_CLEAR_BELOW_HU):
        raise Refusal(
            "label_is_clear_lung",
            "{file} is not an opacity mask: {label} is clear lung, at {median_hu:.0f} HU. Take that label out, and "
            "use 1 for ground glass, 2 for consolidation and 3 for opacity of no stated type.",
            file=Private(file.name),
            label=darkest.name,
            median_hu=darkest.median_hu,
        )
    if not is_dark and not fills_lungs:
        return []
    return [
        Notice(
            "label_may_be_clear_lung",
            "In the given opacities, {label} {sign}, at {median_hu:.0f} HU. If it is clear lung, the involvement is "
            "too high: check the overlay.",
            label=darkest.name,
            sign="is as dark as clear lung" if is_dark else "fills most of the lungs",
            median_hu=darkest.median_hu,
        )
    ]

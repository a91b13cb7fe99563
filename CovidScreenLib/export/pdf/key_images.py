"""The report's pictures: slices through the opacities that it names and through the lobes, and the histogram."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from reportlab.platypus import Flowable
from scipy import ndimage

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.wording import listed
from CovidScreenLib.core.vocabulary import Labels, Opacity, Side
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import OPACITY_COLOURS, SEGMENT_COLOURS, Overlay, Plane, write_on
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.wording import MOST_NAMED, image_name, named_lesions
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.segmentation.sides import are_swapped

ALIKE_WITHIN_MM = 12
"""Nearer slices look like one picture printed twice."""
SHORTEST_REFORMATTED_MM = 80
"""Of a thinner slab, coronal and sagittal pictures are slivers."""
LATERAL_SHARE = 0.4
"""Of a lung, outside its sagittal picture. That clears the heart and the hilum, and cuts every lobe."""
NUMBER_PIXELS, NUMBER_OFFSET_PIXELS, SMALL_WIDTH_PIXELS = 30, 34, 480
HISTOGRAM_EDGES_HU = np.arange(-1050, 201, 25)
MOST_HISTOGRAM_VOXELS = 4_000_000
CLEAR_LUNG_COLOUR = (150, 160, 172)

Voxels = dict[int, NDArray]
"""By an opacity's number in the findings."""


def key_images(analysis: Analysis) -> list[Flowable]:
    overlay = Overlay.of(analysis)
    axial = [_axial(analysis, overlay, z, shown) for z, shown in axial_slices(analysis, overlay).items()]
    others = _reformatted(analysis, overlay) if overlay.length_mm(Plane.AXIAL) >= SHORTEST_REFORMATTED_MM else []
    others.append([_histogram(analysis)])
    second_row = pdf.columns(others, [pdf.QUARTER] * len(others), pdf.PICTURE_GAP)
    legend = pdf_charts.legend(SEGMENT_COLOURS | {"Lung without opacity (histogram)": CLEAR_LUNG_COLOUR})
    return [pdf.thirds(axial), second_row, legend]


def axial_slices(analysis: Analysis, overlay: Overlay) -> dict[int, Voxels]:
    """From the head, each with the named opacities that it shows."""
    shown: dict[int, Voxels] = defaultdict(dict)
    for number, lesion in enumerate(named_lesions(analysis), 1):
        centre = analysis.scan.grid.voxel_at(lesion["position_lps_mm"])
        near = [z for z in shown if abs(z - centre[0]) * overlay.spacing[0] < ALIKE_WITHIN_MM]
        voxel = next((own for z in near if (own := _same_opacity_in(z, centre, overlay.marks)) is not None), centre)
        shown[int(voxel[0])][number] = voxel
    return {z: shown[z] for z in overlay.key_slices(Plane.AXIAL, MOST_NAMED, list(shown))}


def position_in_words(grid: Grid, plane: Plane, index: int) -> str:
    """Of an axial or coronal slice, as Slicer's views give it."""
    voxel = np.array(grid.size[::-1]) / 2
    voxel[plane] = index
    _, back, head = grid.position(voxel)
    return f"Axial, S {head:z.0f} mm" if plane == Plane.AXIAL else f"Coronal, A {-back:z.0f} mm"


def _same_opacity_in(z: int, voxel: NDArray, marks: Labels) -> NDArray | None:
    """The nearest voxel of slice `z` that the voxel's opacity reaches."""
    low, high = sorted((z, voxel[0]))
    pieces, _ = ndimage.label(marks[low : high + 1])
    reached = np.argwhere(pieces[z - low] == pieces[voxel[0] - low, voxel[1], voxel[2]])
    return np.array([z, *reached[np.linalg.norm(reached - voxel[1:], axis=1).argmin()]]) if len(reached) else None


def _axial(analysis: Analysis, overlay: Overlay, z: int, shown: Voxels) -> list[Flowable]:
    picture = overlay.draw(Plane.AXIAL, z)
    for number, voxel in shown.items():
        x, y = overlay.point_of(Plane.AXIAL, voxel)
        inwards = np.copysign(NUMBER_OFFSET_PIXELS, picture.height / 2 - y)
        write_on(picture, (x, y + inwards), str(number), "mm", NUMBER_PIXELS)
    caption = position_in_words(analysis.scan.grid, Plane.AXIAL, z)
    if name := image_name(analysis.scan, z):
        caption = f"{name.capitalize()}. {caption}"
    if shown:
        caption += f". {'Opacities' if len(shown) > 1 else 'Opacity'} {listed(map(str, shown))}"
    return pdf.captioned(picture, caption)


def _reformatted(analysis: Analysis, overlay: Overlay) -> list[list[Flowable]]:
    def cell(plane: Plane, index: int, caption: str) -> list[Flowable]:
        return pdf.captioned(overlay.draw(plane, index, SMALL_WIDTH_PIXELS), caption, pdf.QUARTER)

    (y,) = overlay.key_slices(Plane.CORONAL, 1)
    cells = [cell(Plane.CORONAL, y, position_in_words(analysis.scan.grid, Plane.CORONAL, y))]
    for side in Side:
        if (x := _through_lobes(analysis.lungs, side)) is not None:
            cells.append(cell(Plane.SAGITTAL, x, f"Sagittal, {side.name.lower()} lung"))
    return cells


def _through_lobes(lungs: Labels, side: Side) -> int | None:
    from_the_right = np.count_nonzero(lungs[::4, ::4] == side.value, axis=(0, 1)).cumsum()
    share = LATERAL_SHARE if (side is Side.RIGHT) != are_swapped(lungs) else 1 - LATERAL_SHARE
    return int(np.searchsorted(from_the_right, share * from_the_right[-1])) if from_the_right[-1] else None


def _histogram(analysis: Analysis) -> Flowable:
    stride = analysis.lungs.size // MOST_HISTOGRAM_VOXELS + 1
    inside = analysis.lungs[::stride] > 0
    hu = np.clip(analysis.scan.hu[::stride][inside], HISTOGRAM_EDGES_HU[0], HISTOGRAM_EDGES_HU[-1])
    labels = analysis.opacities[::stride][inside]
    colours = {label: OPACITY_COLOURS[label] for label in reversed(Opacity)} | {0: CLEAR_LUNG_COLOUR}
    layers = [
        (100 * np.histogram(hu[labels == label], HISTOGRAM_EDGES_HU)[0] / max(1, hu.size), colour)
        for label, colour in colours.items()
    ]
    size = pdf.QUARTER, 0.8 * pdf.QUARTER
    return pdf_charts.histogram(HISTOGRAM_EDGES_HU, layers, ("Density, HU", "% of the lungs"), size)

"""The report's pictures: the slices that show what it names, each untinted beside its overlay, and the reformats."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from reportlab.platypus import Flowable
from scipy import ndimage

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.vocabulary import Labels, Opacity, OtherFinding, Side
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import SOFT_TISSUE_WINDOW_HU, Overlay, Plane, mark_of, point_at
from CovidScreenLib.export.wording import image_name, named_lesions, named_nodules
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.sides import are_swapped

ON_PAGE_ONE = 3
ALIKE_WITHIN_MM = 12
"""Nearer slices look like one picture printed twice."""
SHOWN_FROM_SHARE = 1 / 3
"""A slice shows a kind of finding if it holds this much of the area in that kind's fullest slice."""
LEAST_CONSOLIDATION_ML = 10
"""For a picture of its own. An aorta or a dome that is taken for consolidation measures more."""
SHORTEST_REFORMATTED_MM = 80
"""Of a thinner slab, coronal and sagittal pictures are slivers."""
LATERAL_SHARE = 0.4
"""Of a lung, outside its sagittal picture. That clears the heart and the hilum, and cuts every lobe."""
WIDTH_PIXELS = 560

Voxels = dict[int, NDArray]
"""By a finding's number in the report."""


def axial_slices(analysis: Analysis, overlay: Overlay) -> dict[int, Voxels]:
    """The most needed first, each with the numbered findings that it shows. Every kind of finding is in one."""
    lesions, nodules = named_lesions(analysis), named_nodules(analysis)
    centres = [analysis.scan.grid.voxel_at(finding["position_lps_mm"]) for finding in (*lesions, *nodules)]
    shown: dict[int, Voxels] = defaultdict(dict)

    def show_finding(index: int, needs_a_slice: bool) -> None:
        centre = centres[index]
        near = [z for z in shown if abs(z - centre[0]) * overlay.spacing[0] < ALIKE_WITHIN_MM]
        voxel = next((own for z in near if (own := _same_finding_in(z, centre, overlay.marks)) is not None), None)
        if voxel is not None or needs_a_slice:
            voxel = centre if voxel is None else voxel
            shown[int(voxel[0])][index + 1] = voxel

    def show_kind(label: Opacity | OtherFinding) -> None:
        areas = overlay.areas_of(mark_of(label))
        if areas.any() and all(areas[z] < SHOWN_FROM_SHARE * areas.max() for z in shown):
            shown[int(areas.argmax())] = {}

    show_kind(OtherFinding.POSSIBLE_LUNG)
    largest = [first for first, group in ((0, lesions), (len(lesions), nodules)) if group]
    for index in largest:
        show_finding(index, needs_a_slice=True)
    show_kind(OtherFinding.PLEURAL_AIR)
    show_kind(OtherFinding.EFFUSION)
    if analysis.region("total", "whole")["consolidation_ml"] >= LEAST_CONSOLIDATION_ML:
        show_kind(Opacity.CONSOLIDATION)
    uncertain = [index for index, lesion in enumerate(lesions) if not lesion["confident"]]
    for index in sorted(set(range(len(centres))) - set(largest), key=lambda own: (own in uncertain, own)):
        show_finding(index, needs_a_slice=len(shown) < ON_PAGE_ONE)
    return {z: shown[z] for z in [*shown, *overlay.key_slices(Plane.AXIAL, ON_PAGE_ONE, list(shown))]}


def key_images(analysis: Analysis, overlay: Overlay) -> tuple[list[Flowable], list[Flowable]]:
    """The rows for page one, from the head, and those for which it has no room."""
    slices = list(axial_slices(analysis, overlay).items())
    first, further = (
        [_row(analysis.scan, overlay, z, shown) for z, shown in sorted(part, key=lambda pair: -pair[0])]
        for part in (slices[:ON_PAGE_ONE], slices[ON_PAGE_ONE:])
    )
    return first, further


def slice_in_words(scan: Scan | None, z: int | None, below_apex_mm: float) -> str:
    name = image_name(scan, z) if scan and z is not None else None
    return name.capitalize() if name else f"Axial, {below_apex_mm:.0f} mm below the top of the lungs"


def reformats(analysis: Analysis, overlay: Overlay) -> list[list[Flowable]]:
    """One coronal picture, and a sagittal one through the lobes of each lung."""
    if overlay.length_mm(Plane.AXIAL) < SHORTEST_REFORMATTED_MM:
        return []
    (y,) = overlay.key_slices(Plane.CORONAL, 1)
    cells = [pdf.captioned(overlay.draw(Plane.CORONAL, y, WIDTH_PIXELS), "Coronal")]
    for side in Side:
        if (x := through_lobes(analysis.lungs, side)) is not None:
            caption = f"Sagittal, {side.name.lower()} lung"
            cells.append(pdf.captioned(overlay.draw(Plane.SAGITTAL, x, WIDTH_PIXELS), caption))
    return cells


def through_lobes(lungs: Labels, side: Side) -> int | None:
    from_the_right = np.count_nonzero(lungs[::4, ::4] == side.value, axis=(0, 1)).cumsum()
    share = LATERAL_SHARE if (side is Side.RIGHT) != are_swapped(lungs) else 1 - LATERAL_SHARE
    return int(np.searchsorted(from_the_right, share * from_the_right[-1])) if from_the_right[-1] else None


def _row(scan: Scan, overlay: Overlay, z: int, shown: Voxels) -> Flowable:
    """Only a soft-tissue window tells consolidation from an effusion, the aorta or the liver."""
    tinted = overlay.draw(Plane.AXIAL, z, WIDTH_PIXELS)
    for number, voxel in shown.items():
        point_at(tinted, overlay.point_of(Plane.AXIAL, voxel, WIDTH_PIXELS), str(number))
    name = slice_in_words(scan, z, overlay.below_apex_mm(z))
    findings = ", ".join(f"({number})" for number in sorted(shown))
    return pdf.thirds(
        [
            pdf.captioned(overlay.plain(Plane.AXIAL, z, WIDTH_PIXELS), f"{name}, lung window"),
            pdf.captioned(tinted, f"Overlay, with {findings}" if shown else "Overlay"),
            pdf.captioned(overlay.plain(Plane.AXIAL, z, WIDTH_PIXELS, SOFT_TISSUE_WINDOW_HU), "Soft-tissue window"),
        ]
    )


def _same_finding_in(z: int, voxel: NDArray, marks: Labels) -> NDArray | None:
    """The nearest voxel of slice `z` that the voxel's connected component reaches."""
    low, high = sorted((z, voxel[0]))
    slab, mark = marks[low : high + 1], marks[*voxel]
    components, _ = ndimage.label(np.isin(slab, list(Opacity)) if mark in list(Opacity) else slab == mark)
    own = components[voxel[0] - low, voxel[1], voxel[2]]
    reached = np.argwhere((components[z - low] == own) & (mark > 0))
    return np.array([z, *reached[np.linalg.norm(reached - voxel[1:], axis=1).argmin()]]) if len(reached) else None

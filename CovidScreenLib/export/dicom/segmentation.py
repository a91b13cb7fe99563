"""The masks as a DICOM SEG object, pixel for pixel on the source images."""

from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom.sr.codedict import codes

from CovidScreenLib.analysis.findings import Analysis, algorithm_type, method_of
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.masks import PRODUCT, AlgorithmType, Segment
from CovidScreenLib.export.dicom.series import NewSeries, concept, new_series
from CovidScreenLib.export.dicom.sources import Sources
from CovidScreenLib.export.overlays import colour_of
from CovidScreenLib.scans.scan import Grid, regrid


def build_segmentation(analysis: Analysis, sources: Sources) -> hd.seg.Segmentation:
    segments = analysis.masks.segments()
    return hd.seg.Segmentation(
        source_images=sources.images,
        pixel_array=_segment_pixels(analysis, segments, sources.planes),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_describe(number, segment, analysis) for number, segment in enumerate(segments, 1)],
        device_serial_number=__version__,
        content_label="COVIDSCREEN",
        content_description="Lungs, opacities and other findings",
        **new_series(NewSeries.SEGMENTATION),
    )


def _describe(number: int, segment: Segment, analysis: Analysis) -> hd.seg.SegmentDescription:
    method, kind = method_of(segment, analysis), algorithm_type(segment, analysis)
    family = codes.DCM.ArtificialIntelligence if method == "learned" else codes.DCM.MorphologicalOperations
    algorithm = hd.AlgorithmIdentificationSequence(PRODUCT, family, __version__, parameters={"method": method})
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=concept(segment.category),
        segmented_property_type=concept(segment.type),
        algorithm_type=kind.value,
        algorithm_identification=None if kind is AlgorithmType.MANUAL else algorithm,
        tracking_uid=hd.UID(),
        tracking_id=segment.name,
        anatomic_regions=[concept(segment.region)] if segment.region else None,
        display_color=hd.color.CIELabColor.from_rgb(*colour_of(segment)),
    )
    if segment.modifier:
        kind_of = description.SegmentedPropertyTypeCodeSequence[0]
        kind_of.SegmentedPropertyTypeModifierCodeSequence = [concept(segment.modifier)]
    return description


class _SegmentPixels(np.ndarray):
    """highdicom looks for overlap by summing the segments, which numpy would do in eight bytes a voxel.

    It has no option to skip that. Measured for each 512 x 512 slice: a peak of 1.6 MB with this class, 3.4 MB without.
    """

    def sum(self, axis: Any = None, *arguments: Any, **options: Any) -> Any:
        return np.asarray(self).sum(axis, np.uint8 if axis == -1 else None)


def _segment_pixels(analysis: Analysis, segments: list[Segment], planes: list[Grid]) -> NDArray:
    """`[frame, row, column, segment]`. Planes that stay empty are never written to, so they take no memory."""
    pixels = np.zeros((len(segments), len(planes), *planes[0].size[1::-1]), np.uint8)
    names = {segment.mask for segment in segments}
    for index, plane in enumerate(planes):
        cuts = {name: regrid(analysis.masks[name], analysis.scan.grid, plane)[0] for name in names}
        for number, segment in enumerate(segments):
            if (inside := cuts[segment.mask] == segment.label.value).any():
                pixels[number, index] = inside
    return np.moveaxis(pixels, 0, -1).view(_SegmentPixels)

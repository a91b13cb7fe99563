"""DICOM files to a `Volume` in Hounsfield units, and to a `Source` that says how the series was made."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.progress import Progress, portion
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield
from CovidScreenLib.scans.archives import StoredFile
from CovidScreenLib.scans.dicom.choice import choose_series
from CovidScreenLib.scans.dicom.content import Content
from CovidScreenLib.scans.dicom.grouping import group_series
from CovidScreenLib.scans.dicom.headers import SHORTEST_IDENTIFIER, DamagedFile, Frame, read_frames
from CovidScreenLib.scans.dicom.identity import age_in_years, age_of, patient_check, shifted_time
from CovidScreenLib.scans.dicom.pixels import read_slices
from CovidScreenLib.scans.dicom.series import MOST_CONFLICTING_SHARE, Series
from CovidScreenLib.scans.gaps import judge_gaps
from CovidScreenLib.scans.scan import CHILD, Grid, Source
from CovidScreenLib.scans.stacking import Stacking, stack
from CovidScreenLib.scans.volume import (
    HEADERS_SHARE,
    NO_ORIENTATION,
    NO_SPACING,
    READING_VOXELS,
    Volume,
    check_size,
    cut_off,
)

SMALL_CHILD_YEARS = range(2, 10)
"""Anonymisers write ages such as 000Y and 001D, so an infant is known only by its age and its size together."""

ADULT_FROM_YEARS = 18
LONGEST_TEXT = 64
"""DICOM's limit for these fields."""
_IDENTIFIERS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate", "StudyDate")
_TRADE_WORDS = {"lung", "chest", "body", "bone", "soft", "standard", "ct", "ge", "medical", "siemens", "philips"}
"""Anonymisers make names such as LUNG1-001, which must not blank the kernel LUNG."""
_NO_AGENT = re.compile(r"\W*(no\b.*|none|non\W?contrast.*|nativ.*|without.*|ohne.*|sans.*|n/?a?|0*)\W*", re.IGNORECASE)


def read_dicom(
    files: Sequence[StoredFile], name: str, wanted: str | None, progress: Progress
) -> tuple[Volume, Source] | None:
    """None if none of `files` is a DICOM image."""
    frames, damaged = _read_headers(files, portion(progress, 0, HEADERS_SHARE))
    if not frames:
        if damaged:
            raise cut_off(damaged[0].name)
        return None
    choice = choose_series(group_series(frames), wanted, name)
    check_size((*choice.series.plane.size[:2], len(choice.series.by_position)), f"The DICOM {choice.series.name},")
    series, repeats = _without_repeats(choice.series)
    stacking, hu = _read_pixels(series, portion(progress, HEADERS_SHARE, 1))
    gap_warnings, gap_defects = judge_gaps(stacking, hu)
    warnings = (*repeats, *choice.warnings, *stacking.warnings, *gap_warnings, *_header_warnings(series))
    defects = (*_header_defects(series, damaged), *choice.defects, *gap_defects)
    paths = tuple(dict.fromkeys(frame.file.path.absolute() for frame in series.frames))
    header = series.header
    source = Source(
        f"DICOM {series.name.stand_in}",
        header.series_uid or None,
        paths,
        patient_check(*header.patient),
        series_option=wanted,
    )
    source = replace(source, other_series=choice.other_series, image_numbers=_image_numbers(series, stacking))
    source = with_acquisition(source, series)
    return Volume(hu, stacking.grid, warnings=warnings, defects=defects), source


def _read_headers(files: Sequence[StoredFile], progress: Progress) -> tuple[list[Frame], list[DamagedFile]]:
    frames, damaged = [], []
    for number, file in enumerate(files):
        progress(number / len(files), "Reading the DICOM headers")
        found = read_frames(file)
        if isinstance(found, DamagedFile):
            damaged.append(found)
        else:
            frames += found
    return frames, damaged


def _read_pixels(series: Series, progress: Progress) -> tuple[Stacking, Hounsfield]:
    field, origins = (series.plane, series.origins) if series.has_one_field else _common_field(series)
    stacking = stack(field, origins)
    hu = stacking.canvas()
    for index, pixels in enumerate(read_slices(series.frames)):
        stacking.place(hu, index, pixels if series.has_one_field else _onto_field(pixels, series.frames[index], field))
        progress((index + 1) / len(series.frames), READING_VOXELS)
    return stacking, hu


def _image_numbers(series: Series, stacking: Stacking) -> tuple[int | None, ...]:
    """Viewers count the frames of a series that is one file, and otherwise show each file's instance number."""
    if not series.is_axial:
        return ()
    is_one_file = len(series.frames) > 1 and len({frame.file.path for frame in series.frames}) == 1
    numbers = [frame.index + 1 if is_one_file else int(frame.order.instance_number) for frame in series.frames]
    if len(set(numbers)) < len(numbers):  # As after an anonymiser, or in passes that each begin at 1.
        return ()
    feet_first = stacking.nearest if series.plane.axes[2, 2] > 0 else stacking.nearest[::-1]
    return tuple(numbers[index] or None for index in feet_first)


def _without_repeats(series: Series) -> tuple[Series, list[Notice]]:
    groups = [[series.frames[index] for index in group] for group in series.by_position]
    repeated = [group for group in groups if len(group) > 1]
    if not repeated:
        return series, []
    slices, conflicts = read_slices(list(itertools.chain(*repeated))), 0
    for group in repeated:
        first, *copies = itertools.islice(slices, len(group))
        conflicts += not all(np.array_equal(first, copy) for copy in copies)
    if conflicts > MOST_CONFLICTING_SHARE * len(groups):
        raise Refusal(
            "fourth_axis",
            "The DICOM {series}, has different images at the same position, up to {most}: "
            "a fourth axis, or positions that were lost. Export one volume by itself.",
            series=series.name,
            most=max(map(len, repeated)),
        )
    notice = Notice(
        "slices_repeated",
        "{count} {were} duplicated{differing}. Each was used once.",
        count=len(repeated),
        were="slice was" if len(repeated) == 1 else "slices were",
        differing=f", {conflicts} with different pixels" if conflicts else "",
    )
    return replace(series, frames=[group[0] for group in groups]), [notice]


def _header_warnings(series: Series) -> Iterator[Notice]:
    if series.frames[0].orientation is None:
        yield NO_ORIENTATION
    if any(frame.is_lossy for frame in series.frames):
        yield Notice("lossy", "The images have been through lossy compression, which alters their densities.")
    if series.header.content is not Content.CONVENTIONAL:
        yield Notice(
            "virtual_image",
            "The series is {content}, computed from a dual-energy scan. Its densities differ "
            "from those of the conventional CT for which the methods were made.",
            content=series.header.content.value,
        )
    if not series.has_one_field:
        pixels = [(frame.pixel_mm or (1,))[0] for frame in series.frames]
        widths = [frame.size[0] * pixel for frame, pixel in zip(series.frames, pixels, strict=True)]
        yield Notice(
            "field_of_view_changes",
            "The field of view changes within the series: it is {narrowest_mm:.0f} to {widest_mm:.0f} mm wide, with a "
            "pixel spacing of {finest_mm:.3g} to {coarsest_mm:.3g} mm. Each slice was placed at its true position.",
            narrowest_mm=min(widths),
            widest_mm=max(widths),
            finest_mm=min(pixels),
            coarsest_mm=max(pixels),
        )


def _header_defects(series: Series, damaged: list[DamagedFile]) -> Iterator[Notice]:
    if (age := age_of(series.frames[0].stated_age)) and age_in_years(age) in SMALL_CHILD_YEARS:
        yield CHILD
    if series.frames[0].pixel_mm is None:
        yield NO_SPACING
    if not series.has_positions and len(series.frames) > 1:
        yield Notice(
            "no_positions", "The headers give no slice positions, so the order and spacing of the slices are unknown."
        )
    if series.is_projection:
        yield Notice(
            "projection",
            "The series is an intensity projection (MIP or MinIP), which does not show the lungs' density.",
        )
    has_own_uid = len(series.uids) == 1
    if suspects := [file.name for file in damaged if not has_own_uid or series.uids[0].startswith(file.series_uid)]:
        yield Notice(
            "file_damaged",
            "{file}{more} is cut off or damaged, and may be a slice. Replace or remove it.",
            file=Private(suspects[0], "a file"),
            more=f" (and {len(suspects) - 1} more)" if len(suspects) > 1 else "",
        )


def _common_field(series: Series) -> tuple[Grid, NDArray]:
    """One slice's grid that takes in every slice, on the pixels that most of them have; and each slice's origin."""
    axes = series.plane.axes
    pixel_mm = Counter(frame.pixel_mm or (1, 1) for frame in series.frames).most_common(1)[0][0]
    firsts = series.origins @ axes[:, :2]
    lasts = firsts + [np.subtract(frame.size, 1) * (frame.pixel_mm or 1) for frame in series.frames]
    anchor = firsts[[frame.pixel_mm for frame in series.frames].index(pixel_mm)]
    low, high = (np.round((corner - anchor) / pixel_mm) for corner in (firsts.min(axis=0), lasts.max(axis=0)))
    origins = axes[:, :2] @ (anchor + low * pixel_mm) + np.outer(series.heights, axes[:, 2])
    return Grid.from_arrays((*(high - low + 1), 1), (*pixel_mm, series.plane.spacing[2]), origins[0], axes), origins


def _onto_field(pixels: Hounsfield, frame: Frame, field: Grid) -> Hounsfield:
    offset = np.subtract(field.origin, frame.position or field.origin) @ field.axes
    nearest = []
    for axis, own_mm in enumerate(frame.pixel_mm or (1, 1)):
        indices = np.round((offset[axis] + np.arange(field.size[axis]) * field.spacing[axis]) / own_mm)
        nearest.append(np.clip(indices, -1, frame.size[axis]).astype(int) + 1)
    columns, rows = nearest
    return np.pad(pixels, 1, constant_values=AIR_HU)[np.ix_(rows, columns)]


def with_acquisition(source: Source, series: Series) -> Source:
    """What the headers say of how the series was made. It goes into results, so none of it may name the patient."""
    thicknesses = [frame.thickness for frame in series.frames if frame.thickness]
    source = replace(source, slice_thickness_mm=mode(thicknesses) if thicknesses else None)
    try:
        with series.frames[len(series.frames) // 2].file.open() as stream:
            header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        maker, model = _impersonal(header, header, "Manufacturer"), _impersonal(header, header, "ManufacturerModelName")
        age = age_of(*(_text(header, keyword) for keyword in ("PatientAge", "PatientBirthDate", "StudyDate")))
        return replace(
            source,
            kernel=_impersonal(header, _reconstruction(header), "ConvolutionKernel") or None,
            scanner=f"{maker} {model}".strip() or None,
            contrast=_records_contrast(header),
            is_of_a_minor=bool(age) and age_in_years(age) < ADULT_FROM_YEARS,
            shifted_time=shifted_time(*series.header.patient, _text(header, "StudyDate"), _text(header, "StudyTime")),
        )
    except Exception:  # pydicom meets damage with a dozen kinds of error, and these fields are not worth a refusal.
        return source


def _reconstruction(header: Dataset) -> Dataset:
    """Enhanced CT keeps the kernel in a functional group."""
    for keyword in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        if (groups := header.get(keyword)) and groups[0].get("CTReconstructionSequence"):
            return groups[0].CTReconstructionSequence[0]
    return header


def _records_contrast(header: Dataset) -> bool:
    """The agent's own text is never passed on: technicians write anything there."""
    if agent := _text(header, "ContrastBolusAgent"):
        return not _NO_AGENT.fullmatch(agent)
    volume = _text(header, "ContrastBolusVolume")
    return bool(header.get("ContrastBolusAgentSequence") or volume.strip("0. "))


def _impersonal(header: Dataset, group: Dataset, keyword: str) -> str:
    """A field's text, unless someone has typed the patient's name or an identifier into it."""
    text = _text(group, keyword)
    names = set(_words(_text(header, "PatientName"))) - _TRADE_WORDS
    identifiers = [_text(header, keyword).casefold() for keyword in _IDENTIFIERS]
    holds_identifier = any(own in text.casefold() for own in identifiers if len(own) >= SHORTEST_IDENTIFIER)
    return "" if holds_identifier or names & set(_words(text)) else text[:LONGEST_TEXT]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{2,}", text.casefold())


def _text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    text = "/".join(map(str, value)) if isinstance(value, MultiValue) else str(value or "")
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())

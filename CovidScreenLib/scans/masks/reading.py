"""A user's lung, opacity and lobe masks, on a scan's grid.

Plain labels are found by number. Segments are found by the names that people, Slicer, TotalSegmentator, Lung CT
Analyzer and CovidScreen give them.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import scipy
import SimpleITK as sitk

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.vocabulary import NUMBERINGS, Labels, Lobe, Opacity, Side
from CovidScreenLib.scans.file_kinds import image_stem, is_image_file
from CovidScreenLib.scans.masks.layers import MaskFile, NamedLabel, check_for_clear_lung, load_mask
from CovidScreenLib.scans.scan import Scan

AERATED_BELOW_HU = -400
"""About halfway between lung and soft tissue."""
MOST_LUNG_LABELS = len(Lobe)
FEWEST_LOBES = 3
"""Two labels are more likely two lungs."""
MOST_NAMED = 20
"""Segments, in a sentence that has to fit a report."""

UNTYPED_OPACITY = 3
SIDELESS_LUNG = 3
_LUNG_WORDS = {"lung", "lungs", "lobe", "lobes"}
_SIDES = {"right": Side.RIGHT, "r": Side.RIGHT, "rt": Side.RIGHT, "left": Side.LEFT, "l": Side.LEFT, "lt": Side.LEFT}
_LEVELS = {"upper": "UPPER", "superior": "UPPER", "middle": "MIDDLE", "lower": "LOWER", "inferior": "LOWER"}
_FILLERS = {"of", "the", "both", "and", "whole", "total", "entire", "mask", "label", "seg", "segment", "segmentation"}
_INITIALS = {"".join(word[0] for word in lobe.words.split()) + "l": lobe for lobe in Lobe}
_OPACITIES = {
    r"ground ?glass|\bggo": Opacity.GROUND_GLASS,
    r"consolidat|collapse|atelecta|\bnon ?aerated|airless": Opacity.CONSOLIDATION,
    r"opacit|lesion|infect|infiltrat|covid|pneumoni|crazy paving|poorly aerated|\baffected": UNTYPED_OPACITY,
}
_DENIED = re.compile(r"\b(healthy|normal|clear|free|no|not)\b|\b(un|non) ?(infect|lesion|affected)")
"""As in "non-infected lung" and "lesion-free"."""


def read_mask(mask: str | Path | sitk.Image, scan: Scan) -> Labels:
    """The labels of a one-layer mask, as they are stored."""
    file = load_mask(mask, scan)
    if len(file.layers) > 1:
        raise Refusal(
            "mask_overlaps",
            "{mask} has overlapping segments, where one label a voxel is needed.",
            mask=Private(file.name),
        )
    return file.layers[0]


def read_lung_mask(mask: str | Path | sitk.Image, scan: Scan, warnings: list[Notice] | None = None) -> Labels:
    """Non-zero in the lungs. Tools number the sides in many ways, so the caller names them by geometry."""
    file = load_mask(mask, scan)
    if named := _named(file, lung_named):
        if warnings is not None:
            warnings += _of_segments_left_out(file, "lungs")
        return _with_carved_opacities(_painted(file, named), file, {segment.layer for segment in named})
    labels = _plain_labels(file, "lung")
    values = _values(labels)
    if len(values) <= MOST_LUNG_LABELS:
        return labels
    lobes = _numbered_lobes(labels, scan)
    if lobes is None:
        raise Refusal(
            "not_a_lung_mask",
            "{file} is not a lung mask: it has {count} labels, and they are not lobes.",
            file=Private(file.name),
            count=len(values),
        )
    return _renumbered(labels, {number: lobe.side for number, lobe in lobes.items()})


def read_opacity_mask(mask: str | Path | sitk.Image, scan: Scan, warnings: list[Notice] | None = None) -> Labels:
    """1 ground glass, 2 consolidation, 3 type not given.

    With `warnings`, the mask is another tool's: what is suspect about it is added to them, and it is refused if one of
    its labels is clear lung. Without, it is a reader's own work and is taken as it is.
    """
    file = load_mask(mask, scan)
    named = _named(file, opacity_named)
    opacities = _painted(file, named) if named else _plain_opacities(file)
    if warnings is not None:
        warnings += check_for_clear_lung(file, list(named) or file.segments, scan)
        warnings += _of_segments_left_out(file, "opacities") if named else []
    return opacities


def read_lobes(mask: str | Path | sitk.Image, scan: Scan, surely_lobes: bool = False) -> Labels:
    """`Lobe` values, from lungmask's or TotalSegmentator's labels, named segments, or a folder of one file a lobe.

    Two labels alone are taken for a lung mask given by mistake, unless they are `surely_lobes`.
    """
    if isinstance(mask, str | Path) and Path(mask).is_dir():
        return _lobes_in_folder(Path(mask), scan)
    file = load_mask(mask, scan)
    if named := _named(file, lobe_named):
        return _painted(file, named)
    labels = _plain_labels(file, "lobe")
    lobes = _numbered_lobes(labels, scan, 1 if surely_lobes else FEWEST_LOBES)
    if lobes is None:
        raise Refusal(
            "no_lobes",
            "{mask} holds no lobes over this scan's lungs. "
            "Lobes are labels 1 to 5 from lungmask, and 10 to 14, or 13 to 17 in version 1, from TotalSegmentator.",
            mask=Private(file.name),
        )
    return _renumbered(labels, lobes)


def _plain_opacities(file: MaskFile) -> Labels:
    labels = _plain_labels(file, "opacity")
    values = _values(labels)
    if file.segments or (len(values) == 1 and values[0] > UNTYPED_OPACITY):
        return _renumbered(labels, dict.fromkeys(values, UNTYPED_OPACITY))
    if max(values, default=0) > UNTYPED_OPACITY:
        raise Refusal(
            "not_an_opacity_mask",
            "{file} is not an opacity mask: its labels go up to {highest}. "
            "Use 1 for ground glass, 2 for consolidation and 3 for opacity of no stated type.",
            file=Private(file.name),
            highest=max(values),
        )
    return labels


def _lobes_in_folder(folder: Path, scan: Scan) -> Labels:
    files = {path: lobe for path in sorted(folder.glob("*")) if (lobe := lobe_named(image_stem(path)))}
    if not any(map(is_image_file, files)):
        raise Refusal(
            "no_lobes",
            "{folder} holds no lobes. Their files are named like lung_upper_lobe_left.nii.gz.",
            folder=Private(folder.name),
        )
    lobes = np.zeros(scan.hu.shape, np.uint8)
    for path in filter(is_image_file, files):
        lobes[read_mask(path, scan) > 0] = files[path]
    return lobes


def _named(file: MaskFile, meaning: Callable[[str], int | None]) -> dict[NamedLabel, int]:
    return {segment: label for segment in file.segments if (label := meaning(segment.name))}


def _of_segments_left_out(file: MaskFile, wanted: str) -> list[Notice]:
    """Lungs and opacities in one file each have their own use, so they need no word."""
    unknown = [own for own in file.segments if not (lung_named(own.name) or opacity_named(own.name))]
    filled = [set(_values(layer)) for layer in file.layers] if unknown else []
    names = [own.name for own in unknown if own.label in filled[own.layer]]
    if not names:
        return []
    return [
        Notice(
            "segments_left_out",
            "These segments of the given mask were not counted as {mask}: {names}{more}.",
            mask=wanted,
            names=names[:MOST_NAMED],
            more=f", and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "",
        )
    ]


def _painted(file: MaskFile, labels: dict[NamedLabel, int]) -> Labels:
    """Where segments overlap, one with a side or a type wins over one without, and consolidation over ground glass."""
    painted = np.zeros_like(file.layers[0])
    for segment in sorted(labels, key=lambda segment: labels[segment] % UNTYPED_OPACITY):
        painted[file.layers[segment.layer] == segment.label] = labels[segment]
    return painted


def _with_carved_opacities(lungs: Labels, file: MaskFile, lung_layers: set[int]) -> Labels:
    """Slicer's editor cuts what is painted out of the other segments of its layer. It is lung all the same."""
    carved = {segment: 1 for segment in _named(file, opacity_named) if segment.layer in lung_layers}
    if carved:
        for plane, opacity in zip(lungs, _painted(file, carved) > 0, strict=True):
            if opacity.any() and plane.any():
                y, x = scipy.ndimage.distance_transform_edt(plane == 0, return_distances=False, return_indices=True)
                plane[opacity] = plane[y[opacity], x[opacity]]
    return lungs


def _plain_labels(file: MaskFile, wanted: str) -> Labels:
    names = [segment.name for segment in file.segments]
    is_something_else = any(lung_named(name) or opacity_named(name) for name in names)
    if is_something_else or len(file.layers) > 1 or (len(names) > 1 and not all(map(is_default_name, names))):
        raise Refusal(
            "no_such_segment",
            "{mask} has no {wanted} segment. Its segments are named: {names}.",
            mask=Private(file.name),
            wanted=wanted,
            names=names[:MOST_NAMED],
        )
    return file.layers[0]


def _values(labels: Labels) -> list[int]:
    counts = sum(np.bincount(plane[plane > 0], minlength=256) for plane in labels)
    return np.flatnonzero(counts).tolist()


def _numbered_lobes(labels: Labels, scan: Scan, fewest: int = FEWEST_LOBES) -> dict[int, Lobe] | None:
    """The numbering whose lobes hold most of the labelled air: in the others, those numbers are other organs."""
    sample = np.s_[:, ::2, ::2]
    air = np.bincount(labels[sample][scan.hu[sample] < AERATED_BELOW_HU], minlength=256)
    best = max(NUMBERINGS.values(), key=lambda numbering: air[list(numbering)].sum())
    in_lobes = air[list(best)]
    return best if np.count_nonzero(in_lobes) >= fewest and 2 * in_lobes.sum() > air[1:].sum() else None


def _renumbered(labels: Labels, numbers: Mapping[int, int]) -> Labels:
    table = np.zeros(256, np.uint8)
    table[list(numbers)] = list(numbers.values())
    return table[labels]


def is_default_name(name: str) -> bool:
    """Such as `Segment_1`, which says nothing."""
    return set(_words(name)) <= _FILLERS


def lobe_named(name: str) -> Lobe | None:
    words = set(_words(name)) - _FILLERS - _LUNG_WORDS
    if len(words) == 1:
        return _INITIALS.get(words.pop()) or (Lobe.RIGHT_MIDDLE if "middle" in name.lower() else None)
    sides, levels = words & _SIDES.keys(), words & _LEVELS.keys()
    if len(words) == 2 and sides and levels:
        return Lobe.__members__.get(f"{_SIDES[sides.pop()].name}_{_LEVELS[levels.pop()]}")
    return None


def lung_named(name: str) -> int | None:
    """A `Side` or SIDELESS_LUNG. Any other word, as in `lung nodule`, makes it something else."""
    if lobe := lobe_named(name):
        return lobe.side
    words = set(_words(name)) - _FILLERS
    sides = {_SIDES[word] for word in words & _SIDES.keys()}
    if not words or words - _LUNG_WORDS - _SIDES.keys():
        return None
    return sides.pop() if len(sides) == 1 else SIDELESS_LUNG


def opacity_named(name: str) -> int | None:
    """An `Opacity` or UNTYPED_OPACITY."""
    words = " ".join(_words(name))
    if _DENIED.search(words):
        return None
    return next((label for pattern, label in _OPACITIES.items() if re.search(pattern, words)), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())

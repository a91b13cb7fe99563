"""Tells by its content whether a file that no ledger lists is ours, and as we wrote it."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Lobe, Opacity, Side
from CovidScreenLib.export.mask_files import LUNGS, OPACITIES, SEGMENTATION
from CovidScreenLib.scans.masks.reading import read_mask
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.volume import read_volume

ROUNDING_ML = 0.06
"""Volumes are stored to 0.1 mL, and a mask's spacing in single precision."""
SAME_DENSITY_WITHIN_HU = 0.5
"""Mean densities are stored to 0.1 HU. Those of two scans under one mask differ by tens."""
OUR_GZIP_HEADER = bytes.fromhex("1f8b 08 00 00000000 04 ff")
"""Deflate, no name, no time, the fastest level, no operating system."""
UNREADABLE = (Refusal, RuntimeError, OSError, ValueError, KeyError, TypeError)


def is_our_json(path: Path, keys: Collection[str]) -> bool:
    """Editors and scripts lay the text out otherwise, or add keys."""
    try:
        text = path.read_text(encoding="utf-8")
        content = json.loads(text)
        return "format" in content and set(content) <= {"format", *keys} and json.dumps(content, indent=1) == text
    except UNREADABLE:
        return False


def is_our_pdf(path: Path) -> bool:
    """A program that signs or annotates a PDF appends to it, or writes it anew without ReportLab's comment."""
    content = path.read_bytes()
    marks = (b"/Creator (CovidScreen ", b"% ReportLab generated PDF document -- digest")
    _, _, appended = content.partition(b"\n%%EOF")
    return all(mark in content for mark in marks) and not appended.strip()


def is_our_dicom(path: Path) -> bool:
    import pydicom

    try:
        header = pydicom.dcmread(path, stop_before_pixels=True)
        written_by_us = str(header.file_meta.ImplementationVersionName).startswith("highdicom")
        return written_by_us and header.Manufacturer == "CovidScreen" and header.get("VerificationFlag") != "VERIFIED"
    except Exception:  # pydicom raises many kinds on a damaged file.
        return False


def intact_masks(folder: Path, findings: Findings) -> set[str]:
    """A result stores each mask twice, so even a voxel changed in one file shows. Its volumes show a change to both."""
    try:
        copies, voxel_ml = _copies_of_masks(folder)
        intact = {
            mask
            for mask, arrays in copies.items()
            if arrays
            and np.array_equal(arrays[0], arrays[-1])
            and has_volumes(arrays[0], voxel_ml, _stated_volumes(findings, mask))
        }
        if len(intact) == len(copies) and not _was_saved_by_slicer(folder / SEGMENTATION):
            intact.add(SEGMENTATION)
    except UNREADABLE:
        return set()
    return intact


def are_intact_lobes(path: Path, findings: Findings) -> bool:
    """By their volumes, which show a change of 0.1 mL, and by our gzip header, which editors write otherwise."""
    rows = findings.lobes["by_lobe"] if findings.lobes else []
    stated_ml = {lobe.value: row["volume_ml"] for lobe in Lobe for row in rows if row["lobe"] == lobe.words}
    try:
        volume = read_volume(path)
        as_we_compress = path.read_bytes().startswith(OUR_GZIP_HEADER)
        return as_we_compress and has_volumes(volume.voxels, float(np.prod(volume.grid.spacing)) / 1000, stated_ml)
    except UNREADABLE:
        return False


def has_volumes(labels: NDArray, voxel_ml: float, stated_ml: dict[int, float]) -> bool:
    counts = {label: np.count_nonzero(labels == label) for label in stated_ml}
    if sum(counts.values()) != np.count_nonzero(labels):
        return False
    return all(abs(counts[label] * voxel_ml - volume) <= ROUNDING_ML for label, volume in stated_ml.items())


def is_result_of(scan: Scan, folder: Path, findings: Findings) -> bool:
    """Whether the scan has, under the folder's lung mask, the densities that the folder states."""
    try:
        lungs = read_mask(folder / LUNGS, scan)
    except Refusal:
        return False
    stated = {region["lung"]: region["mean_hu"] for region in findings.regions if region["region"] == "whole"}
    for side in Side:
        inside, mean_hu = scan.hu[lungs == side], stated[side.name.lower()]
        if mean_hu is not None and not (inside.size and abs(inside.mean() - mean_hu) <= SAME_DENSITY_WITHIN_HU):
            return False
    return findings.source["series_uid"] == scan.source.series_uid


def _stated_volumes(findings: Findings, mask: str) -> dict[int, float]:
    if mask == LUNGS:
        return {side: findings.lung_volume_ml[side.name.lower()] for side in Side}
    (both,) = (region for region in findings.regions if (region["lung"], region["region"]) == ("total", "whole"))
    return {Opacity.GROUND_GLASS: both["ground_glass_ml"], Opacity.CONSOLIDATION: both["consolidation_ml"]}


def _copies_of_masks(folder: Path) -> tuple[dict[str, list[NDArray]], float]:
    """From whichever of the three files are there, with a voxel's volume in mL."""
    copies: dict[str, list[NDArray]] = {LUNGS: [], OPACITIES: []}
    spacing: tuple[float, ...] = ()
    if (folder / SEGMENTATION).exists():
        layers = read_volume(folder / SEGMENTATION)
        lungs, opacities = np.moveaxis(layers.voxels, -1, 0)
        copies, spacing = {LUNGS: [lungs], OPACITIES: [opacities]}, layers.grid.spacing
    for mask in copies:
        if (folder / mask).exists():
            volume = read_volume(folder / mask)
            copies[mask].append(volume.voxels)
            spacing = volume.grid.spacing
    return copies, float(np.prod(spacing)) / 1000


def _was_saved_by_slicer(path: Path) -> bool:
    """Perhaps only with other names or colours. Slicer always stores how it converts segments, and we never do."""
    header, _, _ = (path.read_bytes() if path.exists() else b"").partition(b"\n\n")
    return b"Segmentation_ConversionParameters" in header

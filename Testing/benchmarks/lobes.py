"""Fissures on real chests with no reference lobes: how much is seen, what chance gives, and what thick slices cost.

python Testing/benchmarks/lobes.py ../shared/data/whole_chests/*.nii.gz
"""

import sys
import time
from pathlib import Path

import numpy as np

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.core.vocabulary import Lobe, Side
from CovidScreenLib.inputs import learned_methods
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.segmentation.lobes.band import LungImage, Slab
from CovidScreenLib.segmentation.lobes.fissures import Fissure, Surface, to_plane
from CovidScreenLib.segmentation.lobes.tracing import FROM_AFAR, trace_in
from CovidScreenLib.segmentation.segmenting import segment
from Testing.phantoms import find_lobes

THICK_MM = 5


def mean_dice(first, second):
    masks = ((first == lobe.value, second == lobe.value) for lobe in Lobe)
    return np.mean([2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b)) for a, b in masks])


def seen_by_chance(hu, lungs, spacing, points):
    """In a plane at right angles to the left oblique fissure, where there is none."""
    slope = Fissure.LEFT_OBLIQUE.slope - np.pi / 2
    plane = Surface.flat(slope, points).raised(to_plane(slope, points[0], points[1])[1].mean())
    slab = Slab.around(plane, LungImage.of(hu, lungs, spacing, Side.LEFT, points), FROM_AFAR.reach_mm + 1)
    return trace_in(slab, plane, spacing).seen_share


def figures(hu, lungs, spacing):
    start = time.process_time()
    found = find_lobes(hu, lungs, spacing)
    seconds = time.process_time() - start
    merged = max(1, round(THICK_MM / spacing[0]))
    middles = slice(merged // 2, len(hu) // merged * merged, merged)
    thick_hu = hu[: middles.stop].reshape(-1, merged, *hu.shape[1:]).mean(1, np.float32).astype(np.int16)
    thick = find_lobes(thick_hu, lungs[middles], (merged * spacing[0], *spacing[1:]))
    return {
        "slice mm": spacing[0],
        **{f"{fissure} seen": share for fissure, share in found.seen_share.items()},
        "seen by chance": seen_by_chance(hu, lungs, spacing, found.sample.points[Side.LEFT]),
        "Dice of the estimate": mean_dice(found.labels, find_lobes(None, lungs, spacing).labels),
        "Dice in thick slices": mean_dice(found.labels[middles], thick.labels),
        "lost lobes": len(found.lost_lobe),
        "seconds": seconds,
    }


if __name__ == "__main__":
    methods = learned_methods(read_model(SHIPPED_SEGMENTER, "segmenter"))
    for path in map(Path, sys.argv[1:]):
        scan = read_scan(path)
        own = figures(scan.hu, segment(scan, methods).lungs, scan.spacing)
        print(path.name, ", ".join(f"{name} {value:.3g}" for name, value in own.items()), sep=": ")

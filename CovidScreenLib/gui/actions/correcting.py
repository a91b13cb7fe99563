"""What a reader says with a click: what a region is, which lobes are missing, and their own grade.

Each is measured at once and, for a case that was opened from a folder, saved there as a step of its history.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.relabelling import Relabel, marked_voxel_near, relabelled
from CovidScreenLib.core.masks import Masks
from CovidScreenLib.gui.actions import measuring, reviewing
from CovidScreenLib.gui.protocol.contents import Keywords, SavedCase, Told
from CovidScreenLib.gui.scene import volumes
from CovidScreenLib.gui.scene.drawings import LAYERS, Drawing
from CovidScreenLib.gui.tasks import Steps

QUICKEST_COMPRESSION = 1


@dataclass(frozen=True)
class Relabelled:
    volume_ml: float
    told: Told


@dataclass(frozen=True)
class Snapshot:
    """A result exactly as it was, so that to return to it is no correction."""

    drawing: Drawing
    record: dict[str, Any]
    packed: dict[str, bytes]

    @classmethod
    def of(cls, drawing: Drawing) -> "Snapshot":
        packed = {name: zlib.compress(own.tobytes(), QUICKEST_COMPRESSION) for name, own in drawing.masks().items()}
        return cls(drawing, drawing.record, packed)

    def restore(self) -> None:
        drawing, shape = self.drawing, slicer.util.arrayFromVolume(self.drawing.volume).shape
        arrays = {name: np.frombuffer(zlib.decompress(own), np.uint8) for name, own in self.packed.items()}
        masks = Masks(**arrays).map(lambda labels: labels.reshape(shape))
        drawing.write(masks, LAYERS)
        drawing.draw_lobes(masks.lobes)
        drawing.remember(**self.record)
        measuring.show_findings(drawing)


def relabel(drawing: Drawing, position_lps_mm: Sequence[float], to: Relabel) -> Relabelled:
    """Changes the segments alone. `measure` is to follow, with what the reader has `told`."""
    drawing.require_on_its_volume()
    volume, masks = drawing.volume, drawing.masks()
    to_lps, spacing = volumes.index_to_lps(volume), volume.GetSpacing()[::-1]
    index = np.linalg.solve(to_lps, [*position_lps_mm, 1])[:3]
    inside = to_lps @ [*marked_voxel_near(masks, spacing, index), 1]
    after = relabelled(masks, slicer.util.arrayFromVolume(volume), spacing, index, to)
    drawing.write(after, LAYERS)
    changed = [np.count_nonzero(after[name] != labels) for name, labels in masks.items() if after[name] is not labels]
    told = Told(confirmed_lps_mm=[inside[:3].round(2).tolist()] if to is Relabel.PNEUMONIA else [])
    return Relabelled(max(changed, default=0) * float(np.prod(spacing)) / 1000, told)


def measure(drawing: Drawing, options: Keywords, told: Told) -> Steps[SavedCase | None]:
    """A stored case is measured with the models that made it, whatever the `options`."""
    if reviewing.address_of(drawing) and (told != Told() or reviewing.unsaved_masks(drawing)):
        return (yield from reviewing.save_corrections(drawing.volume, told))
    yield from measuring.recompute(drawing.volume, options, told)
    return None


def assess(drawing: Drawing, assessment: Assessment) -> Steps[SavedCase | None]:
    if reviewing.address_of(drawing):
        return (yield from reviewing.assess(drawing.volume, assessment))
    yield from measuring.current_case(drawing.volume)
    measuring.keep_findings(drawing, assessed(drawing.findings, assessment))
    return None

"""A segmentation that CovidScreen drew, with a record of how it left it, so that the user's edits can be told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypedDict

import numpy as np

from CovidScreenLib.analysis.findings import Findings, algorithm_type
from CovidScreenLib.analysis.relabelling import without_overlaps
from CovidScreenLib.core.masks import MASKS, SEGMENTS, MaskKind, Masks, Segment
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Labels, OtherFinding
from CovidScreenLib.gui.scene import belongings, segmentations, volumes
from CovidScreenLib.gui.scene.belongings import ROLE, Node, Role, find, find_or_add, read_record, write_record
from CovidScreenLib.gui.scene.segmentations import LOBES_BY_LABEL
from CovidScreenLib.storage.results import findings_from_json

LAYERS = [kind for kind in MASKS if kind.layer is not None]
"""The masks of a result's segmentation node. The lobes have a node of their own."""
ALWAYS_DRAWN = [kind for kind in LAYERS if kind.segments[0] in SEGMENTS]
OPTIONAL_LAYERS = [kind for kind in LAYERS if kind not in ALWAYS_DRAWN]
"""Each of their segments is added when it first marks something."""
_known_checksums: dict[str, tuple[object, list[int]]] = {}


class State(TypedDict):
    """The part of a record that says which voxels its findings are of."""

    masks: list[int]
    """The checksums of LAYERS, without those of empty optional ones at the end."""
    lobes: int | None
    volume: dict[str, Any]


@dataclass(frozen=True)
class Drawing:
    volume: Node
    segmentation: Node

    @classmethod
    def of(cls, volume: Node | None, role: Role = Role.RESULT) -> Drawing | None:
        node = find(volume, role)
        return cls(volume, node) if read_record(node) else None

    @classmethod
    def draw(cls, volume: Node, role: Role, layers: Sequence[tuple[Labels, Sequence[Segment]]]) -> Drawing:
        node = find_or_add(volume, role)
        segmentations.clear(node, volume)
        for labels, segments in layers:
            segmentations.add_layer(node, volume, labels, segments)
        if role in (Role.RESULT, Role.LOBES):
            _checksums(node, volume, lambda: [labels for labels, _ in layers])
        return cls(volume, node)

    def draw_lobes(self, labels: Labels | None) -> None:
        """In a node of their own, where painting one lobe can take from its neighbour and still erase no lung."""
        if labels is None:
            belongings.remove(self.volume, Role.LOBES)
            return
        was_shown = bool(self.lobes and self.lobes.GetDisplayVisibility())
        self.draw(self.volume, Role.LOBES, [(labels, LOBES_BY_LABEL)]).segmentation.SetDisplayVisibility(was_shown)

    @property
    def record(self) -> dict[str, Any]:
        return read_record(self.segmentation)

    @property
    def findings(self) -> Findings:
        """What was last measured: the content of `result.json`."""
        try:
            return findings_from_json(self.record["findings"])
        except (KeyError, TypeError, ValueError) as error:
            raise belongings.damaged(self.segmentation) from error

    @property
    def table(self) -> Node | None:
        return find(self.volume, Role.REGIONS)

    @property
    def lobes(self) -> Node:
        """The segmentation of a result's lobes, or None."""
        return find(self.volume, Role.LOBES) if self.segmentation.GetAttribute(ROLE) == Role.RESULT else None

    def masks(self) -> Masks:
        layers = {kind.name: self._read(kind) for kind in LAYERS}
        return Masks(**layers, lobes=self._lobe_labels()[0] if self.lobes else None)

    def write(self, masks: Masks, kinds: Iterable[MaskKind]) -> None:
        """Those of the masks that differ from their segments."""
        for kind in kinds:
            labels = getattr(masks, kind.name)
            if labels is not None and not np.array_equal(labels, self._read(kind)):
                segmentations.write_layer(self.segmentation, self.volume, labels, kind.segments)

    def add_segments_to_paint(self) -> None:
        """An empty one for each finding that a reader may add. What may be lung is only ours to draw."""
        empty = np.zeros(self.volume.GetImageData().GetDimensions()[::-1], np.uint8)
        for segment in (*SEGMENTS, *(segment for kind in OPTIONAL_LAYERS for segment in kind.segments)):
            is_there = self.segmentation.GetSegmentation().GetSegment(segment.id)
            if not is_there and segment.label is not OtherFinding.POSSIBLE_LUNG:
                segmentations.add_layer(self.segmentation, self.volume, empty, [segment])

    def settle_overlaps(self) -> None:
        """What was painted last takes from the segments that it cannot overlap."""
        if (changed := self.changed_masks()) and len(self.state()["masks"]) > len(ALWAYS_DRAWN):
            self.write(without_overlaps(self.masks(), changed), LAYERS)

    def state(self) -> State:
        return State(
            masks=_checksums(self.segmentation, self.volume, self._layers),
            lobes=_checksums(self.lobes, self.volume, self._lobe_labels)[0] if self.lobes else None,
            volume=volumes.state_of(self.volume),
        )

    def remember(self, **entries: Any) -> None:
        write_record(self.segmentation, self.record | entries)

    def say_how_drawn(self) -> None:
        """As the findings have it: by a method, by the user, or by both."""
        findings = self.findings
        for kind in MASKS:
            node = self.segmentation if kind in LAYERS else self.lobes
            for segment in kind.segments if node else ():
                if drawn := node.GetSegmentation().GetSegment(segment.id):
                    segmentations.say_how_drawn(drawn, algorithm_type(segment, findings))

    def changed_masks(self, since: dict[str, Any] | None = None) -> list[str]:
        """The names of those that were painted since they were measured, or `since` that state."""
        then, now = since or self.record, self.state()
        checksums = zip_longest(LAYERS, then["masks"], now["masks"])
        changed = [kind.name for kind, former, present in checksums if former != present]
        return changed if now["lobes"] in (None, then.get("lobes")) else [*changed, "lobes"]

    def masks_have_changed(self) -> bool:
        lobes_are_gone = self.lobes is None and self.record.get("lobes") is not None
        return bool(self.changed_masks()) or lobes_are_gone

    def lobes_are_corrected(self) -> bool:
        """Whether or not that has been measured."""
        return self.lobes is not None and "lobes" in (*self.changed_masks(), *self.findings.corrected)

    def volume_has_changed(self) -> bool:
        return not volumes.is_as_it_was(self.volume, self.record["volume"])

    def added_segment_names(self) -> list[str]:
        return [name for node in self.nodes() for name in segmentations.other_segment_names(node)]

    def nodes(self) -> list[Node]:
        return [node for node in (self.segmentation, self.lobes) if node]

    def holds_edits(self) -> bool:
        """Whether or not they have been measured."""
        return bool(self.findings.has_readers_work or self.added_segment_names() or self.changed_masks())

    def require_on_its_volume(self) -> None:
        """Masks that differ because they, or the CT, were moved must not be measured as corrections."""
        changed = self.changed_masks()
        painted = [self.lobes if name == "lobes" else self.segmentation for name in changed]
        apart = any(node.GetTransformNodeID() != self.volume.GetTransformNodeID() for node in painted)
        if apart or (changed and self.volume_has_changed()):
            advice = "Put both under the same transform." if apart else "Analyze it again."
            sentence = "The CT has been changed or moved since its segments were drawn, so they may not lie on it. {do}"
            raise Refusal("segments_moved", sentence, do=advice)

    def _read(self, kind: MaskKind) -> Labels:
        return segmentations.read_layer(self.segmentation, self.volume, kind.segments)

    def _layers(self) -> list[Labels]:
        layers = [self._read(kind) for kind in LAYERS]
        while len(layers) > len(ALWAYS_DRAWN) and not layers[-1].any():
            layers.pop()
        return layers

    def _lobe_labels(self) -> list[Labels]:
        return [segmentations.read_lobes(self.lobes, self.volume)]


def _checksums(node: Node, volume: Node, layers: Callable[[], list[Labels]]) -> list[int]:
    """Reading the masks back would make the panel halt at every refresh, so it is done only after a change."""
    name, stamp = node.GetID(), segmentations.stamp(node, volume)
    if name not in _known_checksums or _known_checksums[name][0] != stamp:
        _known_checksums[name] = stamp, [volumes.checksum(labels) for labels in layers()]
    return _known_checksums[name][1]

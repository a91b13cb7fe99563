"""A result measured again, from its segments as they are now."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.masks import LUNG_SEGMENTS
from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.gui.protocol.contents import FindingsJson, Keywords, SceneCase, Segmented, Told
from CovidScreenLib.gui.protocol.mailbox import Attachment
from CovidScreenLib.gui.protocol.requests import Recompute
from CovidScreenLib.gui.scene import belongings, segmentations, views, volumes
from CovidScreenLib.gui.scene.belongings import Node, Role, find
from CovidScreenLib.gui.scene.drawings import OPTIONAL_LAYERS, Drawing, State
from CovidScreenLib.gui.scene.regions_table import fill_regions_table
from CovidScreenLib.gui.scene.segmentations import write_mask_file
from CovidScreenLib.gui.tasks import Steps, ask
from CovidScreenLib.storage.results import findings_as_json

LOBES_REFERENCE = "CovidScreen.Lobes"
KEPT_OPTIONS = ("model", "device")
"""Recompute and Grad-CAM use these again."""
NOTABLE_OVERLAP_ML = 1
"""Less is a slip of the brush at the junction of the lungs."""
OF_THE_SCENE = (volumes.TRANSFORMED.code, "segments_added", "lungs_overlap")
"""The codes of warnings that hold only until the scene changes."""


def with_nodes_as_files(options: Keywords, volume: Node) -> Keywords:
    """Lungs from "Segment lungs" that nobody has corrected are their method's, not the user's."""
    drawn = Drawing.of(volume, Role.LUNGS) if options.get("lungs") is find(volume, Role.LUNGS) else None
    if drawn and options.get("lungs") and not drawn.holds_edits():
        options = options | {"lungs": drawn.findings.methods["lungs"]}
    return {
        name: _as_file(value, volume, name) if isinstance(value, slicer.vtkMRMLNode) else value
        for name, value in options.items()
    }


def _as_file(mask: Node, volume: Node, name: str) -> Attachment:
    with tempfile.TemporaryDirectory(prefix="CovidScreen-", dir=slicer.app.temporaryPath) as folder:
        path = write_mask_file(mask, volume, Path(folder) / name)
        return Attachment(path.name, path.read_bytes())


def result_of(volume: Node) -> Drawing:
    volumes.require_voxels(volume)
    if drawing := Drawing.of(volume):
        return drawing
    raise Refusal("not_analyzed", "'{node}' has not been analyzed yet.", node=Private(volume.GetName()))


def recompute(volume: Node, options: Keywords, told: Told) -> Steps[Drawing]:
    """Measure the segments as they are, and leave them so. Lobes that are ours, uncorrected, follow the lungs."""
    drawing = result_of(volume)
    drawing.require_on_its_volume()
    drawing.settle_overlaps()
    record, state, corrected = drawing.record, drawing.state(), drawing.changed_masks()
    options = record["options"] | {"lobes": _chosen_lobes(drawing)} | options
    keeps_lobes = _keeps_its_lobes(drawing, options["lobes"])
    data = volumes.data_of(volume)
    data = replace(data, warnings=data.warnings + [each.as_json() for each in warnings_of_edits(drawing)])
    earlier, uncoded = drawing.findings, record.get("scene_warnings", [])  # As scenes of formats 1 and 2 keep them.
    lasting = [warning for warning in earlier.warnings if warning.code not in OF_THE_SCENE and warning not in uncoded]
    case = SceneCase(data, drawing.masks(), findings_as_json(replace(earlier, warnings=lasting)))
    request = Recompute(
        case, with_nodes_as_files(options, volume), drawing.volume_has_changed(), corrected, keeps_lobes, told
    )
    measured = yield from ask(request, volume, drawing.segmentation)
    keep_measured(drawing, state, measured, options, keeps_lobes)
    return drawing


def current_case(volume: Node) -> Steps[SceneCase]:
    """The result for the child process, measured again first if anything has changed."""
    drawing = result_of(volume)
    while drawing.masks_have_changed() or drawing.volume_has_changed():
        yield from recompute(volume, {}, Told())
    return SceneCase(volumes.data_of(volume), drawing.masks(), drawing.record["findings"])


def keep_measured(drawing: Drawing, state: State, measured: Segmented, options: Keywords, keeps_lobes: bool) -> None:
    """`state` is what was sent to be measured. What has been painted since then stays, as a change."""
    if not keeps_lobes and drawing.state()["lobes"] == state["lobes"]:
        drawing.draw_lobes(measured.masks.lobes)
        state = {**state, "lobes": drawing.state()["lobes"]}
    if drawing.state()["masks"] == state["masks"]:
        drawing.write(measured.masks, OPTIONAL_LAYERS)
        state = {**state, "masks": drawing.state()["masks"]}
    drawing.remember(**state)
    keep_result(drawing, measured.findings, options)


def keep_result(drawing: Drawing, findings: FindingsJson, options: Keywords) -> None:
    lobes = options.get("lobes")
    in_scene = isinstance(lobes, slicer.vtkMRMLNode)
    kept = {name: options[name] for name in (*KEPT_OPTIONS, *([] if in_scene else ["lobes"])) if name in options}
    drawing.segmentation.SetNodeReferenceID(LOBES_REFERENCE, lobes.GetID() if lobes and in_scene else None)
    drawing.remember(findings=findings, options=kept)
    show_findings(drawing)


def keep_findings(drawing: Drawing, findings: Findings) -> None:
    """Of the same masks, so that whatever was made from those still holds."""
    drawing.remember(findings=findings_as_json(findings))
    fill_regions_table(drawing.volume, findings)


def show_findings(drawing: Drawing) -> None:
    """What was made from the masks before them goes."""
    drawing.say_how_drawn()
    fill_regions_table(drawing.volume, drawing.findings)
    if (change := find(drawing.volume, Role.CHANGE)) and change.GetDisplayVisibility():
        views.show_only(drawing.volume, Role.RESULT)
    belongings.remove(drawing.volume, Role.ATTENTION, Role.CHANGE)


def warnings_of_edits(drawing: Drawing) -> list[Notice]:
    node, volume, warnings = drawing.segmentation, drawing.volume, []
    if others := drawing.added_segment_names():
        warnings.append(
            Notice("segments_added", "Segments that were added by hand are not measured: {names}.", names=others)
        )
    right, left = (segmentations.read_layer(node, volume, [lung]) for lung in LUNG_SEGMENTS)
    if (overlap_ml := np.count_nonzero(right & left) * np.prod(volume.GetSpacing()) / 1000) >= NOTABLE_OVERLAP_ML:
        sentence = "{volume_ml:.0f} mL lie in both lungs' segments, and count as left. Erase them from one."
        warnings.append(Notice("lungs_overlap", sentence, volume_ml=overlap_ml))
    return warnings


def _chosen_lobes(drawing: Drawing) -> Node | str | None:
    """The node or file that the user gave for the last measurement."""
    return drawing.segmentation.GetNodeReference(LOBES_REFERENCE) or drawing.record["options"].get("lobes")


def _keeps_its_lobes(drawing: Drawing, chosen: Node | str | None) -> bool:
    """Whether the result's own lobe segments are measured, rather than `chosen` or new automatic ones."""
    before = _chosen_lobes(drawing)
    if drawing.lobes_are_corrected():
        if chosen and chosen != before:
            raise Refusal(
                "lobes_corrected",
                "Other lobes would replace your corrections. Delete '{node}' first.",
                node=Private(drawing.lobes.GetName()),
            )
        return True
    found = drawing.findings.lobes
    came_with_the_result = found is not None and found["method"] == "user" and not before
    return drawing.lobes is not None and came_with_the_result and not chosen

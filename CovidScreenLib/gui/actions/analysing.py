"""A volume to lungs, opacities and a grade, at once or step by step; or through an image classifier."""

from dataclasses import replace
from pathlib import Path

from CovidScreenLib.core.masks import LUNG_SEGMENTS, OPACITY_SEGMENTS, Masks
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.gui.actions.loading import checked
from CovidScreenLib.gui.actions.measuring import keep_result, with_nodes_as_files
from CovidScreenLib.gui.protocol.contents import FindingsJson, Keywords, Segmented
from CovidScreenLib.gui.protocol.requests import Analyze, Classify
from CovidScreenLib.gui.scene import belongings, patient, views, volumes
from CovidScreenLib.gui.scene.belongings import Node, Role, write_record
from CovidScreenLib.gui.scene.drawings import ALWAYS_DRAWN, OPTIONAL_LAYERS, Drawing
from CovidScreenLib.gui.scene.regions import regions_of
from CovidScreenLib.gui.tasks import Steps, ask

SPCNN_SEGMENTS = [
    replace(segment, name=f"{segment.name} (SPCNN)", colour=colour)
    for segment, colour in zip(OPACITY_SEGMENTS, [(0.0, 1.0, 1.0), (1.0, 0.3, 1.0)], strict=True)
]


def analyze(volume: Node, options: Keywords, overwrite_edits: bool) -> Steps[Drawing]:
    volume, answer = yield from _segment(volume, Role.RESULT, options, overwrite_edits)
    return show_result(volume, answer.masks, answer.findings, options)


def segment_lungs(volume: Node, options: Keywords, overwrite_edits: bool) -> Steps[Drawing]:
    volume, answer = yield from _segment(volume, Role.LUNGS, options, overwrite_edits)
    drawing = Drawing.draw(volume, Role.LUNGS, [(answer.masks.lungs, LUNG_SEGMENTS)])
    drawing.remember(findings=answer.findings, **drawing.state())
    views.use_lung_window(volume)
    views.show_only(volume, Role.LUNGS)
    return drawing


def spcnn_overlay(volume: Node, options: Keywords, overwrite_edits: bool) -> Steps[Drawing]:
    """Outlines in colours of their own, so that they can be told from a result's opacities beneath."""
    volume, answer = yield from _segment(volume, Role.SPCNN, options | {"opacities": "spcnn"}, overwrite_edits)
    drawing = Drawing.draw(volume, Role.SPCNN, [(answer.masks.opacities, SPCNN_SEGMENTS)])
    drawing.remember(findings=answer.findings, **drawing.state())
    drawing.segmentation.GetDisplayNode().SetVisibility2DFill(False)
    drawing.segmentation.SetDisplayVisibility(True)
    views.use_lung_window(volume)
    patient.show(volume)
    views.show_overlays(True)
    return drawing


def show_result(volume: Node, masks: Masks, findings: FindingsJson, options: Keywords) -> Drawing:
    drawing = Drawing.draw(volume, Role.RESULT, [(masks[kind.name], kind.segments) for kind in ALWAYS_DRAWN])
    drawing.write(masks, OPTIONAL_LAYERS)
    drawing.draw_lobes(masks.lobes)
    drawing.remember(**drawing.state(), stored=None)
    keep_result(drawing, findings, options)
    views.use_lung_window(volume)
    views.show_only(volume, Role.RESULT)
    if regions := regions_of(drawing):
        views.jump_to(volume, regions[0].position_lps_mm)
    return drawing


def _segment(volume: Node, role: Role, options: Keywords, overwrite_edits: bool) -> Steps[tuple[Node, Segmented]]:
    volume = yield from checked(volume)
    before = Drawing.of(volume, role)
    if before and not overwrite_edits and before.holds_edits():
        raise Refusal(
            "holds_edits",
            "'{node}' has been edited. Pass overwrite_edits=True to replace it.",
            node=Private(before.segmentation.GetName()),
        )
    contents, state = _contents(before), volumes.state_of(volume)
    plain = with_nodes_as_files(options, volume)
    answer = yield from ask(Analyze(volumes.data_of(volume), plain), volume)
    if not volumes.is_as_it_was(volume, state):
        raise Refusal("volume_changed", "The CT was changed while it was being analyzed. Analyze it again.")
    after = Drawing.of(volume, role)
    if after and _contents(after) != contents:  # The user went on painting, and was not asked about that.
        for node in after.nodes():
            node.SetName(f"{node.GetName()} (edited)")
            node.SetDisplayVisibility(False)
            belongings.hand_to_user(node)
    return volume, answer


def _contents(drawing: Drawing | None) -> object:
    return drawing and (drawing.state(), drawing.added_segment_names())


def classify(volume: Node, model: str | Path | None, options: Keywords) -> Steps[Node]:
    """Returns the overlay, whose record is the classification."""
    volumes.require_voxels(volume)
    is_one_image = volume.GetImageData().GetDimensions()[2] == 1
    if not is_one_image:
        volume = yield from checked(volume)
    origin = volumes.origin_of(volume) if is_one_image else None
    answer = yield from ask(
        Classify(volumes.data_of(volume), origin, None if model is None else str(model), options), volume
    )
    overlay = views.add_heat_map(volume, Role.CLASSIFIER, answer.heat)
    write_record(overlay, {name: value for name, value in vars(answer).items() if name != "heat"})
    if position := answer.most_suspicious_lps_mm:
        views.use_lung_window(volume)
        views.jump_to(volume, position)
    return overlay

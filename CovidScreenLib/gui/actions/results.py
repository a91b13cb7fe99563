"""What can be made of a result: its folder, a map of where the 3D-CNN looked, and the change since an earlier one."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ctk
import numpy as np
import slicer

from CovidScreenLib.analysis.assessment import Assessment
from CovidScreenLib.core.masks import LUNG_SEGMENTS, OPACITY_SEGMENTS, Segment
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Code, Labels
from CovidScreenLib.export.dicom import DICOM_FILES
from CovidScreenLib.follow_up.legend import CHANGE_COLOURS, LUNG_OUTLINE_COLOUR, Change
from CovidScreenLib.gui.actions.measuring import current_case, result_of
from CovidScreenLib.gui.actions.reviewing import reader
from CovidScreenLib.gui.protocol.contents import SceneCase
from CovidScreenLib.gui.protocol.requests import Compare, Export, InspectFolder, MapAttention
from CovidScreenLib.gui.scene import side_by_side, views, volumes
from CovidScreenLib.gui.scene.belongings import Node, Role
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps, ask

ANY_OPACITY = Code("DCM", "112033", "Abnormal opacity")


def export(volume: Node, folder: str | Path, outputs: dict[str, bool]) -> Steps[str | None]:
    """Gives the reason, if DICOM objects were asked for and cannot be made. `database` adds them to Slicer's."""
    outputs, database = dict(outputs), slicer.dicomDatabase if outputs.get("database") else None
    if outputs.pop("database", False) and not (outputs.get("dicom") and database and database.isOpen):
        sentence = (
            "To add the result to Slicer's DICOM database, ask for DICOM objects, and open the DICOM module once."
        )
        raise Refusal("no_database", sentence)
    case = yield from current_case(volume)
    findings = result_of(volume).findings
    if findings.has_readers_work and not findings.assessment:  # So that the report says whose it is.
        case = replace(case, findings=case.findings | {"assessment": Assessment(reader()).as_json()})
    omission = yield from ask(Export(case, str(folder), outputs))
    if database and not omission:
        files = [str(path) for name in DICOM_FILES if (path := Path(folder).absolute() / name).is_file()]
        indexer = ctk.ctkDICOMIndexer()
        indexer.addListOfFiles(database, files, True)  # Copies, which outlast the next export to that folder.
        indexer.waitForImportFinished()
    return omission


def export_after_asking(
    volume: Node, folder: str, outputs: dict[str, bool], confirm: Callable[[str], bool]
) -> Steps[str]:
    """Gives what to tell the user. Even an untouched result is asked about, as it may be another patient's."""
    held = yield from ask(InspectFolder(folder))
    question = f"{held.at_stake} Replace that?" if held.at_stake else f"Replace the result that is in {folder}?"
    if (held.at_stake or held.has_result) and not confirm(question):
        return ""
    omission = yield from export(volume, folder, outputs | {"overwrite": bool(held.at_stake)})
    added = "Its DICOM objects are in Slicer's database too." if outputs.get("database") else ""
    return f"The result is in {folder}\n{omission or added}".strip()


def attention(volume: Node) -> Steps[Node]:
    case = yield from current_case(volume)
    if not case.findings["probabilities"]:
        raise Refusal("no_probabilities", "There is no Grad-CAM, because the 3D-CNN gave this CT no probabilities.")
    options = result_of(volume).record["options"]
    heat = yield from ask(MapAttention(case, options), volume)
    return views.add_heat_map(volume, Role.ATTENTION, heat)


def compare(
    earlier: Node | str | Path, later: Node, out: str | Path | None, overwrite: bool = False
) -> Steps[dict[str, Any]]:
    if earlier is later:
        raise Refusal("same_visit", "The earlier CT is the current one. Choose another.")
    first = str(earlier) if isinstance(earlier, str | Path) else (yield from current_case(earlier))
    second = yield from current_case(later)
    answer = yield from ask(Compare(first, second, str(out) if out else None, overwrite), later)
    outlines = [replace(lung, colour=_as_shares(LUNG_OUTLINE_COLOUR)) for lung in LUNG_SEGMENTS]
    layers = [(second.masks.lungs, outlines), (answer.change_map, change_segments())]
    drawing = Drawing.draw(later, Role.CHANGE, layers)
    name = Path(earlier).name if isinstance(earlier, str | Path) else earlier.GetName()
    drawing.remember(comparison=answer.comparison, earlier=name)
    drawing.segmentation.SetNodeReferenceID(side_by_side.EARLIER, None)
    if isinstance(first, SceneCase) and slicer.mrmlScene.IsNodePresent(earlier):
        _pair(drawing, earlier, first.masks.lungs, second.masks.lungs)
    views.show_only(later, Role.CHANGE)
    _go_to_the_greatest_change(later, answer.change_map)
    return answer.comparison


def change_segments() -> list[Segment]:
    segments = []
    for change in Change:
        name, colour = change.name.lower(), _as_shares(CHANGE_COLOURS[change])
        segments.append(replace(OPACITY_SEGMENTS[0], id=name, name=name.title(), colour=colour, type=ANY_OPACITY))
    return segments


def _go_to_the_greatest_change(later: Node, change_map: Labels) -> None:
    changed = (change_map == Change.NEW.value) | (change_map == Change.RESOLVED.value)
    if changed.any():
        level = changed.sum((1, 2)).argmax()
        middle = np.argwhere(changed[level]).mean(0)
        views.jump_to(later, (volumes.index_to_lps(later) @ [level, *middle, 1])[:3])


def _pair(change: Drawing, earlier: Node, lungs_then: Labels, lungs_now: Labels) -> None:
    """So that the two can be shown side by side."""
    change.segmentation.SetNodeReferenceID(side_by_side.EARLIER, earlier.GetID())
    then, now = side_by_side.landmarks_of(earlier, lungs_then), side_by_side.landmarks_of(change.volume, lungs_now)
    change.remember(landmarks={"earlier": then, "later": now})


def _as_shares(colour: tuple[int, int, int]) -> tuple[float, float, float]:
    red, green, blue = colour
    return red / 255, green / 255, blue / 255

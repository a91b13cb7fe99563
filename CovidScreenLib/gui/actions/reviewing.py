"""Stored results in the scene, and what the reader makes of them written back.

A case that was opened so remembers where it is stored, and which masks are stored there.
"""

from dataclasses import asdict
from pathlib import Path

import slicer

from CovidScreenLib.analysis.assessment import Assessment
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.gui.actions import analysing, loading, measuring
from CovidScreenLib.gui.protocol.contents import (
    Address,
    CohortTable,
    Keywords,
    Listing,
    Mark,
    NewModel,
    Row,
    SavedCase,
    SceneCase,
    Segmented,
    Told,
)
from CovidScreenLib.gui.protocol.requests import (
    AssessCase,
    CorrectCase,
    FineTune,
    ListCases,
    MarkCase,
    OpenCase,
    ReviewStep,
    RunBatch,
    UndoStep,
    UpdateTables,
)
from CovidScreenLib.gui.scene import belongings, views, volumes
from CovidScreenLib.gui.scene.belongings import Node, Role, all_with, owner_of
from CovidScreenLib.gui.scene.drawings import LAYERS, Drawing
from CovidScreenLib.gui.tasks import Steps, ask
from CovidScreenLib.storage.history import account

READER = "CovidScreen/Reader"


def list_cases(folder: str | Path, scans: str | Path | None) -> Steps[Listing]:
    return ask(ListCases(str(folder), str(scans) if scans else None))


def update_tables(folder: str) -> Steps[None]:
    return ask(UpdateTables(folder))


def open_case(
    folder: str | Path, scans: str | Path | None, name: str | None, options: Keywords
) -> Steps[tuple[Drawing, Row]]:
    """At its most uncertain place. Without a `name`, the worst case that waits."""
    opened = yield from ask(OpenCase(str(folder), str(scans) if scans else None, name))
    volume = loading.add_and_show(opened.case.volume, opened.address.name)
    drawing = analysing.show_result(volume, opened.case.masks, opened.case.findings, options)
    drawing.remember(stored={"address": asdict(opened.address), "state": drawing.state()})
    if opened.uncertain_place_lps_mm:
        views.jump_to(volume, opened.uncertain_place_lps_mm)
    return drawing, opened.row


def address_of(drawing: Drawing | None) -> Address | None:
    stored = drawing.record.get("stored") if drawing else None
    return Address(**stored["address"]) if stored else None


def open_cases() -> dict[Drawing, Address]:
    drawings = [Drawing(volume, node) for node in all_with(Role.RESULT) if (volume := owner_of(node))]
    return {drawing: address for drawing in drawings if (address := address_of(drawing))}


def unsaved_masks(drawing: Drawing) -> list[str]:
    """Those that the reader has changed since the case was opened or saved."""
    if address_of(drawing) is None:
        return []
    changed = drawing.changed_masks(since=drawing.record["stored"]["state"])
    return [mask for mask in changed if mask != "lobes" or drawing.lobes_are_corrected()]


def save_corrections(volume: Node, told: Told) -> Steps[SavedCase | None]:
    """They are measured with the settings that made the result. None if there are none."""
    drawing, saved = measuring.result_of(volume), None
    address = _require_address(drawing)
    while Drawing.of(volume) == drawing and (unsaved_masks(drawing) or (saved is None and told != Told())):
        drawing.require_on_its_volume()
        drawing.settle_overlaps()
        case = SceneCase(volumes.data_of(volume), drawing.masks(), drawing.record["findings"])
        saved = yield from _step(drawing, CorrectCase(address, reader(), case, unsaved_masks(drawing), told))
        address, told = saved.address, Told()
    return saved


def mark(volume: Node, mark: Mark, note: str) -> Steps[SavedCase]:
    drawing = yield from _as_stored(volume)
    return (yield from _step(drawing, MarkCase(_require_address(drawing), reader(), mark, note)))


def assess(volume: Node, assessment: Assessment) -> Steps[SavedCase]:
    drawing = yield from _as_stored(volume)
    words = {name: value for name, value in assessment.as_json().items() if name not in ("reader", "time")}
    return (yield from _step(drawing, AssessCase(_require_address(drawing), assessment.reader, words)))


def undo(volume: Node) -> Steps[SavedCase]:
    drawing = yield from _as_stored(volume)
    return (yield from _step(drawing, UndoStep(_require_address(drawing), reader(), volumes.data_of(volume))))


def reader() -> str:
    """Kept with the user's own settings, and not with the scene, which a colleague may open."""
    return slicer.app.userSettings().value(READER) or account()


def set_reader(name: str) -> None:
    slicer.app.userSettings().setValue(READER, name.strip())


def _as_stored(volume: Node) -> Steps[Drawing]:
    """A step is about the masks as they are stored, so corrections are saved first."""
    yield from save_corrections(volume, Told())
    return measuring.result_of(volume)


def _step(drawing: Drawing, step: ReviewStep) -> Steps[SavedCase]:
    """The scene then holds what is stored. What has been painted meanwhile stays, as a change."""
    state, is_undo = drawing.state(), isinstance(step, UndoStep)
    keeps_lobes = drawing.lobes_are_corrected() and not is_undo
    saved = yield from ask(step)
    if Drawing.of(drawing.volume) != drawing:  # The scene was closed meanwhile, which must not cancel the saving.
        return saved
    if saved.masks is None:
        drawing.remember(findings=saved.findings)
    else:
        if is_undo and drawing.state() == state:
            drawing.write(saved.masks, LAYERS)
            state = drawing.state()
        measured = Segmented(saved.masks, saved.findings)
        measuring.keep_measured(drawing, state, measured, drawing.record["options"], keeps_lobes)
    drawing.remember(stored={"address": asdict(saved.address), "state": {key: drawing.record[key] for key in state}})
    return saved


def close_case(drawing: Drawing) -> bool:
    """Take it out of the scene, unless it holds work that its folder does not. Returns whether it is gone."""
    others = [Drawing.of(drawing.volume, role) for role in (Role.LUNGS, Role.SPCNN)]
    lobes = drawing.findings.lobes
    has_misfit_lobes = drawing.lobes_are_corrected() and not (lobes and lobes["by_lobe"])
    has_other_work = drawing.added_segment_names() or any(each and each.holds_edits() for each in others)
    if unsaved_masks(drawing) or has_misfit_lobes or has_other_work:
        release(drawing)
        return False
    belongings.remove_with_belongings(drawing.volume)
    return True


def release(drawing: Drawing) -> None:
    """From now on it is a CT of the scene like any other, and its name is free for the stored case."""
    drawing.remember(stored=None)
    drawing.volume.SetName(f"{drawing.volume.GetName()} (scene only)")


def _require_address(drawing: Drawing) -> Address:
    if address := address_of(drawing):
        return address
    raise Refusal(
        "not_stored",
        "The result of '{node}' was not opened from a folder. Export it instead.",
        node=Private(drawing.volume.GetName()),
    )


def analyze_folder(folder: str | Path, out: str | Path, options: Keywords) -> Steps[CohortTable]:
    return ask(RunBatch(str(folder), str(out), options))


def fine_tune(batch: str | Path, out: str | Path, model: str | None, device: str) -> Steps[NewModel]:
    return ask(FineTune(str(batch), str(out), model, device))

"""Two visits compared, with the change drawn on the later one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from CovidScreenLib.errors import Refusal
from CovidScreenLib.export.segments import Code, Segment
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Node, Role
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.segmentations import LUNG_SEGMENTS, OPACITY_SEGMENTS
from CovidScreenLib.gui.tasks import Job, Steps
from CovidScreenLib.gui.work.analysing import current_result

ANY_OPACITY = Code("DCM", "112033", "Abnormal opacity")


def compare(earlier: Node | str | Path, later: Node, out: str | Path | None) -> Steps[dict[str, Any]]:
    if earlier is later:
        raise Refusal("The earlier CT is the current one. Choose another.")
    is_folder = isinstance(earlier, str | Path)
    first = earlier if is_folder else (yield from current_result(earlier))
    second = yield from current_result(later)
    answer = yield Job("cohort.compare", {"earlier": first, "later": second, "out": out}, (later,), needs_pdfs=True)
    drawing = Drawing.draw(
        later, Role.CHANGE, [(second["lungs"], LUNG_SEGMENTS), (answer["change_map"], change_segments())]
    )
    name = Path(earlier).name if isinstance(earlier, str | Path) else earlier.GetName()
    drawing.remember(comparison=answer["comparison"], earlier=name)
    views.show_only(later, Role.CHANGE)
    return answer["comparison"]


def change_segments() -> list[Segment]:
    from CovidScreenLib.cohort.changes import CHANGE_COLOURS, Change

    segments = []
    for change in Change:
        (red, green, blue), name = CHANGE_COLOURS[change], change.name.lower()
        colour = red / 255, green / 255, blue / 255
        segments.append(replace(OPACITY_SEGMENTS[0], id=name, name=name.title(), colour=colour, type=ANY_OPACITY))
    return segments

"""The current CT compared with an earlier one."""

from typing import Any

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.follow_up.legend import CHANGE_MEANINGS, NOT_CHECKED
from CovidScreenLib.gui.actions import results
from CovidScreenLib.gui.panel.session import Session, legend, say
from CovidScreenLib.gui.scene import side_by_side, views
from CovidScreenLib.gui.scene.belongings import Role
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps

MEANINGS = {change.name.lower(): meaning for change, meaning in CHANGE_MEANINGS.items()}


class FollowUpSection:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_click_run(session.ui.compareButton, self._compare)
        session.on_click(session.ui.changeCheckBox, self._toggle_map)
        session.on_click(session.ui.sideBySideCheckBox, self._toggle_side_by_side)

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        ui.earlierFolderBox.visible = session.settings["earlier"] is None
        ui.compareButton.enabled = session.idle and Drawing.of(session.volume) is not None
        change = Drawing.of(session.volume, Role.CHANGE)
        say(ui.comparisonLabel, _words(change.record["comparison"], change.record["earlier"]) if change else "")
        ui.changeBox.visible = change is not None
        if change:
            ui.changeCheckBox.checked = bool(change.segmentation.GetDisplayVisibility())
            ui.changeLegendLabel.text = legend(change.segmentation, MEANINGS)
            ui.sideBySideCheckBox.checked = side_by_side.is_on()
            ui.sideBySideCheckBox.enabled = side_by_side.earlier_of(session.volume) is not None
            views.show_in_3d(change.segmentation, session.settings["threeD"])

    def _compare(self) -> Steps[None]:
        settings, later = self._session.settings, self._session.volume
        earlier = settings["earlier"] or settings["earlierFolder"]
        if not earlier:
            raise Refusal(
                "no_earlier", "Choose an earlier CT of the scene, or the folder to which its result was exported."
            )
        yield from results.compare(earlier, later, settings["comparisonFolder"] or None)
        side_by_side.begin(later)

    def _toggle_map(self) -> None:
        volume, was_side_by_side = self._session.volume, side_by_side.is_on()
        views.show_only(volume, Role.CHANGE if self._session.ui.changeCheckBox.checked else Role.RESULT)
        if was_side_by_side:
            side_by_side.begin(volume)
        self._session.refresh()

    def _toggle_side_by_side(self) -> None:
        if self._session.ui.sideBySideCheckBox.checked:
            views.show_heat_map(None)
            side_by_side.begin(self._session.volume)
        else:
            side_by_side.end()
        self._session.refresh()


def _words(comparison: dict[str, Any], earlier: str) -> str:
    volumes = ", ".join(f"{volume_ml:.0f} mL {kind}" for kind, volume_ml in comparison["opacity_ml"].items())
    of_format_1 = [] if "identity_checked" in comparison else [NOT_CHECKED]
    return "\n\n".join([f"Since {earlier}: {volumes}.", comparison["summary"], *comparison["warnings"], *of_format_1])

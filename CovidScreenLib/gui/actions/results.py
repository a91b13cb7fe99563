"""What can be made of a result: its folder, and a map of where the 3D-CNN looked."""

from collections.abc import Callable
from pathlib import Path

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.actions.measuring import current_case, result_of
from CovidScreenLib.gui.protocol.requests import Export, InspectFolder, MapAttention
from CovidScreenLib.gui.scene import heat_maps
from CovidScreenLib.gui.scene.belongings import Node, Role
from CovidScreenLib.gui.tasks import Steps, ask


def export(volume: Node, folder: str | Path, outputs: dict[str, bool]) -> Steps[str | None]:
    """Gives the reason, if DICOM objects were asked for and cannot be made."""
    case = yield from current_case(volume)
    return (yield from ask(Export(case, str(folder), outputs)))


def export_after_asking(
    volume: Node, folder: str, outputs: dict[str, bool], confirm: Callable[[str], bool]
) -> Steps[str]:
    """Gives what to tell the user. Even an untouched result is asked about, as it may be another patient's."""
    held = yield from ask(InspectFolder(folder))
    question = f"{held.at_stake} Replace that?" if held.at_stake else f"Replace the result that is in {folder}?"
    if (held.at_stake or held.has_result) and not confirm(question):
        return ""
    omission = yield from export(volume, folder, outputs | {"overwrite": bool(held.at_stake)})
    return f"The result is in {folder}\n{omission or ''}".strip()


def attention(volume: Node) -> Steps[Node]:
    case = yield from current_case(volume)
    if not case.findings["probabilities"]:
        raise Refusal("There is no Grad-CAM, because the 3D-CNN gave this CT no probabilities.")
    options = result_of(volume).record["options"]
    heat = yield from ask(MapAttention(case, options), volume)
    return heat_maps.add_and_show(volume, Role.ATTENTION, heat)

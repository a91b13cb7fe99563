"""What can be made of a result: its folder, and a map of where the 3D-CNN looked."""

from pathlib import Path

from CovidScreenLib.errors import Refusal
from CovidScreenLib.gui.scene import heat_maps
from CovidScreenLib.gui.scene.belongings import Node, Role
from CovidScreenLib.gui.tasks import Job, Steps
from CovidScreenLib.gui.work.analysing import current_result, result_of


def export(volume: Node, folder: str | Path, outputs: dict[str, bool]) -> Steps[None]:
    result = yield from current_result(volume)
    yield Job(
        "analysis.export",
        {"result": result, "folder": folder, "outputs": outputs},
        needs_pdfs=outputs.get("report", True),
    )


def attention(volume: Node) -> Steps[Node]:
    result = yield from current_result(volume)
    if not result["findings"]["probabilities"]:
        raise Refusal("There is no Grad-CAM, because the 3D-CNN gave this CT no probabilities.")
    options = result_of(volume).record["options"]
    heat = yield Job("analysis.attention", {"result": result, "options": options}, (volume,))
    return heat_maps.add_and_show(volume, Role.ATTENTION, heat)

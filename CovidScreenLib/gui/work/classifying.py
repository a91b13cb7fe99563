"""An X-ray or CT through an image classifier."""

from pathlib import Path
from typing import Any

from CovidScreenLib.gui.scene import heat_maps, views, volumes
from CovidScreenLib.gui.scene.belongings import Node, Role, write_record
from CovidScreenLib.gui.tasks import Job, Steps
from CovidScreenLib.gui.work.loading import checked


def classify(volume: Node, model: str | Path, options: dict[str, Any]) -> Steps[Node]:
    """Returns the overlay, whose record is the classification."""
    volumes.require_voxels(volume)
    is_one_image = volume.GetImageData().GetDimensions()[2] == 1
    if not is_one_image:
        volume = yield from checked(volume)
    origin = volumes.files_behind(volume) if is_one_image else None
    arguments = {"volume": volumes.as_message(volume), "origin": origin, "model": model, "options": options}
    answer = yield Job("classifier.classify", arguments, (volume,))
    overlay = heat_maps.add_and_show(volume, Role.CLASSIFIER, answer.pop("heat"))
    write_record(overlay, answer)
    if position := answer["most_suspicious_lps_mm"]:
        views.use_lung_window(volume)
        views.jump_to(volume, position)
    return overlay

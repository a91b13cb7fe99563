"""Scans into the scene, through the same reader as the command line's."""

from pathlib import Path
from typing import Any

from CovidScreenLib.gui.scene import views, volumes
from CovidScreenLib.gui.scene.belongings import Node, read_record, write_record
from CovidScreenLib.gui.tasks import Job, Steps

DEMO: dict[str, Any] = {"right_percent": 18.0, "left_percent": 6.0, "spacing": (2.5, 1.25, 1.25)}


def load(path: str | Path, series: str | None = None) -> Steps[Node]:
    answer = yield Job("scans.load", {"path": path, "series": series})
    return add_and_show(answer, Path(path).resolve().name)


def load_demo() -> Steps[Node]:
    return add_and_show((yield Job("scans.demo", DEMO)), "Demo phantom")


def add_and_show(message: dict[str, Any], name: str) -> Node:
    volume = volumes.add_volume(message, name)
    views.use_lung_window(volume)
    views.show_volume(volume)
    return volume


def checked(volume: Node) -> Steps[Node]:
    """`volume`, once the files that Slicer read it from have passed our reader's checks.

    If that reader places the slices otherwise than Slicer did, the scan as it reads it is added and returned.
    """
    volumes.require_voxels(volume)
    if read_record(volume) or not (origin := volumes.files_behind(volume)):
        return volume
    answer = yield Job("scans.check_files", {"volume": volumes.as_message(volume), **origin}, (volume,))
    if "voxels" in answer:
        return add_and_show(answer, f"{volume.GetName()} (slices in place)")
    write_record(volume, answer)
    return volume

"""Scans into the scene, through the same reader as the command line's."""

from pathlib import Path

import slicer

from CovidScreenLib.gui.protocol.contents import VolumeData
from CovidScreenLib.gui.protocol.requests import CheckFiles, LoadScan, MakePhantom
from CovidScreenLib.gui.scene import patient, views, volumes
from CovidScreenLib.gui.scene.belongings import Node, read_record, write_record
from CovidScreenLib.gui.tasks import Steps, ask

DEMO = MakePhantom(right_percent=18.0, left_percent=6.0, slice_mm=2.5, pixel_mm=1.25)


def load(path: str | Path, series: str | None = None) -> Steps[Node]:
    data = yield from ask(LoadScan(str(path), series))
    return add_and_show(data, _unused(Path(path).resolve().name))


def load_demo() -> Steps[Node]:
    data = yield from ask(DEMO)
    return add_and_show(data, _unused("Demo phantom"))


def add_and_show(data: VolumeData, name: str) -> Node:
    volume = volumes.add_volume(data, name)
    views.use_lung_window(volume)
    patient.show(volume)
    return volume


def checked(volume: Node) -> Steps[Node]:
    """`volume`, once the files that Slicer read it from have passed our reader's checks.

    If that reader places the slices otherwise than Slicer did, the scan as it reads it is added and returned.
    """
    volumes.require_voxels(volume)
    if read_record(volume) or not (origin := volumes.origin_of(volume)):
        return volume
    read = yield from ask(CheckFiles(volumes.data_of(volume), origin), volume)
    if isinstance(read, VolumeData):
        return add_and_show(read, f"{volume.GetName()} (slices in place)")
    write_record(volume, {"reading": read})
    return volume


def _unused(name: str) -> str:
    """Slicer's own numbering also counts the nodes that have gone."""
    return slicer.mrmlScene.GenerateUniqueName(name) if slicer.mrmlScene.GetFirstNodeByName(name) else name

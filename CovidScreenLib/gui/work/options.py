"""The options of `analyze`, among which a mask may be a node of the scene."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import slicer

from CovidScreenLib.gui.scene.belongings import Node, Role, find
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.segmentations import write_mask_file


@contextmanager
def with_nodes_as_files(options: dict[str, Any], volume: Node) -> Iterator[dict[str, Any]]:
    """Lungs from "Segment lungs" that nobody has corrected are their method's, not the user's."""
    drawn = Drawing.of(volume, Role.LUNGS) if options.get("lungs") is find(volume, Role.LUNGS) else None
    if drawn and options.get("lungs") and not drawn.holds_edits():
        options = options | {"lungs": drawn.findings.methods["lungs"]}
    with tempfile.TemporaryDirectory(prefix="CovidScreen-", dir=slicer.app.temporaryPath) as folder:
        yield {
            name: write_mask_file(value, volume, Path(folder) / name)
            if isinstance(value, slicer.vtkMRMLNode)
            else value
            for name, value in options.items()
        }

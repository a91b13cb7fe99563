"""Where a network looked, as a volume in the foreground of the slice views."""

import slicer
from numpy.typing import NDArray

from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Node, Role, find_or_add

COLOURS = "vtkMRMLColorTableNodeMagenta"
"""A warm scale would look like the opacities' yellow and red."""
HIDDEN_BELOW = 0.2


def add_and_show(volume: Node, role: Role, heat: NDArray) -> Node:
    """`heat` runs from 0 to 1 on the volume's grid."""
    node = find_or_add(volume, role)
    node.CopyOrientation(volume)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    slicer.util.updateVolumeFromArray(node, heat)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(COLOURS)
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, 1)
    display.SetThreshold(HIDDEN_BELOW, 1)
    display.ApplyThresholdOn()
    views.show_volume(volume)
    views.show_heat_map(node)
    return node

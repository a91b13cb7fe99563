"""What Slicer needs of a comparison without making one: the change map's labels, colours and meanings."""

from enum import IntEnum

from CovidScreenLib.core.notices import Notice

NOT_CHECKED = Notice(
    "identity_not_checked",
    "The patient's identity was not checked: that needs two results from DICOM that names the patient. "
    "Make sure that both visits are of one patient.",
)


class Change(IntEnum):
    NEW = 1
    PERSISTING = 2
    RESOLVED = 3


CHANGE_COLOURS = {Change.NEW: (225, 30, 160), Change.PERSISTING: (165, 150, 255), Change.RESOLVED: (80, 245, 225)}
"""Not the yellow and red of a single result. They run from dark to light, for readers who confuse hues."""
LUNG_OUTLINE_COLOUR = (200, 200, 200)
CHANGE_MEANINGS = {
    Change.NEW: "opacity at the later visit only",
    Change.PERSISTING: "opacity at both visits",
    Change.RESOLVED: "opacity at the earlier visit only",
}

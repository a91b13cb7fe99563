"""Everything that the child process can be asked."""

from dataclasses import dataclass

from numpy.typing import NDArray

from CovidScreenLib.gui.protocol.contents import (
    Address,
    Classified,
    CohortTable,
    Compared,
    Keywords,
    Listing,
    Mark,
    NewModel,
    Occupancy,
    Opened,
    Origin,
    Reading,
    SavedCase,
    SceneCase,
    Segmented,
    Told,
    VolumeData,
)
from CovidScreenLib.gui.protocol.mailbox import Request


@dataclass(frozen=True)
class LoadScan(Request[VolumeData]):
    path: str
    series: str | None


@dataclass(frozen=True)
class MakePhantom(Request[VolumeData]):
    right_percent: float
    left_percent: float
    slice_mm: float
    pixel_mm: float


@dataclass(frozen=True)
class CheckFiles(Request[VolumeData | Reading | None]):
    """Gives the files' `Reading`; their voxels too if Slicer misplaced the slices; None if they are of another kind."""

    volume: VolumeData
    origin: Origin


@dataclass(frozen=True)
class Analyze(Request[Segmented]):
    volume: VolumeData
    options: Keywords


@dataclass(frozen=True)
class Recompute(Request[Segmented]):
    case: SceneCase
    """With the masks as they are now, and the findings as they were."""
    options: Keywords
    volume_has_changed: bool
    corrected: list[str]
    """The masks that were painted since."""
    keeps_lobes: bool
    """Whether the case's own lobes are measured, and not those of `options` or automatic ones."""
    told: Told


@dataclass(frozen=True)
class MapAttention(Request[NDArray]):
    case: SceneCase
    options: Keywords


@dataclass(frozen=True)
class InspectFolder(Request[Occupancy]):
    folder: str


@dataclass(frozen=True)
class Export(Request[str | None]):
    """Gives the reason, if DICOM objects were asked for and cannot be made."""

    case: SceneCase
    folder: str
    outputs: Keywords


@dataclass(frozen=True)
class RunBatch(Request[CohortTable]):
    folder: str
    out: str
    options: Keywords


@dataclass(frozen=True)
class ListCases(Request[Listing]):
    folder: str
    scans: str | None


@dataclass(frozen=True)
class OpenCase(Request[Opened]):
    folder: str
    scans: str | None
    name: str | None


@dataclass(frozen=True)
class UpdateTables(Request[None]):
    folder: str


@dataclass(frozen=True)
class ReviewStep(Request[SavedCase]):
    address: Address
    reader: str


@dataclass(frozen=True)
class CorrectCase(ReviewStep):
    case: SceneCase
    corrected: list[str]
    told: Told


@dataclass(frozen=True)
class AssessCase(ReviewStep):
    words: Keywords


@dataclass(frozen=True)
class MarkCase(ReviewStep):
    mark: Mark
    note: str


@dataclass(frozen=True)
class UndoStep(ReviewStep):
    volume: VolumeData


@dataclass(frozen=True)
class FineTune(Request[NewModel]):
    batch: str
    out: str
    model: str | None
    """Where to start, if it is a segmenter."""
    device: str


@dataclass(frozen=True)
class Compare(Request[Compared]):
    earlier: SceneCase | str
    """A result of the scene, or its folder."""
    later: SceneCase
    out: str | None
    overwrite: bool


@dataclass(frozen=True)
class Classify(Request[Classified]):
    volume: VolumeData
    origin: Origin | None
    model: str | None
    options: Keywords

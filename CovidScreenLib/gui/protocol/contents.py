"""What requests and their answers carry."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypedDict

from numpy.typing import NDArray

from CovidScreenLib.core.masks import Masks
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.protocol.mailbox import Message

Keywords = dict[str, Any]
"""The user's keyword arguments for a function of the public API, passed on as they are."""
FindingsJson = dict[str, Any]
"""The content of `result.json`, in whichever format the scene saved it."""
NoticeJson = dict[str, Any] | str
"""Scenes of formats 1 and 2 have only the sentence."""
Row = dict[str, Any]
"""A row of cohort.csv, by column name."""


class Reading(TypedDict):
    """The fields of a `Scan` that only its files can tell. Scenes store this."""

    grid: dict[str, Any]
    input_grid: dict[str, Any]
    input_dimension: int
    source: dict[str, Any]
    warnings: list[NoticeJson]
    defects: list[NoticeJson]


@dataclass(frozen=True)
class VolumeData(Message):
    """A volume node, in its own coordinates."""

    voxels: NDArray
    ijk_to_ras: list[list[float]]
    reading: Reading | None
    warnings: list[NoticeJson] = field(default_factory=list)


@dataclass(frozen=True)
class Origin(Message):
    """What Slicer made a volume from."""

    files: list[str]
    """Empty if they cannot be found."""
    modality: str


@dataclass(frozen=True)
class Segmented(Message):
    masks: Masks
    """On their volume's voxels, as in every message."""
    findings: FindingsJson


@dataclass(frozen=True)
class SceneCase(Message):
    """A whole result, as the scene keeps it."""

    volume: VolumeData
    masks: Masks
    findings: FindingsJson


@dataclass(frozen=True)
class Told(Message):
    """What a reader says that no mask shows, as in `Correction`."""

    missing_lobes: list[str] | None = None
    confirmed_lps_mm: list[list[float]] = field(default_factory=list)


@dataclass(frozen=True)
class Occupancy(Message):
    """What a folder holds that an export would replace."""

    has_result: bool
    at_stake: str | None
    """In words, the files that are the user's, or that someone has changed."""


@dataclass(frozen=True)
class CohortTable(Message):
    rows: list[Row]
    passed_over: int
    """How many files and folders were no case."""


@dataclass(frozen=True)
class Listing(Message):
    """The cases of a review, the worst first."""

    folder: str
    scans: str | None
    """None if they cannot be found."""
    batch: str | None
    """The batch's output, which for an agreement is not `folder`. None for a single result."""
    rows: list[Row]
    lost: int
    """How many scans have a reader's work, and are no longer among the cases."""


@dataclass(frozen=True)
class Address(Message):
    """Where a case is stored, and which version of it the reader has been shown. Scenes store this."""

    folder: str
    scans: str | None
    name: str
    revision: str


@dataclass(frozen=True)
class Opened(Message):
    address: Address
    case: SceneCase
    row: Row
    uncertain_place_lps_mm: list[float] | None


class Mark(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"


@dataclass(frozen=True)
class SavedCase(Message):
    address: Address
    row: Row
    trouble: str
    """Why the cohort's table could not be rewritten, if so. The change itself is kept."""
    findings: FindingsJson
    masks: Masks | None
    """None after a step that cannot have changed them."""


@dataclass(frozen=True)
class NewModel(Message):
    model: str
    helped: bool
    verdict: str


@dataclass(frozen=True)
class Compared(Message):
    comparison: dict[str, Any]
    """The content of `comparison.json`."""
    change_map: Labels


@dataclass(frozen=True)
class Classified(Message):
    heat: NDArray
    probabilities: dict[str, float]
    provenance: str
    warnings: list[str]
    most_suspicious_lps_mm: list[float] | None
    curve: list[float]
    """Of a volume: the suspicion of each slice with lung, from the feet."""
    curve_lps_mm: list[list[float]]

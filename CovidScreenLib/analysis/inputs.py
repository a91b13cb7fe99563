"""All that an analysis needs, already read."""

from dataclasses import dataclass, field

from CovidScreenLib.analysis.findings import Lesion
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.core.vocabulary import Labels, Lobe
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.confidence import CONFIDENT
from CovidScreenLib.segmentation.segmenting import Methods


@dataclass(frozen=True)
class Edits:
    """What a reader has changed or told, now or earlier. The fields are those of `Findings`."""

    edited: bool = False
    corrected: list[str] = field(default_factory=list)
    missing_lobes: list[Lobe] = field(default_factory=list)
    confirmed_lps_mm: list[list[float]] = field(default_factory=list)
    possible_lung_checked: bool = False

    def as_findings(self) -> dict:
        return vars(self) | {"missing_lobes": [lobe.words for lobe in self.missing_lobes]}


@dataclass(frozen=True, eq=False)
class Inputs:
    scan: Scan
    methods: Methods
    options: Options
    segmenter: ModelFile | None = None
    """The one that `methods` run, to be named in the result."""
    grader: ModelFile | None = None
    lobe_model: ModelFile | None = None
    """Without it or `lobes`, none are looked for: scoring the masks and the grade has no use for them."""
    lobes: Labels | None = None
    """The user's."""
    edits: Edits = field(default_factory=Edits)
    confident_from: float = CONFIDENT
    """Where the masks decide. A correction passes on the earlier result's, so what the reader left alone stands."""
    earlier_lesions: list[Lesion] = field(default_factory=list)
    """Those of the result that is being corrected."""

from dataclasses import dataclass

from CovidScreenLib.analysis.options import Options
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.vocabulary import Labels


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything that an analysis needs, already read."""

    scan: Scan
    lungs: str | Labels
    """A method's name, or the user's mask on the scan's grid; likewise `opacities`."""
    opacities: str | Labels
    options: Options
    segmenter: ModelFile | None = None
    grader: ModelFile | None = None
    lobes: Labels | None = None
    warnings: tuple[str, ...] = ()

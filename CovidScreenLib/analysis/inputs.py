from dataclasses import dataclass

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.options import CORRECTABLE, Options
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.given import Corrected
from CovidScreenLib.segmentation.segmenting import Methods


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything that an analysis needs, already read."""

    scan: Scan
    methods: Methods
    options: Options
    segmenter: ModelFile | None = None
    """The one that `methods` run, to be named in the result."""
    grader: ModelFile | None = None
    lobes: Labels | None = None
    earlier: Findings | None = None
    """The result whose masks were corrected."""
    wants_lobes: bool = True
    """Scoring the masks and the grade has no use for them."""

    @property
    def corrected(self) -> list[str]:
        """Now or earlier. Lobes that are not given are found afresh, so no correction of them remains."""
        if self._has_unrecorded_edits:
            return []
        now = self.options.corrected
        if now is None:
            now = ("lungs", "opacities") if self.options.edited_from else ()
        ever = {*now, *(self.earlier.corrected if self.earlier else ())}
        return [mask for mask in CORRECTABLE if mask in ever and (mask != "lobes" or self.lobes is not None)]

    @property
    def edited(self) -> bool:
        return bool(self.corrected) or self._has_unrecorded_edits

    @property
    def _has_unrecorded_edits(self) -> bool:
        """Release 0.1.0 did not record which masks, so no list of them can be whole."""
        return bool(self.earlier and self.earlier.edited and not self.earlier.corrected)

    @property
    def method_names(self) -> dict[str, str]:
        """Of those that drew the masks, before any correction."""
        if self.earlier:
            return self.earlier.methods
        drawn_by = self.methods.lungs, self.methods.opacities
        if isinstance(self.methods.opacities, Corrected):
            drawn_by = self.methods.opacities.drawn_by
        return {"lungs": drawn_by[0].name, "opacities": drawn_by[1].name}

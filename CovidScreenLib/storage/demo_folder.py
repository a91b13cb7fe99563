"""The demo's result folder, which also holds its phantom."""

from collections.abc import Sequence
from dataclasses import dataclass

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Source
from CovidScreenLib.storage.recognition import is_result_of
from CovidScreenLib.storage.results import RESULT_FILES, ResultFolder, read_findings

PHANTOM = "phantom.nii.gz"


@dataclass
class DemoFolder(ResultFolder):
    names: Sequence[str] = (PHANTOM, *RESULT_FILES)

    def recognised(self, names: list[str]) -> set[str]:
        ours = super().recognised(names)
        return ours | {PHANTOM} if PHANTOM in names and self._phantom_is_ours() else ours

    def _phantom_is_ours(self) -> bool:
        try:
            findings = read_findings(self.path)
            was_generated = findings.source["description"] == Source().description
            return was_generated and is_result_of(read_scan(self.path / PHANTOM), self.path, findings)
        except Refusal:
            return False

"""CovidScreen in Slicer's Python console."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from CovidScreenLib.analysis.assessment import Assessment
from CovidScreenLib.analysis.relabelling import Relabel
from CovidScreenLib.core.notices import Private, Refusal, choice_among
from CovidScreenLib.gui.actions import analysing, correcting, loading, measuring, results, reviewing
from CovidScreenLib.gui.protocol.contents import Row, SavedCase, Told
from CovidScreenLib.gui.scene.belongings import Node, read_record
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps, wait_for


class CovidScreenLogic(ScriptedLoadableModuleLogic):
    """Each call returns when its work is done, keeps Slicer responsive meanwhile, and raises `Refusal` for bad input.

    `options` are those of `CovidScreenLib.analyze`. A mask may also be a segmentation or label map node.
    Slicer names the module's parameter node after this class.
    """

    def load(self, path: str | Path, series: str | None = None) -> Node:
        """A DICOM folder or an image file as a volume node, read and checked as the command line does it."""
        return wait_for(loading.load(path, series))

    def load_demo(self) -> Node:
        """A generated chest phantom."""
        return wait_for(loading.load_demo())

    def analyze(self, volume: Node, *, overwrite_edits: bool = False, **options: Any) -> Drawing:
        """The result has `findings`, and the nodes `segmentation`, `lobes` and `table`."""
        return wait_for(analysing.analyze(volume, options, overwrite_edits))

    def segment_lungs(self, volume: Node, *, overwrite_edits: bool = False, **options: Any) -> Node:
        """The lungs alone, as a segmentation node that can be corrected and given to `analyze` as `lungs`."""
        return wait_for(analysing.segment_lungs(volume, options, overwrite_edits)).segmentation

    def spcnn_overlay(self, volume: Node, *, overwrite_edits: bool = False, **options: Any) -> Node:
        """SPCNN's opacities alone, as a segmentation node."""
        return wait_for(analysing.spcnn_overlay(volume, options, overwrite_edits)).segmentation

    def result(self, volume: Node) -> Drawing:
        """What `analyze` last returned for the volume, also after the scene has been saved and reopened."""
        return measuring.result_of(volume)

    def recompute(self, volume: Node, **options: Any) -> Drawing:
        """Measure and grade the result's segments as they now are."""
        return wait_for(measuring.recompute(volume, options, Told()))

    def delete_opacity(self, volume: Node, position_lps_mm: Sequence[float]) -> Drawing:
        """Delete the connected opacity at a place, such as one of `findings.lesions`, and measure again."""
        correcting.relabel(self.result(volume), position_lps_mm, Relabel.NORMAL_LUNG)
        return self.recompute(volume)

    def relabel(self, volume: Node, position_lps_mm: Sequence[float], to: str) -> Drawing:
        """As `Result.relabel`. Like the next two, it is saved at once if the result is from `open_result`."""
        step = correcting.relabel(self.result(volume), position_lps_mm, choice_among(Relabel, to, "label"))
        _wait_until_saved(correcting.measure(self.result(volume), {}, step.told))
        return self.result(volume)

    def declare_missing_lobes(self, volume: Node, lobes: Sequence[str]) -> Drawing:
        """All that the patient lacks, such as "right upper"."""
        _wait_until_saved(correcting.measure(self.result(volume), {}, Told(missing_lobes=list(lobes))))
        return self.result(volume)

    def assess(self, volume: Node, reader: str, **words: Any) -> Drawing:
        """As `Result.assess`."""
        _wait_until_saved(correcting.assess(self.result(volume), Assessment(reader, **words)))
        return self.result(volume)

    def open_result(self, folder: str | Path, scans: str | Path | None = None, case: str | None = None) -> Drawing:
        """A stored result with its CT, without analyzing. `folder` and `scans` are those of `open_review`."""
        drawing, _ = wait_for(reviewing.open_case(folder, scans, case, {}))
        return drawing

    def save_corrections(self, volume: Node) -> None:
        """Write the corrections of a result from `open_result` back to its folder, and to its cohort's table."""
        _wait_until_saved(reviewing.save_corrections(volume, Told()))

    def attention(self, volume: Node) -> Node:
        """The 3D-CNN's Grad-CAM for the result, as a volume node."""
        return wait_for(results.attention(volume))

    def export(self, volume: Node, folder: str | Path, **outputs: bool) -> str | None:
        """`Result.save`, after measuring any edits. `outputs` are its own, and `database`."""
        return wait_for(results.export(volume, folder, outputs))

    def analyze_folder(self, folder: str | Path, out: str | Path, **options: Any) -> list[Row]:
        """`CovidScreenLib.run_batch`, with its options. Returns the rows of cohort.csv."""
        return wait_for(reviewing.analyze_folder(folder, out, options)).rows

    def compare(
        self, earlier: Node | str | Path, later: Node, out: str | Path | None = None, *, overwrite: bool = False
    ) -> dict[str, Any]:
        """Draw the change on `later`, and return the content of `comparison.json`.

        Both volumes have been analyzed; `earlier` may also be a result folder. `out` gets the comparison's files.
        """
        return wait_for(results.compare(earlier, later, out, overwrite))

    def classify(self, volume: Node, model: str | Path | None = None, **options: Any) -> dict[str, Any]:
        """Run an image classifier, by default the shipped one for CT, and show its overlay.

        The result has `probabilities`, `provenance` and `warnings`; and for a volume, `curve` and `curve_lps_mm`.
        """
        return read_record(wait_for(analysing.classify(volume, model, options)))


def _wait_until_saved(steps: Steps[SavedCase | None]) -> None:
    if (saved := wait_for(steps)) and saved.trouble:
        raise Refusal("stale_overview", "{trouble}", trouble=Private(saved.trouble))

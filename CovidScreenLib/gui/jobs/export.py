"""The jobs that write a result of the scene to a folder."""

from dataclasses import replace
from pathlib import Path

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.export.folder import MASKS, RESULT, ResultFolder
from CovidScreenLib.gui.jobs.analysis import restored
from CovidScreenLib.gui.protocol.contents import Occupancy
from CovidScreenLib.gui.protocol.requests import Export, InspectFolder
from CovidScreenLib.scans.reading import read_scan


def inspect(request: InspectFolder, progress: Progress) -> Occupancy:
    """Refuses what no consent allows."""
    folder = Path(request.folder)
    destination = ResultFolder(folder, overwrite=True, inputs=_scans_named_like_masks(folder))
    claims = destination.require_consent()
    return Occupancy(has_result=(folder / RESULT).exists(), at_stake=destination.in_words(claims) if claims else None)


def write(request: Export, progress: Progress) -> str | None:
    progress(0.2, "Writing the result")
    result = replace(restored(request.case), input_files=_scans_named_like_masks(Path(request.folder)))
    return result.save(request.folder, **request.outputs)


def _scans_named_like_masks(folder: Path) -> tuple[Path, ...]:
    """A volume of the scene need not know its file, so any CT in a mask's place counts as the input."""
    return tuple(folder / name for name in MASKS if _is_a_ct(folder / name))


def _is_a_ct(path: Path) -> bool:
    try:
        read_scan(path)
    except Refusal:
        return False
    return True

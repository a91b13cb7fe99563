"""The user's own models behind a stored result."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.models import SHIPPED
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.storage.batch_index import BatchIndex
from CovidScreenLib.storage.stored import StoredResult
from CovidScreenLib.storage.trails import follow


def models_of(stored: StoredResult, index: BatchIndex, given: Sequence[Path]) -> tuple[Path, ...]:
    """The user's own. With another model in the place of one, a correction would change more than the reader did."""
    findings, provenance = stored.findings, stored.provenance
    used = {*findings.models.values(), *(stored.automatic_findings() or findings).models.values()}

    def fits(model: ModelFile) -> bool:
        return model.kind not in findings.models or model.sha256 in used

    trails, start = (provenance.models, stored.folder) if provenance.scan else (index.models, stored.folder.parent)
    found: dict[str, Path] = {}
    for path in [*given, *(path for trail in trails for path in follow(trail, start))]:
        with suppress(Refusal):
            if fits(model := read_model(path, *SHIPPED)):
                found.setdefault(model.kind, path)
    # An earlier version's shipped models are gone, and this version's take their place.
    shipped = [kind for kind in SHIPPED if kind not in found and findings.version == __version__]
    if len(found) < len(trails) or not all(fits(read_model(SHIPPED[kind], kind)) for kind in shipped):
        raise Refusal(
            "model_not_found",
            "A model that made this result is no longer where it was. Put it back, or analyse the scan again.",
            shell="open_review and Result.correct take its new place as model=.",
        )
    return tuple(found.values())

"""A scan's masks, by whichever methods were chosen."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import NDArray

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.threads import one_blas_thread, threads
from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.networks.segmenter_spec import Network, Output, has_network
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.doubt import Doubt, doubt_of
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.other_findings import Outside, outside_of
from CovidScreenLib.segmentation.protocol import Chest, LungMethod, OpacityMethod


@dataclass(frozen=True, eq=False)
class Methods:
    lungs: LungMethod
    opacities: OpacityMethod
    anatomy: ModelFile | None = None
    """The model whose anatomy network finds effusion and airless lung, whichever method outlines the lungs."""

    @classmethod
    def learned(cls, model: ModelFile) -> "Methods":
        return cls(Learned(model), Learned(model), with_anatomy(model))


@dataclass(frozen=True, eq=False)
class Chances:
    """What the methods believed before they drew the masks, on the working grid."""

    volume: WorkingVolume
    lung: NDArray
    judged: NDArray | None
    """As in `Lungs`."""
    opacity: NDArray | None
    """None for a method that has only its mask."""
    anatomy: NDArray | None
    """Of lung, on the anatomy's coarse grid."""


@dataclass(frozen=True, eq=False)
class Masks:
    """On the scan's grid."""

    lungs: Labels
    opacities: Labels
    accuracy: Accuracy
    confidence_at: Callable[[NDArray], NDArray] | None
    may_miss_haze: bool
    outside: Outside | None
    """None if it was not looked at."""
    contradictions: tuple[Output, ...]
    """How the anatomy contradicts the header."""
    continuity: Continuity
    warnings: list[str]
    chances: Chances
    doubt: Doubt | None = None


def with_anatomy(model: ModelFile | None) -> ModelFile:
    """A segmenter with no anatomy network of its own has the shipped one's."""
    return model if model and has_network(model, Network.ANATOMY) else read_model(SHIPPED_SEGMENTER, "segmenter")


@one_blas_thread()
def segment(scan: Scan, methods: Methods, device: str = "auto", progress: Progress = silent) -> Masks:
    progress(0, "Finding the lungs")
    chest = Chest(scan, methods.anatomy, device, progress)
    lungs, volume = methods.lungs.lungs(chest), chest.volume
    progress(0.9, "Finding opacities")
    opacities = methods.opacities.opacities(chest, lungs)
    if caution := opacities.accuracy.caution:  # That of the model that drew them holds for corrected masks too.
        chest.warnings.append(caution)
    with threads() as pool:
        outside = pool.submit(outside_of, lungs, chest.anatomy, volume) if chest.anatomy else None
        doubt = pool.submit(doubt_of, lungs, opacities.chance, volume, scan.grid)
    return Masks(
        lungs=lungs.labels,
        opacities=opacities.labels,
        accuracy=opacities.accuracy,
        confidence_at=opacities.confidence_at,
        may_miss_haze=opacities.may_miss_haze,
        outside=outside.result() if outside else None,
        contradictions=chest.anatomy.contradictions if chest.anatomy else (),
        continuity=volume.continuity,
        warnings=list(dict.fromkeys(chest.warnings)),
        chances=Chances(
            volume, lungs.share, lungs.judged, opacities.chance, chest.anatomy.lung if chest.anatomy else None
        ),
        doubt=doubt.result(),
    )

"""What every method takes and gives, so that the pipeline need not know which it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.threads import threads
from CovidScreenLib.core.vocabulary import Labels, Mask, OtherFinding
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.anatomy import Anatomy, find_anatomy
from CovidScreenLib.segmentation.body import find_body, side_map

MIDLINE_SAMPLE_SLICES = 4
"""The sides need the body only for its mean midline, so one slice in so many is outlined."""


@dataclass(eq=False)
class Chest:
    """A scan, and what the methods share of it. Each part is worked out when first asked for."""

    scan: Scan
    anatomy_model: ModelFile | None = None
    device: str = "auto"
    progress: Progress = silent
    warnings: list[Notice] = field(default_factory=list)

    @cached_property
    def volume(self) -> WorkingVolume:
        return WorkingVolume.of(self.scan.hu, self.scan.spacing)

    @cached_property
    def body(self) -> Mask:
        return find_body(self.volume.hu)

    @cached_property
    def anatomy(self) -> Anatomy | None:
        if self.anatomy_model is None or self.volume.continuity is not Continuity.VOLUME:
            return None
        return find_anatomy(self.volume, self.anatomy_model, self.device, self.warnings)

    def with_sides(self, share: NDArray, lung: Mask | None = None) -> Labels:
        """Lungs on the working grid, numbered by `Side` on the scan's. `lung` is their mask there, if it is known."""
        with threads() as pool:
            sides = pool.submit(self._side_map, share)
            lung = self.volume.enlarge(share) if lung is None else lung
        return self.volume.enlarge_labels(sides.result(), lung)

    def _side_map(self, share: NDArray) -> Labels:
        hu, step = self.volume.hu, MIDLINE_SAMPLE_SLICES
        return side_map(hu, share > 0.5, find_body(hu[::step]).repeat(step, 0)[: len(hu)])


@dataclass(frozen=True, eq=False)
class OpacityProbabilities:
    """On the working grid."""

    opacity: NDArray
    """Given that the voxel is lung."""
    consolidation: NDArray
    """Given that the voxel is opaque, as is the next."""
    nodule: NDArray | None = None
    """None for a model of format 2 or older."""


@dataclass(frozen=True, eq=False)
class Lungs:
    labels: Labels
    """`Side` values on the scan's grid."""
    share: NDArray
    """How much each working voxel is lung."""
    judged: NDArray | None
    """The working voxels whose being lung is settled, either way. None where a reader has answered for all."""
    probabilities: OpacityProbabilities | None = None
    """If the same pass found them."""
    other_findings: Mapping[OtherFinding, NDArray] = field(default_factory=dict)
    """The probability of each that the method looks for, over the working volume's extent at any resolution.

    It is drawn where it is over a half, as it stands. Without EFFUSION here, the anatomy's is used.
    """


@dataclass(frozen=True, eq=False)
class Opacities:
    labels: Labels
    """`Opacity` values on the scan's grid."""
    accuracy: Accuracy
    confidence_at: Callable[[NDArray], NDArray] | None = None
    """For the scan's voxels `[voxel, axis]`. None if the method has only a detection limit."""
    may_miss_haze: bool = True
    probability: NDArray | None = None
    """Of opacity, on the working grid. None if the method has none."""
    other_findings: Mapping[OtherFinding, NDArray] = field(default_factory=dict)
    """As in `Lungs`. A NODULE is taken out of `labels`."""


class LungMethod(Protocol):
    @property
    def name(self) -> str: ...

    def lungs(self, chest: Chest) -> Lungs: ...


class OpacityMethod(Protocol):
    @property
    def name(self) -> str: ...

    def opacities(self, chest: Chest, lungs: Lungs) -> Opacities: ...

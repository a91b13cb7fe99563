"""The networks that see the whole chest: how it lies, where its lungs are, aerated or not, and what is effusion."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import AIR_HU, Mask
from CovidScreenLib.networks.segmenter.spec import (
    ANATOMY_VOXEL_MM,
    ORIENTATION,
    ORIENTATION_VOXEL_MM,
    Input,
    Network,
    Output,
    spec_of,
)
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.working_grid import WorkingVolume

LONGEST_SCAN_MM = 2500
"""An impossible spacing is reported later; here it must not blow the volume up."""
AIR_AROUND = 2
"""Voxels. The network learnt that a scan ends in air."""
POSSIBLE = 0.15
"""Below this probability, a voxel is taken not to be lung."""
LEAST_SHARE_OF_LARGEST = 0.1
"""A lung is not so much smaller than the other unless it has collapsed; a sinus or a loop of bowel is."""
LEAST_SHARE_BESIDE_THE_LUNG = 0.3
"""Of a component, at the level of the best aerated one. A dense lung lies beside the other; the brain does not."""
AERATED_BELOW_HU, LEAST_AERATED_SHARE = -200, 0.05
"""Non-aerated lung is known by the aerated lung beside it. With next to none in the whole scan, it is not lung."""
SURE_ENOUGH = 0.7
"""Headers are nearly always right, so even odds are not enough to overrule one."""
SHORTEST_LUNGS_MM, LEAST_TELLING_ML = 120, 1000
"""Less shows too little of apex, base and heart to tell how they lie, or how full they are."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The image and the probabilities on the coarse grid."""

    hu: NDArray
    lung: NDArray
    effusion: NDArray
    pleural_air: NDArray | None
    """None for a model of format 2, which does not look for it."""
    orientation_flags: tuple[Output, ...]
    """Those of `ORIENTATION` that hold, against the header."""

    @property
    def pleura(self) -> NDArray:
        """As `Input.PLEURA`."""
        return self.effusion if self.pleural_air is None else self.effusion - self.pleural_air


def coarse(field: NDArray, volume: WorkingVolume) -> NDArray[np.float32]:
    """A working volume's field in voxels of ANATOMY_VOXEL_MM."""
    extents = np.minimum(np.multiply(volume.hu.shape, volume.spacing), LONGEST_SCAN_MM)
    return resize(field, [max(1, round(extent / ANATOMY_VOXEL_MM)) for extent in extents])


def are_tall(lung: Mask, voxel_mm: float = ANATOMY_VOXEL_MM) -> bool:
    return bool(np.count_nonzero(lung.any((1, 2))) * voxel_mm >= SHORTEST_LUNGS_MM)


def upright_axes(orientation_flags: tuple[Output, ...]) -> tuple[int, ...]:
    """The axes to reverse for the networks that learnt both mirror images alike: all but the anatomy's."""
    return tuple(axis for axis, name in enumerate(ORIENTATION[:2]) if name in orientation_flags)


def find_anatomy(volume: WorkingVolume, model: ModelFile, device: str, warnings: list[Notice]) -> Anatomy:
    from CovidScreenLib.networks.segmenter.running import run_network

    def run(name: Network, hu: NDArray) -> dict[Output, NDArray]:
        in_air = np.pad(hu, AIR_AROUND, constant_values=AIR_HU)
        outputs = {output: np.empty((1, *in_air.shape), np.float32) for output in spec_of(model, name).outputs}
        run_network(model, name, lambda _: {Input.HU: in_air}, outputs, device, warnings)
        inside = (slice(AIR_AROUND, -AIR_AROUND),) * 3
        return {output: probability[0, *inside] for output, probability in outputs.items()}

    hu = coarse(volume.hu, volume)
    halved = resize(hu, [max(1, round(count * ANATOMY_VOXEL_MM / ORIENTATION_VOXEL_MM)) for count in hu.shape])
    orientation_flags = _orientation_flags(run(Network.ORIENTATION, halved), halved)
    # The anatomy network knows on which side the aorta and the heart lie, so it must not see their mirror image.
    axes = (*upright_axes(orientation_flags), *[2] * (Output.MIRRORED in orientation_flags))
    found = {name: np.flip(own, axes) for name, own in run(Network.ANATOMY, np.flip(hu, axes)).items()}
    space = _pleural_spaces(found[Output.PLEURAL_SPACE], hu < AERATED_BELOW_HU)
    effusion, rest = space * found[Output.EFFUSION], space * (1 - found[Output.EFFUSION])
    if Output.PLEURAL_AIR not in found:
        return Anatomy(hu, rest, effusion, None, orientation_flags)
    pleural_air = rest * found[Output.PLEURAL_AIR]
    return Anatomy(hu, rest - pleural_air, effusion, pleural_air, orientation_flags)


def _orientation_flags(outputs: dict[Output, NDArray], hu: NDArray) -> tuple[Output, ...]:
    lung = outputs[Output.PLEURAL_SPACE] > 0.5
    aerated_ml = np.count_nonzero(lung & (hu < AERATED_BELOW_HU)) * ORIENTATION_VOXEL_MM**3 / 1000
    if aerated_ml < LEAST_TELLING_ML or not are_tall(lung, ORIENTATION_VOXEL_MM):
        return ()
    found = tuple(name for name in ORIENTATION if _together(outputs[name][lung]) > SURE_ENOUGH)
    return (Output.TURNED,) if Output.TURNED in found else found


def _together(probabilities: NDArray) -> float:
    """By their mean log odds, as they were trained."""
    return float(scipy.special.expit(scipy.special.logit(probabilities.clip(1e-7, 1 - 1e-7)).mean()))


def _pleural_spaces(space: NDArray, aerated: Mask) -> NDArray:
    """`space` without the connected components that cannot hold a lung."""
    components, count = scipy.ndimage.label(space > POSSIBLE)
    likely = space > 0.5

    def sizes_within(region: Mask) -> NDArray:
        return np.bincount(components[likely & region], minlength=count + 1)

    at_its_level = (components == sizes_within(aerated).argmax()).any((1, 2))[:, None, None]
    sizes = sizes_within(likely)
    sizes[sizes_within(at_its_level) < LEAST_SHARE_BESIDE_THE_LUNG * sizes] = 0
    strays = sizes <= LEAST_SHARE_OF_LARGEST * sizes.max()
    strays[0] = False
    space = np.where(strays[components], 0, space)
    return space if (space * aerated).sum() >= LEAST_AERATED_SHARE * space.sum() else np.zeros_like(space)

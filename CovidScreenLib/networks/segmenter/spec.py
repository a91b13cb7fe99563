"""What the segmenter's networks take and give, as a model file names it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Mask, Spacing
from CovidScreenLib.networks import onnx_graph
from CovidScreenLib.networks.weights import ModelFile

if TYPE_CHECKING:
    import torch

ANATOMY_VOXEL_MM = 5.0
"""A whole chest then fits one pass on a CPU. The opacity network draws the fine edge."""
ORIENTATION_VOXEL_MM = 10.0
"""Apex, diaphragm, spine and heart are all that it needs to see."""
NEIGHBOUR_MM = 5.0
"""The usual thick slice, so that thin and thick scans give the network the same neighbours."""
USUAL_INFLATION_CM2 = 230
"""The median of our whole chests."""
INFLATION_GAIN = 4
"""Brings the logarithm of the inflation to the size of the other inputs."""


class Network(StrEnum):
    ORIENTATION = "orientation"
    ANATOMY = "anatomy"
    OPACITY = "opacity"


class Input(StrEnum):
    HU = "hu"
    HU_BELOW = "hu below"
    """NEIGHBOUR_MM towards the feet; the slice itself where it has no neighbours."""
    HU_ABOVE = "hu above"
    ANATOMY = "anatomy"
    """The anatomy network's prior: 1 for lung, -1 against, and 0 where it has not run."""
    INFLATION = "inflation"
    """See `inflation_input`; 0 where it is not known."""
    INFLATION_KNOWN = "inflation known"
    PLEURA = "pleura"
    """The anatomy network's prior on what lies beside the lung: 1 for effusion and -1 for pleural air."""


class Output(StrEnum):
    """Each is a probability."""

    PLEURAL_SPACE = "pleural space"
    """Lung, aerated or not, effusion or pleural air."""
    EFFUSION = "effusion if pleural space"
    PLEURAL_AIR = "air if pleural space"
    UPSIDE_DOWN = "upside down"
    """Each voxel's estimate of how the whole chest lies, as are the next three."""
    BACK_TO_FRONT = "back to front"
    MIRRORED = "mirrored"
    TURNED = "turned"
    """By a quarter, about the body's long axis."""
    LUNG = "lung"
    OPACITY = "opacity if lung"
    CONSOLIDATION = "consolidation if opacity"
    NODULE = "nodule if opacity"
    FINE_EFFUSION = "effusion"
    """On the opacity network's finer grid, as is the next."""
    FINE_PLEURAL_AIR = "pleural air"


@dataclass(frozen=True)
class NetworkSpec:
    widths: tuple[int, ...]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]

    @property
    def multiple(self) -> int:
        return 2 ** len(self.widths)


ORIENTATION = (Output.UPSIDE_DOWN, Output.BACK_TO_FRONT, Output.MIRRORED, Output.TURNED)
OTHER_FINDINGS = (Output.NODULE, Output.FINE_EFFUSION, Output.FINE_PLEURAL_AIR)
SPECS = {
    Network.ORIENTATION: NetworkSpec((16, 32, 48), (Input.HU,), (Output.PLEURAL_SPACE, *ORIENTATION)),
    Network.ANATOMY: NetworkSpec(
        (32, 48, 64, 64), (Input.HU,), (Output.PLEURAL_SPACE, Output.EFFUSION, Output.PLEURAL_AIR)
    ),
    Network.OPACITY: NetworkSpec(
        (32, 48, 96, 128), tuple(Input), (Output.LUNG, Output.OPACITY, Output.CONSOLIDATION, *OTHER_FINDINGS)
    ),
}


def has_network(model: ModelFile, name: Network) -> bool:
    return name in model.settings.get("networks", ())


def spec_of(model: ModelFile, name: Network) -> NetworkSpec:
    try:
        settings = model.settings["networks"][name]
        inputs, outputs = map(Input, settings["inputs"]), map(Output, settings["outputs"])
        return NetworkSpec(tuple(settings["widths"]), tuple(inputs), tuple(outputs))
    except (KeyError, TypeError, ValueError) as error:
        raise Refusal(
            "damaged_model",
            "{model} is damaged: its settings describe no {network} network.",
            model=model.path,
            network=name,
        ) from error


def inflation_of(lung: Mask, spacing: Spacing) -> float:
    """The lungs' volume over the root of their footprint, in square centimetres.

    It falls with low inspiration. Of all that we tried, it tells the density of a clear lung best: volume alone
    depends too much on the patient's build, and height alone too little.
    """
    footprint_mm2 = max(1, int(np.count_nonzero(lung.any(0)))) * spacing[1] * spacing[2]
    return float(np.count_nonzero(lung) * np.prod(spacing) / np.sqrt(footprint_mm2) / 100)


def inflation_input(inflation_cm2: float) -> float:
    """Large lungs count as little more than usual ones: a wrong spacing must not make clear lung look hazy."""
    return float(np.clip(INFLATION_GAIN * np.log(max(inflation_cm2, 1) / USUAL_INFLATION_CM2), -4, 0.5))


Plane = TypeVar("Plane", "torch.Tensor", onnx_graph.Tensor)


def anatomy_channels(hu: Plane) -> list[Plane]:
    """Air is 0 in every window, so that the convolutions' zero padding looks like the space beyond a scan."""
    return [
        (hu.clamp(-1000, -100) + 1000) / 450,
        (hu.clamp(-200, 160) + 200) / 150,
        (hu.clamp(-15, 75) + 15) / 30,
        (hu.clamp(120, 600) - 120) / 200,
    ]


def opacity_channels(planes: Mapping[Input, Plane]) -> list[Plane]:
    return [channel for name, plane in planes.items() for channel in _channels_of(name, plane, planes[Input.HU])]


def _channels_of(name: Input, plane: Plane, hu: Plane) -> list[Plane]:
    """What an input adds, given the slice's own HU. Inflation is read against a narrow window on aerated lung."""
    match name:
        case Input.HU:
            return [(hu.clamp(-1024, -200) + 700) / 250, hu.clamp(-300, 250) / 200]
        case Input.HU_BELOW | Input.HU_ABOVE:
            return [(plane.clamp(-1024, 100) - hu.clamp(-1024, 100)) / 250]
        case Input.ANATOMY:
            return [plane, plane * (hu.clamp(-400, 0) + 400) / 400]
        case Input.INFLATION:
            return [plane, (hu.clamp(-920, -600) + 800) / 100]
        case Input.INFLATION_KNOWN:
            return [plane]
        case Input.PLEURA:  # With windows that tell fluid from muscle, and free air from lung.
            return [plane, (hu.clamp(-40, 80) - 20) / 60, (hu.clamp(-1000, -900) + 900) / 100]

"""The channels that the segmenter's networks make of their inputs, for torch's tensors and an ONNX graph's alike."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

from CovidScreenLib.networks import onnx_graph
from CovidScreenLib.networks.segmenter_spec import Input

if TYPE_CHECKING:
    import torch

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

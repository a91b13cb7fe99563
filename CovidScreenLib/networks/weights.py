"""Model files: safetensors, with settings and provenance as JSON in the metadata.

safetensors is imported on use, because Slicer opens a saved result before it has installed anything.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.fingerprints import file_digest
from CovidScreenLib.core.formats import require_known_format
from CovidScreenLib.core.notices import Refusal

if TYPE_CHECKING:
    from torch import nn

FORMAT = 3
"""2 named the segmenter's networks and their inputs. 3 lists a segmenter's images by fingerprint, and not by name,
and gives the compact 3D-CNN its trust in the segmenter's confidence."""
METADATA_KEY = "covidscreen"
Module = TypeVar("Module", bound="nn.Module")


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    kind: str
    settings: dict[str, Any]
    provenance: dict[str, Any]
    tensors: dict[str, np.ndarray]
    sha256: str

    def part(self, name: str) -> ModelFile:
        """With the weights of one of its networks."""
        prefix = f"{name}."
        return replace(
            self, tensors={k.removeprefix(prefix): a for k, a in self.tensors.items() if k.startswith(prefix)}
        )

    def network(self, build: Callable[[dict[str, Any]], Module]) -> Module:
        """The network that `build` makes from the settings, with these weights, in eval mode."""
        import torch

        with self.refusing_misfits():
            network = build(self.settings)
            network.load_state_dict({name: torch.tensor(array) for name, array in self.tensors.items()})
        return network.eval()

    @contextmanager
    def refusing_misfits(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise Refusal(
                "damaged_model", "{model} is damaged: its weights do not fit its settings.", model=self.path
            ) from error


def read_model(path: str | Path, *kinds: str) -> ModelFile:
    """Read a model of one of `kinds`: segmenter, grader, lobes or slices.

    While a file is unchanged it gives the same object, so that its networks are loaded only once.
    """
    path = Path(path)
    if not path.is_file():
        raise Refusal("missing_model", "{model_file} does not exist.", model_file=path)
    try:
        sha256 = file_digest(path)
    except OSError as error:
        raise Refusal(
            "unreadable_model", "{model_file} cannot be read: {cause}.", model_file=path, cause=error.strerror
        ) from error
    model = _parsed(path, sha256)
    if model.kind not in kinds:
        raise Refusal(
            "other_kind_of_model",
            "{model} is a {kind} model, but a {needed} model is needed here.",
            model=path,
            kind=model.kind,
            needed=" or ".join(kinds),
        )
    return model


@lru_cache(maxsize=4)
def _parsed(path: Path, sha256: str) -> ModelFile:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[METADATA_KEY])
            require_known_format(header, FORMAT, path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        kind, settings, provenance = header["kind"], header["settings"], header["provenance"]
        intact = header["checksum"] == _checksum(header, tensors)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise Refusal("damaged_model", "{model} is damaged, or is not a CovidScreen model.", model=path) from error
    if not intact:
        raise Refusal(
            "damaged_model", "{model} is damaged: its weights or settings are not those that were saved.", model=path
        )
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise Refusal("damaged_model", "{model} is damaged: its weights are not all finite numbers.", model=path)
    if kind == "segmenter" and header["format"] == 1:
        settings, tensors = _segmenter_from_format_1(settings, tensors)
    if kind == "grader" and header["format"] == 2:
        tensors = _grader_from_format_2(settings, tensors)
    return ModelFile(path, kind, settings, provenance, tensors, sha256)


def write_model(
    path: Path, kind: str, tensors: dict[str, np.ndarray], settings: dict[str, Any], provenance: dict[str, Any]
) -> None:
    from safetensors.numpy import save

    tensors = {name: np.array(array, order="C") for name, array in tensors.items()}
    header = {"format": FORMAT, "kind": kind, "settings": settings, "provenance": provenance}
    header = json.loads(json.dumps(header))  # as a reader will see it: JSON turns keys into text
    header["checksum"] = _checksum(header, tensors)
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {METADATA_KEY: json.dumps(header)}))


def tensors_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in network.state_dict().items()}


def halved(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Kernels, which are nearly all of a file, lose nothing that shows in 16 bits."""
    return {name: array.astype(np.float16) if array.ndim > 1 else array for name, array in tensors.items()}


def _segmenter_from_format_1(
    settings: dict[str, Any], tensors: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """It has one network, which sees one slice and does not name its inputs and outputs."""
    outputs = ["lung", "opacity if lung", "consolidation if opacity"]
    networks = {"opacity": {"widths": settings.get("widths"), "inputs": ["hu"], "outputs": outputs}}
    return settings | {"networks": networks}, {f"opacity.{name}": array for name, array in tensors.items()}


def _grader_from_format_2(settings: dict[str, Any], tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With no trust, the compact network answers as it did."""
    own = settings.get("input", {})
    if own.get("layout") == "lungs in context" and own.get("opacity_mask"):
        return tensors | {"base.trust": np.zeros(2, np.float32)}
    return tensors


def _checksum(header: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    """Of everything in the file. Format 1 covered the weights' bytes alone."""
    digest = hashlib.sha256()
    if header["format"] > 1:
        described = {key: value for key, value in header.items() if key != "checksum"}
        layout = {name: (array.dtype.name, array.shape) for name, array in tensors.items()}
        digest.update(json.dumps([described, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()

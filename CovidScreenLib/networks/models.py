"""The models of one analysis: the user's own where they gave one, and otherwise the shipped ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from CovidScreenLib.core.installation import SHIPPED_GRADER, SHIPPED_LOBES, SHIPPED_SEGMENTER
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.segmenter.spec import Network, has_network
from CovidScreenLib.networks.weights import ModelFile, read_model

SHIPPED = {"grader": SHIPPED_GRADER, "segmenter": SHIPPED_SEGMENTER, "lobes": SHIPPED_LOBES}
ModelPaths = str | Path | Iterable[str | Path] | None


@dataclass(frozen=True, eq=False)
class Models:
    segmenter: ModelFile
    grader: ModelFile
    lobes: ModelFile
    own: tuple[ModelFile, ...]
    """Those of the three that the user gave."""

    @classmethod
    def read(cls, paths: ModelPaths = None) -> "Models":
        own: dict[str, ModelFile] = {}
        for path in model_paths(paths):
            model = read_model(path, *SHIPPED)
            if (other := own.setdefault(model.kind, model)) is not model:
                sentence = "{one_model} and {other_model} are both {kind}s. Give one."
                kind = "lobe model" if model.kind == "lobes" else model.kind
                raise Refusal("two_models", sentence, one_model=other.path, other_model=model.path, kind=kind)
        chosen = {kind: own.get(kind) or read_model(shipped, kind) for kind, shipped in SHIPPED.items()}
        return cls(**chosen, own=tuple(own.values()))

    @cached_property
    def anatomy(self) -> ModelFile:
        return with_anatomy(self.segmenter)


def model_paths(paths: ModelPaths) -> tuple[Path, ...]:
    return tuple(map(Path, [paths] if isinstance(paths, str | Path) else paths or ()))


def with_anatomy(model: ModelFile | None) -> ModelFile:
    """A segmenter with no anatomy network of its own has the shipped one's."""
    return model if model and has_network(model, Network.ANATOMY) else read_model(SHIPPED_SEGMENTER, "segmenter")

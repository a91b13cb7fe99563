"""Trained slice networks, in either form, with the normalisation and the calibration that belong to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.calibration import Calibration, PlattScaling
from CovidScreenLib.networks.runtimes import CPU, loaded
from CovidScreenLib.networks.segmenter.spec import Input
from CovidScreenLib.networks.slices.spec import CELL, CLASSES, INPUTS, LEAST_LUNG_IN_A_CELL, scores_cells, standardise
from CovidScreenLib.networks.weights import ModelFile

ANY_MODALITY = "any"
MODALITY_WORDS = {"ct": "CT", "xray": "X-ray"}
BLANK_GREY = 0.5
PIXELS_PER_BATCH = 512 * 512


def network_input(
    squares: Sequence[np.ndarray], modalities: Sequence[str | None], settings: dict[str, Any]
) -> np.ndarray:
    """[batch, 1, y, x], standardised with the landmarks of each image's modality if the model has any."""
    if landmarks := settings["landmarks"]:
        squares = [
            standardise(square, landmarks.get(modality, landmarks[ANY_MODALITY]))
            for square, modality in zip(squares, modalities, strict=True)
        ]
    return np.stack(squares).astype(np.float32)[:, None]


class PictureClassifier:
    """A network of its paper's form, which sees whole pictures."""

    def __init__(self, model: ModelFile, device: str = CPU) -> None:
        self.model, self.network, self.device = model, loaded(model, device), device
        with model.refusing_misfits():
            self.classes: list[str] = model.settings["classes"]
            self.size: int = model.settings["size"]
            self.normal_class: str | None = model.settings["normal_class"]
            self.modalities: list[str] = model.settings["modalities"]
            self.calibration = Calibration.of(model.settings)
            self.summary: str = model.provenance["summary"]

    def modality_for(self, modality: str | None, name: object) -> str | None:
        """What an image is taken for. One of a modality that the model never saw is refused."""
        if modality and self.modalities and modality not in self.modalities:
            own, trained = MODALITY_WORDS[modality], MODALITY_WORDS[self.modalities[0]]
            raise Refusal(
                "other_modality",
                "The modality of {image} is {modality}, but the model was trained on {trained_on} images.",
                image=name,
                modality=own,
                trained_on=trained,
            )
        return modality or (self.modalities[0] if len(self.modalities) == 1 else None)

    def suspicion(self, probabilities: np.ndarray) -> float:
        """The probability of any disease or, where no class is normal, of the likeliest."""
        if self.normal_class is None:
            return float(probabilities.max())
        return float(1 - probabilities[self.classes.index(self.normal_class)])

    def probabilities(
        self, squares: Sequence[np.ndarray], modalities: Sequence[str | None], blank: slice = slice(0)
    ) -> np.ndarray:
        """The rows and columns in `blank` are greyed out after normalisation, so that the rest looks as it did."""
        images = network_input(squares, modalities, self.model.settings)
        images[..., blank, blank] = BLANK_GREY
        step = max(PIXELS_PER_BATCH // self.size**2, 1)
        logits = np.concatenate([self.network(images[start : start + step]) for start in range(0, len(images), step)])
        return self.calibration.probabilities(logits)

    def attention(self, square: np.ndarray, modality: str | None, label: str) -> np.ndarray:
        """The heat map for `label`, on the grid of the last convolution. It needs torch."""
        from CovidScreenLib.networks.attention import slice_attention

        image = network_input([square], [modality], self.model.settings)
        return slice_attention(self.model, image, [name == label for name in self.classes], self.device)


class CellClassifier:
    """A network that scores the cells of a CT slice's lungs. It is so small that it always runs on the CPU."""

    classes = CLASSES

    def __init__(self, model: ModelFile) -> None:
        self.network = loaded(model, CPU)
        with model.refusing_misfits():
            self.probability = PlattScaling(**model.settings["calibration"]).probability
            self.summary: str = model.provenance["summary"]

    def evidence(self, inputs: NDArray) -> NDArray:
        """For one slice's `[input, y, x]`, in whole cells: each cell's log odds, or minus infinity without lung."""
        lung = inputs[INPUTS.index(Input.ANATOMY)]
        lung = lung.reshape(len(lung) // CELL, CELL, -1, CELL).mean((1, 3))
        return np.where(lung > LEAST_LUNG_IN_A_CELL, self.network(inputs[None])[0, 0], -np.inf)


def classifier_of(model: ModelFile, device: str = CPU) -> CellClassifier | PictureClassifier:
    return CellClassifier(model) if scores_cells(model.settings) else PictureClassifier(model, device)

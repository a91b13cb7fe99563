"""A trained 3D-CNN's probabilities for a scan."""

import math
from dataclasses import dataclass

import numpy as np

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.threads import one_blas_thread
from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade
from CovidScreenLib.networks.calibration import log_softmax, softmax
from CovidScreenLib.networks.grader.spec import checked_input
from CovidScreenLib.networks.runtimes import loaded, run_on
from CovidScreenLib.networks.weights import ModelFile

CLASSES = {2: [Grade.NOR.value, ANY_DISEASE], 4: [grade.value for grade in Grade]}
FEWEST_VOXELS_FOR_A_GPU = 8 * 20 * 128 * 128
"""Over all views. This is the paper's first default stage, which takes some 100 GFLOP: seconds on a CPU."""


@dataclass(frozen=True)
class Detection:
    """Calibrates the log odds of disease against NOR by themselves."""

    slope: float
    shift: float


def calibrated(logits: np.ndarray, temperature: float, detection: Detection | None) -> np.ndarray:
    """Probabilities. With a `detection`, the temperature only shares out the disease among its grades."""
    if detection is None:
        return softmax(logits / temperature)
    healthy, grades = logits[..., :1], logits[..., 1:]
    disease = detection.slope * (np.logaddexp.reduce(grades, axis=-1, keepdims=True) - healthy) + detection.shift
    return softmax(np.concatenate([-disease, log_softmax(grades / temperature)], -1))


class TrainedGrader:
    def __init__(self, model: ModelFile) -> None:
        self.model = model
        with model.refusing_misfits():
            self.spec, self.classes = checked_input(model.settings), model.settings["classes"]
            self.detection = model.settings.get("detection") and Detection(**model.settings["detection"])
        self.temperature: float = model.settings.get("temperature", 0.0)
        if self.classes not in CLASSES.values() or not isinstance(self.temperature, float) or self.temperature <= 0:
            raise Refusal(f"{model.path} is damaged: its classes or its calibration are not a grader's.")

    @property
    def gpu_pays(self) -> bool:
        return self.spec.views * math.prod(self.spec.ladder[-1]) >= FEWEST_VOXELS_FOR_A_GPU

    def probabilities(self, prepared: np.ndarray, device: str) -> np.ndarray:
        """Averaged over the views, then calibrated."""
        network = loaded(self.model, device)
        logits = np.concatenate([network(self.spec.view(prepared, view)[None]) for view in range(self.spec.views)])
        return calibrated(np.logaddexp.reduce(log_softmax(logits), axis=0), self.temperature, self.detection)

    @one_blas_thread()
    def by_class(self, prepared: np.ndarray, device: str, warnings: list[str]) -> dict[str, float]:
        probabilities = run_on(device, lambda chosen: self.probabilities(prepared, chosen), warnings, self.gpu_pays)
        return dict(zip(self.classes, probabilities.tolist(), strict=True))

"""A trained 3D-CNN's probabilities for a scan."""

import math

import numpy as np

from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.threads import one_blas_thread
from CovidScreenLib.core.vocabulary import ANY_DISEASE, Grade
from CovidScreenLib.networks.calibration import Calibration, log_softmax
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.networks.runtimes import loaded, run_on
from CovidScreenLib.networks.weights import ModelFile

CLASSES = {2: [Grade.NOR.value, ANY_DISEASE], 4: [grade.value for grade in Grade]}
FEWEST_VOXELS_FOR_A_GPU = 8 * 20 * 128 * 128
"""Over all views. This is the paper's first default stage, which takes some 100 GFLOP: seconds on a CPU."""


class TrainedGrader:
    def __init__(self, model: ModelFile) -> None:
        self.model = model
        with model.refusing_misfits():
            self.spec, self.calibration = InputSpec.of(model.settings), Calibration.of(model.settings)
            self.classes: list[str] = model.settings["classes"]
        self.decides: bool = model.settings.get("decides", False)
        """Whether left-out patients showed that it tells pneumonia from none. Its operating point is then 0.5."""
        if self.classes not in CLASSES.values():
            raise Refusal("damaged_model", "{model} is damaged: its classes are not a grader's.", model=model.path)

    @property
    def gpu_pays(self) -> bool:
        return self.spec.views * math.prod(self.spec.pyramid[-1]) >= FEWEST_VOXELS_FOR_A_GPU

    def probabilities(self, prepared: np.ndarray, device: str) -> np.ndarray:
        """Averaged over the views, then calibrated."""
        network = loaded(self.model, device)
        logits = np.concatenate([network(self.spec.view(prepared, view)[None]) for view in range(self.spec.views)])
        return self.calibration.probabilities(np.logaddexp.reduce(log_softmax(logits), axis=0))

    @one_blas_thread()
    def by_class(self, prepared: np.ndarray, device: str, warnings: list[Notice]) -> dict[str, float]:
        probabilities = run_on(device, lambda chosen: self.probabilities(prepared, chosen), warnings, self.gpu_pays)
        return dict(zip(self.classes, probabilities.tolist(), strict=True))

"""From a network's logits to probabilities that hold for patients whom it never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PlattScaling:
    """A line from a network's log odds to those that were seen in left-out patients."""

    slope: float = 1.0
    shift: float = 0.0

    def log_odds(self, raw: NDArray | float) -> NDArray:
        return self.slope * np.asarray(raw, np.float64) + self.shift

    def probability(self, raw: NDArray | float) -> NDArray:
        return np.exp(-np.logaddexp(0, -self.log_odds(raw)))


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    detection: PlattScaling | None = None
    """For disease against the first class. The temperature then only shares out the disease among its grades."""

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Calibration":
        if not settings["temperature"] > 0:
            raise ValueError("temperature")
        detection = settings.get("detection")
        return cls(settings["temperature"], PlattScaling(**detection) if detection else None)

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        logits = logits.astype(np.float64)
        if self.detection is None:
            return np.exp(log_softmax(logits / self.temperature))
        healthy = -self.detection.log_odds(log_odds_of_disease(logits))[..., None]
        return np.exp(log_softmax(np.concatenate([healthy, log_softmax(logits[..., 1:] / self.temperature)], -1)))


def log_odds_of_disease(logits: NDArray) -> NDArray:
    """Of all other classes against the first."""
    return np.logaddexp.reduce(logits[..., 1:], axis=-1) - logits[..., 0]


def log_softmax(logits: NDArray) -> NDArray[np.float64]:
    """scipy has it, but a bare training host has no scipy."""
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)

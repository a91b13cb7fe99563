"""What validation measured of an opacity method."""

from dataclasses import asdict, dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice

FEWEST_PATIENTS_TO_TRUST = 4
"""Fewer left-out patients cannot show that a model works."""
LEAST_LUNG_DICE, LEAST_OPACITY_DICE = 0.93, 0.5
"""The unsupervised methods, which learn nothing, reach more: see docs/accuracy.md."""


class Validated(TypedDict):
    """What a model scored on the patients that it left out. A mean is None if none of them had that mask."""

    patients: int
    lung_dice: float | None
    opacity_dice: float | None


class FoundLesion(TypedDict):
    """A round patch of ground glass that is reliably found."""

    diameter_mm: float
    contrast_hu: float


@dataclass(frozen=True)
class Accuracy:
    detection_limit_percent: float = 0
    """For a method with no confidence in single opacities: what it may mark of a healthy lung."""
    error_scale: float | None = None
    """An involvement of p percent is in error by up to `error_scale * sqrt(p)` points."""
    calibration: tuple[float, ...] | None = None
    """A logistic model's intercept, then its weights on `confidence.evidence_of`."""
    smallest_lesions: tuple[FoundLesion, ...] = ()
    """For each contrast, faintest first."""
    validated: Validated | None = None
    """None for a method that learns nothing, and for a model of format 1."""

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Accuracy":
        fields: dict[str, Any] = {name: tuple(own) if isinstance(own, list) else own for name, own in settings.items()}
        return cls(**fields)

    def as_json(self) -> dict[str, Any]:
        return {name: list(own) if isinstance(own, tuple) else own for name, own in asdict(self).items()}

    @property
    def caution(self) -> Notice | None:
        """What every result must say of a model that validated badly, or hardly at all."""
        if self.validated is None:
            return None
        patients, lung, opacity = (
            self.validated["patients"],
            self.validated["lung_dice"],
            self.validated["opacity_dice"],
        )
        scores = (("lungs", lung, LEAST_LUNG_DICE), ("opacities", opacity, LEAST_OPACITY_DICE))
        poor = [f"{dice:.2f} for {name}" for name, dice, least in scores if dice is not None and dice < least]
        if poor:
            sentence = "The segmenter validated badly on {patients}, with a Dice of {dice}."
        elif opacity is None:
            sentence = "The segmenter was not validated on any patient with opacities."
        elif patients < FEWEST_PATIENTS_TO_TRUST:
            sentence = "The segmenter was validated only on {patients}."
        else:
            return None
        sentence += " Its masks and grade may be far more wrong than the ranges suggest. Check the overlay."
        left_out = f"{patients} left-out patient{'s' * (patients != 1)}"
        return Notice("weak_validation", sentence, patients=left_out, dice=" and ".join(poor))

    def range_of(self, percent: float) -> list[float]:
        error = (self.error_scale or 0) * percent**0.5
        low = 0 if percent <= self.detection_limit_percent else max(0, percent - error)
        return [round(low, 2), round(min(100, percent + error), 2)]

    def confidence_in(self, evidence: NDArray) -> NDArray:
        """The probability that a reader would outline each opacity."""
        assert self.calibration
        return 0.5 + 0.5 * np.tanh((self.calibration[0] + evidence @ self.calibration[1:]) / 2)

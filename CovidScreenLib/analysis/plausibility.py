"""Doubts about a whole chest's masks: those that withhold the grade, and those that only warn."""

from dataclasses import dataclass

import numpy as np

from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Grade, Hounsfield, OtherFinding, Side, Spacing
from CovidScreenLib.networks.segmenter.spec import Output, inflation_of
from CovidScreenLib.segmentation.segmenting import Segmentation

SAMPLE_MM = 3
SMALL_LUNGS_ML = 3_000
DENSE_LUNG_HU = -740
UNEQUAL_DENSITY_HU = 70
LEAST_CLEAR_SHARE = 0.1
MOST_TISSUE = 59_000
"""HU above air, times inflation, which a breath does not change. Up to 52,000 in our clear lungs, and from 66,000 in
the same lungs with 200 HU of haze."""
HAZY_FROM_HU = (-760, -690)
"""Whatever the inflation: even haze is denser than the first, and our shallowest breath is darker than the second."""
NOTABLE_AIRLESS_PERCENT = 5
"""The anatomy network's doubt beside healthy lungs reaches 4%, where the chest wall is as even as the phantom's."""


@dataclass(frozen=True)
class Doubts:
    not_graded_because: str | None
    warnings: list[str]


def check_plausibility(
    hu: Hounsfield,
    masks: Segmentation,
    spacing: Spacing,
    involvement: dict[str, float],
    volume_ml: dict[str, float],
    grade: Grade,
) -> Doubts:
    strides = [max(1, round(SAMPLE_MM / step)) for step in spacing]
    sample = tuple(slice(None, None, stride) for stride in strides)
    lungs, (z, y, x) = masks.lungs[sample], np.multiply(spacing, strides)
    clear = lungs * (masks.opacities[sample] == 0)
    density = {
        side.name.lower(): float(np.median(hu[sample][clear == side]))
        for side in Side
        if np.count_nonzero(clear == side) > LEAST_CLEAR_SHARE * np.count_nonzero(lungs)
    }
    reason = _airless_outside(masks, involvement, volume_ml, grade)
    if masks.may_miss_haze and grade is not Grade.SEVERE:
        reason = reason or _hazy_unmarked(density, inflation_of(lungs > 0, (z, y, x)))
    return Doubts(reason, [*_of_sides(masks.contradictions), *_of_density(density, volume_ml["total"])])


def _airless_outside(
    masks: Segmentation, involvement: dict[str, float], volume_ml: dict[str, float], grade: Grade
) -> str | None:
    grades = list(Grade)
    for side, doubtful_ml in masks.other_ml.get(OtherFinding.POSSIBLE_LUNG, {}).items():
        name = side.name.lower()
        at_most = (involvement[name] * volume_ml[name] + 100 * doubtful_ml) / (volume_ml[name] + doubtful_ml)
        possible = grade_of(at_most, 100 * doubtful_ml >= NOTABLE_AIRLESS_PERCENT * volume_ml[name])
        if grades.index(possible) > grades.index(grade):
            sentence = (
                "{volume_ml:.0f} mL beside the {side} lung's outline may be airless lung, which would make the grade "
                "{possible} rather than {grade}. It is drawn as uncertain tissue: call it pneumonia, or not lung."
            )
            return Notice("possible_lung", sentence, volume_ml=doubtful_ml, side=name, possible=possible, grade=grade)
    return None


def _hazy_unmarked(density: dict[str, float], inflation_cm2: float) -> str | None:
    densest_clear_hu = np.clip(MOST_TISSUE / inflation_cm2 - 1000, *HAZY_FROM_HU)
    if hazy := [name for name, own in density.items() if own > densest_clear_hu]:
        return (
            f"What is left unmarked of the {' and '.join(hazy)} lung is too dense for its size "
            f"({max(density.values()):.0f} HU). If that is even ground glass the grade is SeNCP, "
            "and it cannot be told here from a scan in expiration."
        )
    return None


def _of_sides(contradictions: tuple[Output, ...]) -> list[str]:
    if contradictions == (Output.MIRRORED,):
        return [
            "The heart lies on the right. Unless the patient has situs inversus, the scan is mirrored, "
            "and right and left are swapped."
        ]
    if found := " and ".join(name for name in contradictions if name is not Output.MIRRORED):
        return [f"By its header, the patient lies {found}. Right and left may be swapped."]
    return []


def _of_density(density: dict[str, float], lungs_ml: float) -> list[str]:
    dense = [
        name for name, own in density.items() if own > min(DENSE_LUNG_HU, min(density.values()) + UNEQUAL_DENSITY_HU)
    ]
    if not dense:
        return []
    if lungs_ml < SMALL_LUNGS_ML:
        return [
            "The lungs are small and dense, as in expiration. That can mimic ground glass or hide it: "
            "check the overlay."
        ]
    return [
        f"What is left unmarked of the {' and '.join(dense)} lung is unusually dense. If that is faint, diffuse "
        "ground glass and not a shallow breath, the involvement is too low: check the overlay."
    ]

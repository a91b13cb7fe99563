"""Checks on a whole chest's masks: those that withhold the grade, and those that only warn."""

from dataclasses import dataclass

import numpy as np

from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.analysis.image_quality import breathing_blur
from CovidScreenLib.core.notices import Notice, joined
from CovidScreenLib.core.resampling import every, strides_of
from CovidScreenLib.core.vocabulary import Grade, OtherFinding, Side
from CovidScreenLib.networks.segmenter.spec import inflation_of
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.anatomy import upright_axes
from CovidScreenLib.segmentation.segmenting import Segmentation

SAMPLE_MM = 3
"""The lungs' median density and their inflation need no finer sample."""
SMALL_LUNGS_ML = 3_000
"""About what an adult's lungs hold after breathing out."""
DENSE_LUNG_HU, UNEQUAL_DENSITY_HU = -740, 70
"""The median of clear lung lies near -850 HU in a full breath, and is about the same on both sides."""
LEAST_CLEAR_SHARE = 0.1
"""Of both lungs. Less is mostly the rim of the opacities, and says nothing of the clear lung."""
MOST_TISSUE = 59_000
"""HU above air, times inflation, which a breath does not change. Up to 52,000 in our clear lungs, and from 66,000 in
the same lungs with 200 HU of haze."""
HAZY_FROM_HU = (-760, -690)
"""Whatever the inflation: even haze is denser than the first, and our lowest inspiration is darker than the second."""
PRESSED_FROM_SHARE = 0.25
"""Of a lung's volume. So much fluid or air beside it makes it as small and dense as breathing out does."""
NOTABLE_NON_AERATED_PERCENT = 5
"""Uncertain tissue beside healthy lungs reaches 4%, where the chest wall is as even as the phantom's."""


@dataclass(frozen=True)
class Plausibility:
    not_graded_because: Notice | None
    warnings: list[Notice]


def check_plausibility(
    scan: Scan, masks: Segmentation, involvement: dict[str, float], volume_ml: dict[str, float], grade: Grade
) -> Plausibility:
    hu, spacing = scan.hu, scan.spacing
    strides = strides_of(spacing, SAMPLE_MM)
    sample = every(strides)
    lungs, (z, y, x) = masks.lungs[sample], np.multiply(spacing, strides)
    clear = lungs * (masks.opacities[sample] == 0)
    density = {
        side.name.lower(): float(np.median(hu[sample][clear == side]))
        for side in Side
        if np.count_nonzero(clear == side) > LEAST_CLEAR_SHARE * np.count_nonzero(lungs)
    }
    reason = _non_aerated_outside(masks, involvement, volume_ml, grade)
    if masks.may_miss_haze and grade is not Grade.SEVERE:
        free = {name: own for name, own in density.items() if not is_pressed(Side[name.upper()], masks, volume_ml)}
        reason = reason or _hazy_unmarked(free, inflation_of(lungs > 0, (z, y, x)))
    warnings = _of_density(density, volume_ml["total"])
    axes = upright_axes(masks.orientation_flags)
    if blur := breathing_blur(np.flip(hu, axes), np.flip(masks.lungs, axes), spacing, scan.source.slice_thickness_mm):
        return Plausibility(reason and joined([reason, blur]), [blur, *warnings])
    return Plausibility(reason, warnings)


def is_pressed(side: Side, masks: Segmentation, volume_ml: dict[str, float]) -> bool:
    return masks.pleural_ml[side] >= PRESSED_FROM_SHARE * volume_ml[side.name.lower()]


def _non_aerated_outside(
    masks: Segmentation, involvement: dict[str, float], volume_ml: dict[str, float], grade: Grade
) -> Notice | None:
    grades = list(Grade)
    for side, uncertain_ml in masks.other_ml.get(OtherFinding.POSSIBLE_LUNG, {}).items():
        name = side.name.lower()
        at_most = (involvement[name] * volume_ml[name] + 100 * uncertain_ml) / (volume_ml[name] + uncertain_ml)
        possible = grade_of(at_most, 100 * uncertain_ml >= NOTABLE_NON_AERATED_PERCENT * volume_ml[name])
        if grades.index(possible) > grades.index(grade):
            sentence = (
                "{volume_ml:.0f} mL beside the {side} lung's outline may be atelectasis or consolidation, which would "
                "make the grade {possible} rather than {grade}. It is drawn as uncertain tissue: call it pneumonia, "
                "or not lung."
            )
            return Notice("possible_lung", sentence, volume_ml=uncertain_ml, side=name, possible=possible, grade=grade)
    return None


def _hazy_unmarked(density: dict[str, float], inflation_cm2: float) -> Notice | None:
    densest_clear_hu = np.clip(MOST_TISSUE / inflation_cm2 - 1000, *HAZY_FROM_HU)
    if hazy := [name for name, own in density.items() if own > densest_clear_hu]:
        sentence = (
            "What is left unmarked of the {sides} lung is too dense for its size ({density_hu:.0f} HU). If that is "
            "even ground glass the grade is SeNCP, and it cannot be told here from a scan in expiration."
        )
        return Notice("unmarked_haze", sentence, sides=" and ".join(hazy), density_hu=max(density.values()))
    return None


def _of_density(density: dict[str, float], lungs_ml: float) -> list[Notice]:
    dense = [
        name for name, own in density.items() if own > min(DENSE_LUNG_HU, min(density.values()) + UNEQUAL_DENSITY_HU)
    ]
    if not dense:
        return []
    if lungs_ml < SMALL_LUNGS_ML:
        sentence = (
            "The lungs are small and dense, as in expiration. That can mimic ground glass or hide it: "
            "check the overlay."
        )
        return [Notice("expiration", sentence)]
    sentence = (
        "What is left unmarked of the {sides} lung is unusually dense. If that is faint, diffuse "
        "ground glass and not low inspiration, the involvement is too low: check the overlay."
    )
    return [Notice("dense_lung", sentence, sides=" and ".join(dense))]

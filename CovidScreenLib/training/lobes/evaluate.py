"""Scores a lobe model. A person that it was trained on is scored by the one fold that left them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.installation import SHIPPED_LOBES
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.resampling import blur, smooth_noise
from CovidScreenLib.core.vocabulary import Labels, Lobe, Side, Spacing
from CovidScreenLib.networks.lobes.graph import KIND
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.file_kinds import image_stem, is_image_file
from CovidScreenLib.scans.masks.reading import read_lobes
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.segmentation.lobes.estimate import LobesNotFound, LungSample
from CovidScreenLib.segmentation.lobes.finding import FoundLobes, find_lobes, lost_lobes
from CovidScreenLib.segmentation.lobes.painting import count_voxels
from CovidScreenLib.training.lobes.shapes import SIDE_OF_LOBE, label_files, read_lobe_map

SMOOTHING_MM = 5.0
PATCH_MM, PATCH_LEVELS = 35.0, (0.5, 2.0)
"""Simulated opacities are where smooth noise is over a level: from a third of the lungs to a fiftieth."""
LOBECTOMIES_A_LOBE = 25
REFILLED = (0.2, 0.6)
"""The share of the lost lobe's room that the rest of its lung swells into. Assumed, as is the next."""
TAKEN_BY_THE_OTHER_LUNG = (0.05, 0.25)
"""As the mediastinum shifts. The diaphragm and the ribs take what is left."""


class Evidence(StrEnum):
    OUTLINE = "outline"
    SMOOTHED = "smoothed outline"
    """With none of the grooves that separately drawn lobes leave along the fissures."""
    IMAGE = "outline and image"


@dataclass(frozen=True, eq=False)
class LobeScore:
    case: str
    evidence: Evidence
    dice: dict[Lobe, float]
    volumes_in_range: float
    involvements_in_range: float
    """Shares of the five lobes. The opacities are simulated."""
    false_alarm: bool
    """Whether a lung is said to have lost a lobe."""
    lobectomies_found: dict[Lobe, float]
    """The share of simulated ones."""


def evaluate_lobes(data: str | Path, model: str | Path | None = None, progress: Progress = silent) -> list[LobeScore]:
    """`data` is laid out as for training. Scans of the same names in its sub-folder `ct` are scored too."""
    files, loaded = label_files(Path(data)), read_model(model or SHIPPED_LOBES, KIND)
    scans = {image_stem(path): path for path in Path(data).glob("ct/*") if is_image_file(path)}
    scores: list[LobeScore] = []
    for number, file in enumerate(files):
        progress(number / len(files), "Scoring the lobes")
        try:
            scores += _scores_of(file, scans.get(image_stem(file)), loaded)
        except LobesNotFound as reason:
            raise Refusal("no_lobes", "{file}: {reason}", file=Private(file.name), reason=reason) from reason
    return scores


def _scores_of(file: Path, scan_file: Path | None, model: ModelFile) -> Iterator[LobeScore]:
    shape = read_lobe_map(file)
    left_out = model.provenance.get("left_out", ())
    folds = [fold for fold, unseen in enumerate(left_out) if shape.fingerprint in unseen]
    random = np.random.default_rng(int(shape.fingerprint, 16))
    sample = LungSample.of(shape.lungs, shape.spacing)
    truth, spacing = sample.like(shape.lobes), tuple(sample.steps)
    for evidence, lungs in ((Evidence.OUTLINE, sample.labels), (Evidence.SMOOTHED, _smoothed(sample.labels, spacing))):
        found = find_lobes(None, lungs, spacing, model=model, folds=folds)
        yield _score(shape.name, evidence, found, truth * (lungs > 0), spacing, random)
    if scan_file:
        scan = read_scan(scan_file)
        truth = read_lobes(file, scan)
        found = find_lobes(scan.hu, SIDE_OF_LOBE[truth], scan.spacing, model=model, folds=folds)
        yield _score(shape.name, Evidence.IMAGE, found, truth, scan.spacing, random)


def _smoothed(lungs: Labels, spacing: Spacing) -> Labels:
    right, left = (blur(lungs == side.value, spacing, SMOOTHING_MM) for side in Side)
    return (np.where(right > left, Side.RIGHT, Side.LEFT) * (right + left > 0.5)).astype(np.uint8)


def _score(
    case: str, evidence: Evidence, found: FoundLobes, truth: Labels, spacing: Spacing, random: np.random.Generator
) -> LobeScore:
    noise = smooth_noise(truth.shape, spacing, PATCH_MM, random)
    opacities = ((noise > random.uniform(*PATCH_LEVELS)) & (truth > 0)).astype(np.uint8)
    voxels, opaque = count_voxels(truth, opacities)
    lobe_ml = {lobe: voxels[lobe] * np.prod(spacing) / 1000 for lobe in Lobe}
    ranges = found.ranges(opacities)

    def is_noticed(lost: Lobe) -> bool:
        unseen = dict.fromkeys(found.seen, 0.0)
        return lost.side in lost_lobes(lungs_without(lost, lobe_ml, random), unseen, found.calibration)

    return LobeScore(
        case,
        evidence,
        dice=_dice(found.labels[truth > 0], truth[truth > 0]),
        volumes_in_range=_share([_within(lobe_ml[lobe], ranges[lobe].volume_ml) for lobe in Lobe]),
        involvements_in_range=_share(
            [_within(100 * opaque[lobe] / max(voxels[lobe], 1), ranges[lobe].involvement_percent) for lobe in Lobe]
        ),
        false_alarm=bool(found.lost_lobe),
        lobectomies_found={lobe: _share([is_noticed(lobe) for _ in range(LOBECTOMIES_A_LOBE)]) for lobe in Lobe},
    )


def _dice(found: NDArray, truth: NDArray) -> dict[Lobe, float]:
    both, of_found, of_truth = (
        np.bincount(own, minlength=len(Lobe) + 1) for own in (truth[found == truth], found, truth)
    )
    return {lobe: float(2 * both[lobe] / max(of_found[lobe] + of_truth[lobe], 1)) for lobe in Lobe}


def _within(value: float, span: tuple[float, float]) -> bool:
    return bool(span[0] <= value <= span[1])


def _share(outcomes: list[bool]) -> float:
    return sum(outcomes) / len(outcomes)


def lungs_without(lost: Lobe, lobe_ml: dict[Lobe, float], random: np.random.Generator) -> dict[Side, float]:
    volume_ml = {}
    for side in Side:
        swelling = random.uniform(*(REFILLED if side is lost.side else TAKEN_BY_THE_OTHER_LUNG))
        kept = sum(ml for lobe, ml in lobe_ml.items() if lobe.side is side and lobe is not lost)
        volume_ml[side] = kept + swelling * lobe_ml[lost]
    return volume_ml

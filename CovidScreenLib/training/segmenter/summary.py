"""What one method's scores say of pneumonia against none, of other findings and of the hard cases, in sentences."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.training.data.cases import Perturbation
from CovidScreenLib.training.evaluation.scores import auc
from CovidScreenLib.training.segmenter.scoring import Score

NEAR_POINTS = 8
NEAR_VOLUME_SHARE = 0.3
NOTABLE_ML = 5
"""Of a neighbouring organ that is marked as an opacity or a nodule."""


def summary_of(scores: Sequence[Score]) -> Iterator[str]:
    def of(perturbation: Perturbation | None) -> list[Score]:
        return [score for score in scores if score.perturbation is perturbation and not score.single_slice]

    coarse = [*of(Perturbation.COARSENED), *(score for score in of(None) if score.is_coarse)]
    for name, chests in (("as they are", of(None)), ("coarse or coarsened", coarse)):
        yield from (f"real chests, {name}: {sentence}" for sentence in _of_detection(chests))
    yield from _of_other_findings(of(None))
    for perturbation in (Perturbation.MILD, Perturbation.NON_AERATED, Perturbation.HAZE):
        if cases := of(perturbation):
            yield f"simulated {perturbation}: {_of_grades(cases)}"
    if effusions := of(Perturbation.EFFUSION):
        near = sum(_is_near(score.effusion_ml, score.true_effusion_ml) for score in effusions)
        yield (
            f"simulated effusion: {near} of {len(effusions)} within {NEAR_VOLUME_SHARE:.0%} of the volume; "
            f"up to {max(max(score.involvement) for score in effusions):.1f}% of a lung is marked as opacity"
        )
    yield from _of_free_air(of(Perturbation.PLEURAL_AIR), of(Perturbation.BULLA), of(None))
    if resliced := of(Perturbation.THICKNESS):
        yield f"simulated slice thickness: {_of_thicknesses(resliced)}"


def _of_detection(chests: list[Score]) -> Iterator[str]:
    for ill, name, right in ((True, "with pneumonia", "are graded so"), (False, "without", "are NOR")):
        if own := [score for score in chests if score.pneumonia is ill]:
            wrong = [score for score in own if score.grade is None or (score.grade == Grade.NOR) is ill]
            indeterminate = sum(score.is_indeterminate for score in own)
            counts = f"{len(own) - len(wrong)} of {len(own)} {name} {right} ({indeterminate} indeterminate)"
            yield "; ".join([counts, *(f"{score.case} {score.grade or 'not graded'}" for score in wrong)])
    ranked = [score for score in chests if score.pneumonia is not None and score.pneumonia_probability is not None]
    truth = np.array([score.pneumonia for score in ranked], bool)
    if truth.any() and not truth.all():
        by_network = auc(truth, np.array([score.pneumonia_probability for score in ranked]))
        by_extent = auc(truth, np.array([max(score.involvement) for score in ranked]))
        yield f"AUC {by_network:.3f} by the 3D-CNN and {by_extent:.3f} by involvement, in {len(ranked)} graded chests"


def _of_other_findings(chests: list[Score]) -> Iterator[str]:
    if lumps := [drawn for score in chests for drawn in score.lumps_drawn]:
        yield f"model-labelled nodules: {sum(lumps)} of {len(lumps)} are drawn"
    if checked := [score for score in chests if score.beside_the_lung_ml is not None]:
        over = [f"{s.case} {ml:.0f} mL" for s in checked if (ml := s.beside_the_lung_ml or 0) >= NOTABLE_ML]
        yield "; ".join([f"marked beside the lung: {NOTABLE_ML} mL or more in {len(over)} of {len(checked)}", *over])
    if outlined := [score for score in chests if score.effusion_dice is not None]:
        each = (
            f"{s.case} {s.effusion_ml} mL for {s.true_effusion_ml:.0f}, Dice {s.effusion_dice:.2f}" for s in outlined
        )
        yield f"real effusions: {'; '.join(each)}"


def _of_free_air(pneumothoraces: list[Score], bullae: list[Score], real: list[Score]) -> Iterator[str]:
    """A chest's own emphysema is taken off."""
    own_ml = {(score.collection, score.case): score.emphysema_ml or 0 for score in real}

    def added_emphysema(score: Score) -> float:
        return ((score.emphysema_ml or 0) - own_ml[score.collection, score.case]) / (score.true_air_ml or 1)

    if pneumothoraces:
        near = sum(_is_near(score.air_ml, score.true_air_ml) for score in pneumothoraces)
        yield (
            f"simulated pleural air: {near} of {len(pneumothoraces)} within {NEAR_VOLUME_SHARE:.0%} of the volume; "
            f"up to {max(map(added_emphysema, pneumothoraces)):.0%} of it counts as emphysema"
        )
    if bullae:
        kept = sum((score.air_ml or 0) < NEAR_VOLUME_SHARE * (score.true_air_ml or 0) for score in bullae)
        yield f"simulated bullae: {kept} of {len(bullae)} are not taken for pleural air"


def _is_near(found_ml: float | None, true_ml: float | None) -> bool:
    return abs((found_ml or 0) - (true_ml or 0)) <= NEAR_VOLUME_SHARE * (true_ml or 0)


def _of_grades(scores: list[Score]) -> str:
    order: list[str | None] = list(Grade)
    graded = [score for score in scores if score.grade]
    lower = sum(order.index(score.grade) < order.index(score.true_grade) for score in graded)
    near = sum(abs(max(s.involvement) - max(s.true_involvement or ())) <= NEAR_POINTS for s in scores)
    return f"of {len(scores)}, {len(graded)} are graded, {lower} too low; {near} are within {NEAR_POINTS} points"


def _of_thicknesses(scores: list[Score]) -> str:
    chests = [list(same) for _, same in groupby(scores, lambda score: (score.case, score.variant.split(",")[0]))]
    agree = sum(len({score.grade for score in same}) == 1 for same in chests)
    spread = max(max(lung) - min(lung) for same in chests for lung in zip(*(s.involvement for s in same), strict=True))
    return (
        f"{agree} of {len(chests)} chests keep their grade; a lung's involvement differs by up to {spread:.1f} points"
    )

"""Scoring the lung and opacity methods against reference masks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from CovidScreenLib.core.installation import SHIPPED_GRADER, SHIPPED_SEGMENTER
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.training.data.cases import Subject, find_cases, has_seen, readable_subjects
from CovidScreenLib.training.engine.run import Notify, models_in
from CovidScreenLib.training.segmenter.scoring import Method, Score, has_pneumonia, score
from CovidScreenLib.training.simulation.hard_cases import can_be_coarsened, coarsened
from CovidScreenLib.training.simulation.hard_cases import hard_cases as simulated_cases

GRADING_METHODS = (Method.LEARNED, Method.UNSUPERVISED)
"""The others are only baselines for the masks."""


def evaluate_segmenter(
    data: str | Path | Sequence[str | Path],
    model: str | Path | None = None,
    *,
    grader: str | Path | None = None,
    methods: Sequence[str] = (),
    hard_cases: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    notify: Notify = print,
) -> list[Score]:
    """Score each case by each method. If `model` is a training run's folder, a fold that never saw the case is used.

    Likewise for `grader`, the 3D-CNN; if all of its models saw the case, the masks decide. With `hard_cases`, each
    whole chest is also scored coarsened and, if it has no pneumonia, with simulated disease.
    """
    chosen = [Method(name) for name in methods or Method]
    models = models_in(Path(model or SHIPPED_SEGMENTER), "segmenter")
    graders = models_in(Path(grader or SHIPPED_GRADER), "grader")
    folders = [data] if isinstance(data, str | Path) else data
    cases, scores = [case for folder in folders for case in find_cases(Path(folder))], []
    for subjects in readable_subjects(cases, progress, notify):
        for subject in _with_hard_cases(subjects) if hard_cases else subjects:
            fair = [model for model in models if not has_seen(model, subject)]
            fair_grader = next((own for own in graders if not (fair and has_seen(own, subject))), None)
            for method in chosen:
                if subject.perturbation is None or method in GRADING_METHODS:
                    seen = method is Method.LEARNED and not fair
                    scores.append(score(subject, method, (fair or models)[0], seen, device, fair_grader))
    if not scores:
        raise Refusal("no_usable_images", "None of the scans in {data} can be read.", data=Path(folders[0]))
    return scores


def _with_hard_cases(subjects: list[Subject]) -> Iterator[Subject]:
    for subject in subjects:
        yield subject
        if has_pneumonia(subject) is not None and can_be_coarsened(subject):
            yield coarsened(subject)
        if subject.case.has_no_pneumonia:
            yield from simulated_cases(subject)

"""Scoring the lung and opacity methods against reference masks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.training.data.cases import Subject, find_cases, has_seen, readable_subjects
from CovidScreenLib.training.engine.run import Notify, models_in
from CovidScreenLib.training.segmenter.scoring import Method, Score, score
from CovidScreenLib.training.simulation.hard_cases import hard_cases as simulated_cases

GRADING_METHODS = (Method.LEARNED, Method.UNSUPERVISED)
"""The others are only baselines for the masks."""


def evaluate_segmenter(
    data: str | Path,
    model: str | Path | None = None,
    *,
    methods: Sequence[str] = (),
    hard_cases: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    notify: Notify = print,
) -> list[Score]:
    """Score each case by each method. If `model` is a training run's folder, a fold that never saw the case is used.

    With `hard_cases`, each whole healthy chest is also scored with simulated disease and at other resolutions.
    """
    chosen = [Method(name) for name in methods or Method]
    models = models_in(Path(model or SHIPPED_SEGMENTER), "segmenter")
    cases, scores = find_cases(Path(data)), []
    for subjects in readable_subjects(cases, progress, notify):
        for subject in _with_hard_cases(subjects) if hard_cases else subjects:
            fair = [model for model in models if not has_seen(model, subject)]
            for method in chosen:
                if subject.perturbation is None or method in GRADING_METHODS:
                    seen = method is Method.LEARNED and not fair
                    scores.append(score(subject, method, (fair or models)[0], seen, device))
    if not scores:
        raise Refusal("no_usable_images", "None of the scans in {data} can be read.", data=data)
    return scores


def _with_hard_cases(subjects: list[Subject]) -> Iterator[Subject]:
    for subject in subjects:
        yield subject
        if subject.case.healthy:
            yield from simulated_cases(subject)

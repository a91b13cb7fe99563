from collections.abc import Iterator, Sequence
from pathlib import Path

from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.training.data.cache import Notify, digest
from CovidScreenLib.training.data.cases import Subject, find_cases, readable_subjects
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
    models = _models(Path(model or SHIPPED_SEGMENTER))
    cases, scores = find_cases(Path(data)), []
    for subjects in readable_subjects(cases, progress, notify):
        for subject in _with_hard_cases(subjects) if hard_cases else subjects:
            fair = [model for model in models if not has_seen(model, subject.patient)]
            for method in chosen:
                if subject.hardship is None or method in GRADING_METHODS:
                    seen = method is Method.LEARNED and not fair
                    scores.append(score(subject, method, (fair or models)[0], seen, device))
    if not scores:
        raise Refusal(f"None of the scans in {data} can be read.")
    return scores


def has_seen(model: ModelFile, patient: str) -> bool:
    return digest(patient) in model.provenance.get("patient_digests", ())


def _with_hard_cases(subjects: list[Subject]) -> Iterator[Subject]:
    for subject in subjects:
        yield subject
        if subject.case.healthy:
            yield from simulated_cases(subject)


def _models(path: Path) -> list[ModelFile]:
    paths = [*path.glob("model.safetensors"), *sorted(path.glob("fold*/model.safetensors"))]
    return [read_model(file, "segmenter") for file in paths or [path]]

from collections.abc import Sequence
from pathlib import Path

from CovidScreenLib.errors import Refusal
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.progress import Progress, silent
from CovidScreenLib.resources import SHIPPED_SEGMENTER
from CovidScreenLib.training.cache import Notify, digest
from CovidScreenLib.training.segmenter.cases import find_cases
from CovidScreenLib.training.segmenter.scoring import Method, Score, score, subjects_of


def evaluate_segmenter(
    data: str | Path,
    model: str | Path | None = None,
    *,
    methods: Sequence[str] = (),
    device: str = "auto",
    progress: Progress = silent,
    notify: Notify = print,
) -> list[Score]:
    """Score each case by each method. If `model` is a training run's folder, a fold that never saw the case is used."""
    chosen = [Method(name) for name in methods or Method]
    models = _models(Path(model or SHIPPED_SEGMENTER)) if Method.LEARNED in chosen else []
    cases, scores = find_cases(Path(data)), []
    for done, case in enumerate(cases):
        progress(done / len(cases), f"Scoring {case.name}")
        try:
            subjects = list(subjects_of(case))
        except Refusal as refusal:
            notify(f"Skipped: {refusal}")
            continue
        for subject in subjects:
            for method in chosen:
                if method is Method.LEARNED:
                    fair = [model for model in models if not has_seen(model, subject.patient)]
                    scores.append(score(subject, method, (fair or models)[0], not fair, device))
                else:
                    scores.append(score(subject, method, None))
    if not scores:
        raise Refusal(f"None of the scans in {data} can be read.")
    return scores


def has_seen(model: ModelFile, patient: str) -> bool:
    return digest(patient) in model.provenance.get("patient_digests", ())


def _models(path: Path) -> list[ModelFile]:
    paths = [*path.glob("model.safetensors"), *sorted(path.glob("fold*/model.safetensors"))]
    return [read_model(file, "segmenter") for file in paths or [path]]

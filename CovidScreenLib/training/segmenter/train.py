"""Training a segmenter on a data folder, and measuring it on left-out patients."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from CovidScreenLib.analysis.grade import Accuracy
from CovidScreenLib.errors import Refusal
from CovidScreenLib.export.csv_table import write_table
from CovidScreenLib.networks.segmenter import WIDTHS
from CovidScreenLib.networks.weights import read_model, tensors_of, write_model
from CovidScreenLib.progress import Progress, portion, silent
from CovidScreenLib.training.cache import Notify, digest
from CovidScreenLib.training.segmenter.calibration import UNMEASURED, measured_accuracy
from CovidScreenLib.training.segmenter.cases import Case, find_cases
from CovidScreenLib.training.segmenter.fitting import fit_segmenter
from CovidScreenLib.training.segmenter.folds import folds_by_patient
from CovidScreenLib.training.segmenter.preparing import PHANTOMS, prepare_case, prepare_phantom, prepare_surroundings
from CovidScreenLib.training.segmenter.score_table import COLUMNS, case_rows, mean_rows
from CovidScreenLib.training.segmenter.scoring import Method, Score, score, subjects_of
from CovidScreenLib.training.segmenter.stacks import Stack
from CovidScreenLib.training.team import Team, join_team
from CovidScreenLib.version import __version__

EPOCHS = 60
MODEL = "model.safetensors"
PARTS_OF_ONE_SPLIT = 5
PREPARING_SHARE = 0.05


def train_segmenter(
    data: str | Path,
    out: str | Path,
    *,
    epochs: int = EPOCHS,
    folds: int | None = None,
    seed: int = 0,
    licence: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    notify: Notify = print,
) -> Path:
    """Train one model with a fifth of the patients left out; or, with `folds`, cross-validate and then use them all.

    The left-out patients set the model's detection limit and error range. Returns the model file.
    """
    out, team = Path(out), join_team(device)
    prepared = _prepare(Path(data), out / "cache", portion(progress, 0, PREPARING_SHARE), notify)
    labelled = {case: stack for case, stack in prepared.items() if case.is_labelled}
    extras = [stack for case, stack in prepared.items() if not case.is_labelled]
    extras += [prepare_phantom(number, out / "cache") for number in range(PHANTOMS)]
    run = _Run(labelled, extras, epochs, seed, licence, team)
    parts = folds_by_patient(list(labelled.values()), folds or PARTS_OF_ONE_SPLIT)
    if len(run.patients) < 2 or (folds and not all(parts)):
        raise Refusal(f"{data} has too few labelled patients ({len(run.patients)}) to leave some out for validation.")

    plan = {out / f"fold{number}": part for number, part in enumerate(parts)} if folds else {out: parts[0]}
    share = (1 - PREPARING_SHARE) / (folds + 1 if folds else 1)
    scores, models = [], {}
    for number, (folder, left_out) in enumerate((plan | {out: set()} if folds else plan).items()):
        start = PREPARING_SHARE + number * share
        models[folder] = run.fit(folder, left_out, portion(progress, start, start + share)), left_out
        if team.leads and left_out:
            progress(start + share, "Scoring the left-out patients")
            scores += run.validate(folder, *models[folder])
    if team.leads:
        if not any(score.healthy for score in scores):
            notify(
                f"No healthy chest was left out, so NOR gets a cautious limit of {UNMEASURED.detection_limit_percent}%."
            )
        write_table(out / "validation.csv", COLUMNS, [*case_rows(scores), *mean_rows(scores)])
        for folder, (tensors, left_out) in models.items():
            run.write(folder / MODEL, tensors, left_out, measured_accuracy(scores))
    team.wait()
    return out / MODEL


def _prepare(data: Path, cache: Path, progress: Progress, notify: Notify) -> dict[Case, Stack]:
    cases, prepared = find_cases(data), {}
    for done, case in enumerate(cases):
        progress(done / len(cases), f"Preparing {case.name}")
        try:
            if stack := prepare_case(case, cache) if case.is_labelled else prepare_surroundings(case, cache):
                prepared[case] = stack
        except Refusal as refusal:
            notify(f"Skipped {case.name}: {refusal}")
    if not any(case.is_labelled for case in prepared):
        raise Refusal(f"{data} has no usable scan with a mask of the same name in lungs/ or opacities/.")
    return prepared


@dataclass(frozen=True)
class _Run:
    prepared: dict[Case, Stack]
    extras: list[Stack]
    """Phantoms and lungless surroundings: they show no patient's lungs, and are never scored."""
    epochs: int
    seed: int
    licence: str | None
    team: Team

    @property
    def patients(self) -> set[str]:
        return {patient for stack in self.prepared.values() for patient in stack.patients}

    def fit(self, folder: Path, left_out: Collection[str], progress: Progress) -> dict:
        stacks = [*self.prepared.values(), *self.extras]
        return tensors_of(fit_segmenter(stacks, left_out, self.epochs, self.seed, folder, self.team, progress))

    def validate(self, folder: Path, tensors: dict, left_out: set[str]) -> list[Score]:
        path = folder / "uncalibrated.safetensors"
        self.write(path, tensors, left_out, UNMEASURED)
        model = read_model(path, "segmenter")
        path.unlink()
        return [
            score(subject, Method.LEARNED, model, device=self.team.device.type)
            for case, stack in self.prepared.items()
            if left_out.intersection(stack.patients)
            for subject in subjects_of(case)
            if subject.patient in left_out
        ]

    def write(self, path: Path, tensors: dict, left_out: set[str], accuracy: Accuracy) -> None:
        provenance = {
            "collections": sorted({case.collection for case in self.prepared}),
            "patient_digests": sorted(map(digest, self.patients - left_out)),
            "epochs": self.epochs,
            "seed": self.seed,
            "licence": self.licence,
            "version": __version__,
        }
        write_model(path, "segmenter", tensors, {"widths": list(WIDTHS), "accuracy": asdict(accuracy)}, provenance)

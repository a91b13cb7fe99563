"""Whether the review puts bad masks first: python -m Testing.benchmarks.review_order CHESTS.jsonl [MODEL DATA...]

MODEL is a segmenter, or a training run, of whose models one that never saw the patient is used. Patients that every
model saw are left out. DATA is laid out as for `train segmenter`. Each chest's findings and errors go to a line of
CHESTS.jsonl, which must be new. Given that file alone, they are ranked again by today's priority, with no analysis.
"""

import json
import sys
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.cohort.priority import priority_of
from CovidScreenLib.inputs import learned_methods
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.storage.results import findings_as_json, findings_from_json
from CovidScreenLib.training.data.cases import find_cases, has_seen, subjects_of
from CovidScreenLib.training.segmenter.scoring import dice
from CovidScreenLib.training.simulation.hard_cases import hard_cases

# A mask is bad if any of these holds. They were set before the first run.
MOST_ERROR_POINTS = 5
LEAST_OPACITY_DICE, JUDGED_FROM_ML = 0.5, 5
LEAST_LUNG_DICE = 0.9
MOST_MARKED_IF_CLEAR_PERCENT = 1

SHORTEST_CHEST_SLICES = 30
EVERY_NTH_HARD_CASE = 2
NEAR_MM = 10
DEGRADATIONS = {
    "noise of 150 HU": lambda hu, mm, random: hu + random.normal(0, 150, hu.shape),
    "slices of 15 mm": lambda hu, mm, random: ndimage.uniform_filter1d(hu, max(2, round(15 / mm[0])), 0),
    "moved by 12 mm": lambda hu, mm, random: (hu + np.roll(hu, round(12 / mm[1]), 1)) / 2,
    "blurred by 4 mm": lambda hu, mm, random: ndimage.gaussian_filter(hu, (0, 4 / mm[1], 4 / mm[2])),
    "80 HU too dense": lambda hu, mm, random: hu + 80,
}


@dataclass(frozen=True)
class Judged:
    case: str
    patient: str
    data: str
    kind: str
    variant: str
    true_percent: float
    true_ml: float
    opacity_dice: float
    lung_dice: float
    points_at_an_error: bool
    findings: dict

    @property
    def involvement(self):
        return self.findings["involvement_percent"]["total"]

    @property
    def is_bad(self):
        if abs(self.involvement - self.true_percent) > MOST_ERROR_POINTS or self.lung_dice < LEAST_LUNG_DICE:
            return True
        if self.true_ml < JUDGED_FROM_ML:
            return self.involvement > MOST_MARKED_IF_CLEAR_PERCENT
        return self.opacity_dice < LEAST_OPACITY_DICE


def chests(folder, models, turns):
    """Each whole chest as it is and degraded one way, and half the hard cases of each clear one. With a fair model."""
    for case in find_cases(folder):
        model = next((model for model in models if not has_seen(model, case)), None)
        if model is None or not (case.opacities or case.healthy):
            continue
        subject = next(subjects_of(case))
        if not is_whole(subject.scan):
            continue
        if case.healthy:
            subject = replace(subject, opacities=np.zeros(subject.scan.hu.shape, np.uint8))
        turn = next(turns)
        yield "as it is", subject, model
        yield "degraded", degraded(subject, turn), model
        if case.healthy:
            known = (hard for hard in hard_cases(subject) if hard.opacities is not None)
            for number, hard in enumerate(known, turn):
                if number % EVERY_NTH_HARD_CASE == 0:
                    yield "hard", hard, model


def is_whole(scan):
    return (
        len(scan.hu) >= SHORTEST_CHEST_SLICES
        and WorkingVolume.of(scan.hu, scan.spacing).continuity is Continuity.VOLUME
    )


def degraded(subject, turn):
    name, change = list(DEGRADATIONS.items())[turn % len(DEGRADATIONS)]
    hu = change(subject.scan.hu.astype(np.float32), subject.scan.spacing, np.random.default_rng(turn))
    return replace(subject, scan=replace(subject.scan, hu=hu.round().astype(np.int16)), variant=name)


def points_at_an_error(place, found, subject):
    """Whether a quarter of the lung around the place is labelled otherwise than in the reference."""
    if place is None:
        return False
    grid = found.scan.grid
    centre = np.linalg.solve(grid.steps, np.subtract(place, grid.origin))[::-1].round().astype(int)
    reach = np.ceil(NEAR_MM / np.array(found.scan.spacing)).astype(int)
    box = tuple(slice(max(0, at - by), at + by + 1) for at, by in zip(centre, reach, strict=True))
    lung = found.lungs[box] > 0
    true_lung = lung if subject.lungs is None else subject.lungs[box] > 0
    wrong = ((found.opacities[box] > 0) != (subject.opacities[box] > 0)) | (lung != true_lung)
    return bool(wrong.sum() >= max(1, (lung | true_lung).sum() / 4))


def judge(data, kind, subject, found):
    truth = subject.opacities > 0
    lung = (found.lungs if subject.lungs is None else subject.lungs) > 0
    return Judged(
        case=subject.case.name,
        patient=subject.patient,
        data=data,
        kind=kind,
        variant=subject.variant,
        true_percent=float(100 * truth.sum() / max(1, (lung | truth).sum())),
        true_ml=float(truth.sum() * np.prod(subject.scan.spacing) / 1000),
        opacity_dice=float(dice(found.opacities > 0, truth)),
        lung_dice=float(dice(found.lungs > 0, lung)),
        points_at_an_error=points_at_an_error(priority_of(found).place_lps_mm, found, subject),
        findings=findings_as_json(found),
    )


def report(judged):
    groups = {"all": judged}
    for own in judged:
        for name in (own.kind, f"{own.kind}, of {own.data}"):
            groups.setdefault(name, []).append(own)
    groups |= {f"{name}, graded": [own for own in group if own.findings["grade"]] for name, group in groups.items()}
    for name, group in sorted(groups.items()):
        bad = np.array([own.is_bad for own in group])
        line = f"{name}: {len(group)} chests of {len({own.patient for own in group})} patients, {bad.sum()} bad"
        if 0 < bad.sum() < len(bad):
            priorities = np.array([priority_of(findings_from_json(own.findings)).score for own in group])
            first, *_, last = np.array_split(bad[np.argsort(-priorities, kind="stable")], 4)
            line += (
                f"; AUC {roc_auc_score(bad, priorities):.2f}"
                f" (by involvement {roc_auc_score(bad, [own.involvement for own in group]):.2f})"
                f"; bad in the first quarter {first.sum()} of {len(first)}, in the last {last.sum()} of {len(last)}"
            )
        print(line)
    bad = [own for own in judged if own.is_bad]
    print(f"The doubtful place is at an error in {sum(own.points_at_an_error for own in bad)} of {len(bad)} bad masks.")


def models_in(path):
    paths = [*path.glob("model.safetensors"), *sorted(path.glob("fold*/model.safetensors"))]
    return [read_model(file, "segmenter") for file in paths or [path]]


def analyse(stored, model, folders):
    models, turns = models_in(model), count()
    with stored.open("x", encoding="utf-8") as file:
        for folder in folders:
            for kind, subject, fair in chests(folder, models, turns):
                found = analyze_scan(Inputs(subject.scan, learned_methods(fair), Options()))
                print(json.dumps(asdict(judge(folder.name, kind, subject, found))), file=file, flush=True)


def main(stored, model=None, *folders):
    if model:
        analyse(stored, model, folders)
    report([Judged(**json.loads(line)) for line in stored.read_text(encoding="utf-8").splitlines()])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

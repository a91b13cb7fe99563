"""A data folder, prepared for training, and its patients dealt into folds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.training.data.cases import LabelledCase, find_cases, was_trained_on
from CovidScreenLib.training.data.preparing import prepare_case, prepare_phantom
from CovidScreenLib.training.data.stacks import Stack, images_of
from CovidScreenLib.training.engine.run import Run

PHANTOMS = 6
TWINS_WITHIN_HU = 40
"""Two kernels of one scan differ by up to 13 HU in a part of the thumbnail, and two patients by over 150."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    prepared: dict[LabelledCase, Stack]
    phantoms: list[Stack]

    @classmethod
    def of(cls, data: Path, run: Run, scans: str | Path | None = None) -> "TrainingSet":
        cases, prepared = find_cases(data, scans), {}
        for done, case in enumerate(cases):
            run.progress(done / len(cases), f"Preparing {case.name}")
            try:
                prepared[case] = prepare_case(case, run.cache)
            except Refusal as refusal:
                run.notify(f"Skipped {case.name}: {refusal}")
        if not any(case.is_labelled for case in prepared):
            raise Refusal(
                "no_labelled_scans",
                "{data} has no usable scan with a mask of the same name in lungs/ or opacities/.",
                data=data,
            )
        joined = dict(zip(prepared, with_twins_joined(list(prepared.values())), strict=True))
        return cls(joined, [prepare_phantom(number, run.cache) for number in range(PHANTOMS)])

    @property
    def stacks(self) -> list[Stack]:
        return [*self.prepared.values(), *self.phantoms]

    @property
    def labelled_patients(self) -> set[str]:
        return {patient for case, stack in self.prepared.items() if case.is_labelled for patient in stack.patients}

    def parts(self, count: int, each_is_scored: bool) -> list[set[str]]:
        """The patients of each fold. Those who can be scored are dealt first, and so evenly."""
        labelled_first = sorted(self.prepared, key=lambda case: not case.is_labelled)
        parts = folds_by_patient([self.prepared[case] for case in labelled_first], count)
        labelled = self.labelled_patients
        if len(labelled) < 2 or (each_is_scored and not all(part & labelled for part in parts)):
            raise Refusal(
                "too_few_patients",
                "The data has too few labelled patients ({patients}) to leave some out for validation.",
                patients=len(labelled),
            )
        return parts

    @property
    def patients(self) -> set[str]:
        return {patient for stack in self.prepared.values() for patient in stack.patients}

    def provenance(self, left_out: Collection[str]) -> dict[str, list[str]]:
        return {"trained_on": images_of(self.prepared.values(), self.patients - set(left_out))}

    def seen_by(self, model: ModelFile) -> set[str]:
        """The patients of whom it has learnt."""
        stacks = self.prepared.values()
        return {patient for patient in self.patients if was_trained_on(model, patient, images_of(stacks, {patient}))}


def with_twins_joined(stacks: Sequence[Stack]) -> list[Stack]:
    """Two reconstructions of one scan are one patient, whatever their names."""
    joined: list[Stack] = []
    for stack in stacks:
        twins = (
            other
            for other in joined
            if stack.slice_mm and other.slice_mm
            if np.abs(np.subtract(stack.thumbnail, other.thumbnail)).max() < TWINS_WITHIN_HU
        )
        twin = next(twins, None)
        joined.append(replace(stack, patients=twin.patients[:1] * len(stack.patients)) if twin else stack)
    return joined


def folds_by_patient(stacks: Sequence[Stack], count: int) -> list[set[str]]:
    """Each collection's patients, dealt in turn. Unrelated slices go in blocks, in case neighbours share a patient."""
    fold_of: dict[str, int] = {}
    dealt: dict[str, int] = {}
    for stack in stacks:
        patients = [patient for patient in dict.fromkeys(stack.patients) if patient not in fold_of]
        if len(patients) > 1:
            fold_of |= {patient: index * count // len(patients) for index, patient in enumerate(patients)}
        elif patients:
            turn = dealt.setdefault(stack.collection, len(dealt))
            fold_of[patients[0]], dealt[stack.collection] = turn % count, turn + 1
    return [{patient for patient, own in fold_of.items() if own == fold} for fold in range(count)]

"""Annotated and simulated chests in the segmenter's folds, so that no fold knows another's patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.coverage import check_coverage
from CovidScreenLib.analysis.grade import grade_of
from CovidScreenLib.analysis.grader_channels import on_input_grid
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.classical.methods import Unsupervised
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.segmenting import Methods, segment
from CovidScreenLib.training.data.cache import Entry, Prepared, code_digest, digest, signature_of, store
from CovidScreenLib.training.grader.preparing import prepared_study
from CovidScreenLib.training.grader.simulated_chests import (
    NEGLIGIBLE_PERCENT,
    ROUND,
    Host,
    Simulated,
    simulate,
    worse_percent,
)
from CovidScreenLib.training.grader.studies import TRUTH, preparation_of
from CovidScreenLib.training.segmenter.cases import Case, find_cases, has_unrelated_slices
from CovidScreenLib.training.segmenter.preparing import prepare_case

REAL, SIMULATED = "real", "simulated"


def simulated_folds(
    data: Path,
    segmenters: Path,
    rounds: int,
    spec: InputSpec,
    cache: Path,
    seed: int,
    device: str,
    progress: Progress,
) -> list[list[Entry]]:
    """For each segmenter, the whole chests that it never saw: as they are, and in `rounds` of simulated disease.

    Their lesion texture is from patients that it never saw either, and their masks are its own, errors and all.
    """
    cases = [case for case in find_cases(data) if case.opacities or case.healthy]
    folds = [
        _Fold(read_model(path, "segmenter"), cases, cache) for path in sorted(segmenters.glob("*/model.safetensors"))
    ]
    if len(folds) < 2:
        raise Refusal(f"{segmenters} holds no folds. Make them with `covidscreen train segmenter --folds`.")
    entries: list[list[Entry]] = [[] for _ in folds]
    for number, case in enumerate(cases):
        homes = [index for index, fold in enumerate(folds) if fold.left_out(case.patient)]
        if len(homes) == 1:
            chest = _Chest(case, folds[homes[0]], spec, cache, device)
            for done, entry in enumerate(chest.entries(rounds, seed)):
                entries[homes[0]].append(entry)
                progress((number + done / (len(ROUND) * rounds + 1)) / len(cases), f"Simulating in {case.name}")
    if not all(entries):
        raise Refusal(f"Each fold of {segmenters} must leave out a whole chest of {data} that is annotated or healthy.")
    return entries


@dataclass(frozen=True, eq=False)
class _Fold:
    segmenter: ModelFile
    cases: Sequence[Case]
    cache: Path

    def left_out(self, patient: str) -> bool:
        return digest(patient) not in self.segmenter.provenance["patient_digests"]

    @cached_property
    def weights_digest(self) -> str:
        return digest([digest(array) for array in self.segmenter.tensors.values()])

    @cached_property
    def tiles(self) -> NDArray:
        stacks = [
            prepare_case(case, self.cache) for case in self.cases if case.opacities and self.left_out(case.patient)
        ]
        tiles = [s.tiles([z for z, patient in enumerate(s.patients) if self.left_out(patient)]) for s in stacks]
        if not sum(map(len, tiles)):
            raise Refusal(f"The patients that {self.segmenter.path} left out have no lesions to take texture from.")
        return np.concatenate(tiles)


@dataclass(frozen=True, eq=False)
class _Chest:
    case: Case
    fold: _Fold
    spec: InputSpec
    cache: Path
    device: str

    def entries(self, rounds: int, seed: int) -> Iterator[Entry]:
        file = self._file()
        facts = store(file, self._real)
        if facts["whole"]:
            yield self._entry(file, facts, REAL)
            for number in range(rounds * len(ROUND)):
                file = self._file(seed, number)
                yield self._entry(file, store(file, partial(self._simulated, seed, number)), SIMULATED)

    def _entry(self, file: Path, facts: dict, source: str) -> Entry:
        label = grade_of(facts["true_percent"], facts["true_percent"] > NEGLIGIBLE_PERCENT)
        return Entry(file, label, self.case.patient, source, facts)

    def _file(self, *place: int) -> Path:
        sources = [signature_of(path) for path in self.case.files]
        key = [code_digest(), self.fold.weights_digest, preparation_of(self.spec), sources, place]
        return self.cache / f"{digest(key)}.safetensors"

    @cached_property
    def _annotated(self) -> Simulated | None:
        """The scan and its reference masks, if it is a whole chest. The segmenter has no part in them."""
        scan, lungs, opacities = self.case.read()
        if has_unrelated_slices(lungs):
            return None
        marked = GivenOpacities(np.zeros(scan.hu.shape, np.uint8) if opacities is None else opacities)
        masks = segment(scan, Methods(Unsupervised() if lungs is None else GivenLungs(lungs), marked))
        if check_coverage(scan.hu, masks.lungs, scan.spacing).not_graded_because:
            return None
        return Simulated(scan, masks.lungs, masks.opacities > 0, [])

    @cached_property
    def _host(self) -> Host:
        """A pneumonia has faint patches that nobody outlined, so what the segmenter marks in one is healed too."""
        chest = self._annotated
        assert chest
        suspected = chest.diseased
        if worse_percent(chest.lungs, chest.diseased) > NEGLIGIBLE_PERCENT:
            suspected = segment(chest.scan, Methods.learned(self.fold.segmenter), self.device).opacities > 0
        return Host.of(chest.scan, chest.lungs, chest.diseased, suspected)

    def _real(self) -> Prepared:
        return ({}, {"whole": False}) if self._annotated is None else self._prepared(self._annotated)

    def _simulated(self, seed: int, number: int) -> Prepared:
        random = np.random.default_rng([seed, number, int(digest([self.case.collection, self.case.name]), 16)])
        return self._prepared(simulate(self._host, ROUND[number % len(ROUND)], self.fold.tiles, random))

    def _prepared(self, chest: Simulated) -> Prepared:
        inputs = inputs_with(self.fold.segmenter, chest.scan, self.device)
        masks = segment(chest.scan, inputs.methods, self.device)
        arrays, facts = prepared_study(self.spec, inputs, masks)
        arrays[TRUTH] = on_input_grid(self.spec, masks, chest.lungs * chest.diseased)
        true_percent = worse_percent(chest.lungs, chest.diseased)
        return arrays, facts | {"whole": True, "true_percent": true_percent, "traits": chest.traits}


def inputs_with(segmenter: ModelFile, scan: Scan, device: str) -> Inputs:
    return Inputs(scan, Methods.learned(segmenter), Options(device=device), segmenter)

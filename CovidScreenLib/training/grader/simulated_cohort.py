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
from CovidScreenLib.core.fingerprints import digest, fingerprint
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.inputs import learned_methods
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.segmentation.classical.methods import Unsupervised
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.segmenting import Methods, segment
from CovidScreenLib.training.data.cache import Entry, Prepared, code_digest, signature_of, store
from CovidScreenLib.training.data.cases import (
    Known,
    LabelledCase,
    find_cases,
    has_seen,
    has_unrelated_slices,
    was_trained_on,
)
from CovidScreenLib.training.data.preparing import prepare_case
from CovidScreenLib.training.data.stacks import Stack
from CovidScreenLib.training.grader.preparing import prepared_study
from CovidScreenLib.training.grader.simulated_chests import (
    NEGLIGIBLE_PERCENT,
    ROUND,
    Extent,
    HealedChest,
    SimulatedChest,
    simulate,
    worse_percent,
)
from CovidScreenLib.training.grader.studies import REAL, RESCANNED, SIMULATED, TRUTH, preparation_of


@dataclass(frozen=True)
class Simulation:
    spec: InputSpec
    rounds: int
    seed: int
    cache: Path
    device: str

    def folds(self, data: Path, segmenters: Path, progress: Progress) -> list[list[Entry]]:
        """For each segmenter, the whole chests that it never saw: as they are, and with simulated disease.

        Their lesion texture is from patients that it never saw either, and their masks are its own, errors and all.
        """
        cases = [case for case in find_cases(data) if case.opacities or case.has_no_pneumonia or _is_unoutlined(case)]
        paths = sorted(segmenters.glob("*/model.safetensors"))
        folds = [_SegmenterFold(read_model(path, "segmenter"), cases, self.cache) for path in paths]
        if len(folds) < 2:
            raise Refusal(
                "no_folds",
                "{folder} holds no folds. Make them with `covidscreen train segmenter --folds`.",
                folder=segmenters,
            )
        entries: list[list[Entry]] = [[] for _ in folds]
        for number, case in enumerate(cases):
            homes = [index for index, fold in enumerate(folds) if not has_seen(fold.segmenter, case)]
            if len(homes) == 1:
                chest = _CaseCopies(case, folds[homes[0]], self)
                for done, entry in enumerate(chest.entries()):
                    entries[homes[0]].append(entry)
                    share = done / (len(ROUND) * self.rounds + 1)
                    progress((number + share) / len(cases), f"Simulating in {case.name}")
        if not all(entries):
            raise Refusal(
                "empty_fold",
                "Each fold of {folder} must leave out a whole, labelled chest of {data}.",
                folder=segmenters,
                data=data,
            )
        return entries


@dataclass(frozen=True, eq=False)
class _SegmenterFold:
    segmenter: ModelFile
    cases: Sequence[LabelledCase]
    cache: Path

    @cached_property
    def weights_digest(self) -> str:
        return fingerprint(*self.segmenter.tensors.values())

    @cached_property
    def tiles(self) -> NDArray:
        stacks = [
            prepare_case(case, self.cache)
            for case in self.cases
            if case.opacities and not has_seen(self.segmenter, case)
        ]
        tiles = [stack.tiles(self._unseen_slices(stack)) for stack in stacks]
        if not sum(map(len, tiles)):
            raise Refusal(
                "no_lesion_texture",
                "The patients that {model} left out have no lesions to take texture from.",
                model=self.segmenter.path,
            )
        return np.concatenate(tiles)

    def _unseen_slices(self, stack: Stack) -> list[int]:
        slices = enumerate(zip(stack.patients, stack.images, strict=True))
        return [z for z, (patient, image) in slices if not was_trained_on(self.segmenter, patient, [image])]


@dataclass(frozen=True, eq=False)
class _CaseCopies:
    case: LabelledCase
    fold: _SegmenterFold
    simulation: Simulation

    def entries(self) -> Iterator[Entry]:
        file = self._file()
        facts = store(file, self._real)
        if facts["whole"]:
            yield self._entry(file, facts, REAL)
            for number in range(self.simulation.rounds * len(ROUND)):
                file, is_own = self._file(self.simulation.seed, number), ROUND[number % len(ROUND)] is Extent.OWN
                if is_own or not _is_unoutlined(self.case):
                    facts = store(file, partial(self._simulated, number))
                    yield self._entry(file, facts, RESCANNED if is_own else SIMULATED)

    def _entry(self, file: Path, facts: dict, source: str) -> Entry:
        label = grade_of(facts["true_percent"], facts["true_percent"] > NEGLIGIBLE_PERCENT or _is_unoutlined(self.case))
        return Entry(file, label, self.case.patient, source, facts)

    def _file(self, *place: int) -> Path:
        sources = [signature_of(path) for path in self.case.files]
        key = [code_digest(), self.fold.weights_digest, preparation_of(self.simulation.spec), sources, place]
        return self.simulation.cache / f"{digest(key)}.safetensors"

    @cached_property
    def _annotated(self) -> SimulatedChest | None:
        """The scan and its reference masks, if it is a whole chest. The segmenter draws them only if nobody has."""
        scan, lungs, opacities = self.case.read()
        if has_unrelated_slices(lungs):
            return None
        marked = GivenOpacities(np.zeros(scan.hu.shape, np.uint8) if opacities is None else opacities)
        methods = Methods(Unsupervised() if lungs is None else GivenLungs(lungs), marked)
        if _is_unoutlined(self.case):
            methods = learned_methods(self.fold.segmenter)
        masks = segment(scan, methods, self.simulation.device)
        if check_coverage(scan.hu, masks.lungs, scan.spacing).not_graded_because:
            return None
        return SimulatedChest(scan, masks.lungs, masks.opacities > 0, [])

    @cached_property
    def _host(self) -> HealedChest:
        """A pneumonia has faint patches that nobody outlined, so what the segmenter marks in one is healed too."""
        chest = self._annotated
        assert chest
        suspected = chest.diseased
        if self.case.opacities and worse_percent(chest.lungs, chest.diseased) > NEGLIGIBLE_PERCENT:
            suspected = segment(chest.scan, learned_methods(self.fold.segmenter), self.simulation.device).opacities > 0
        return HealedChest.of(chest.scan, chest.lungs, chest.diseased, suspected)

    def _real(self) -> Prepared:
        return ({}, {"whole": False}) if self._annotated is None else self._prepared(self._annotated)

    def _simulated(self, number: int) -> Prepared:
        own_seed = int(digest([self.case.collection, self.case.name]), 16)
        random = np.random.default_rng([self.simulation.seed, number, own_seed])
        return self._prepared(simulate(self._host, ROUND[number % len(ROUND)], self.fold.tiles, random))

    def _prepared(self, chest: SimulatedChest) -> Prepared:
        inputs = inputs_with(self.fold.segmenter, chest.scan, self.simulation.device)
        masks = segment(chest.scan, inputs.methods, self.simulation.device)
        arrays, facts = prepared_study(self.simulation.spec, inputs, masks)
        arrays[TRUTH] = on_input_grid(self.simulation.spec, masks, chest.lungs * chest.diseased)
        true_percent = worse_percent(chest.lungs, chest.diseased)
        return arrays, facts | {"whole": True, "true_percent": true_percent, "traits": chest.traits}


def _is_unoutlined(case: LabelledCase) -> bool:
    """A pneumonia with no mask. Its opacities are model-labelled, and it cannot be healed to host other disease."""
    return case.known is Known.PNEUMONIA and case.opacities is None


def inputs_with(segmenter: ModelFile, scan: Scan, device: str) -> Inputs:
    return Inputs(scan, learned_methods(segmenter), Options(device=device), segmenter)

"""How a batch was analysed, in words for a paper's methods."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.grade import MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT
from CovidScreenLib.analysis.wording import listed
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.storage.stored import ReviewState

HASH_DIGITS = 12
_METHODS = {
    "learned": "a neural network",
    "unsupervised": "thresholding and morphology",
    "paper": "the published thresholding recipe",
    "spcnn": "a simplified pulse-coupled neural network (SPCNN)",
    "user": "masks that were supplied",
}
_MODELS = {"segmenter": "segmenter", "anatomy": "anatomy network", "lobes": "lobe network", "grader": "3D-CNN"}
CITING = "To cite CovidScreen, its methods and its training data, see CITATION.cff and docs/methods.md."


def methods_paragraph(cases: Sequence[ReviewCase | RefusedCase], settings: Mapping[str, Any]) -> str:
    """From the results themselves, as reviewed ones may be of an earlier version or model than the last run's."""
    analysed = [case for case in cases if isinstance(case, ReviewCase)]
    if not analysed:
        return f"Of {_cases(len(cases))}, none could be analysed.\n"
    findings = [case.findings for case in analysed]
    sentences = [
        f"Chest CT scans were analysed with {_each(f'CovidScreen {own.version}' for own in findings)}.",
        *_of_masks(findings, settings),
        *_of_the_decision(findings),
        "Involvement is the share of a lung's volume that is opaque. The more involved lung gave the grade: "
        f"NOR with {_each(map(_rule_for_nor, findings))}, MiNCP up to {MILD_UP_TO_PERCENT}%, "
        f"MoNCP up to {MODERATE_UP_TO_PERCENT}% and SeNCP above.",
        *_of_lobes(findings),
        *_of_models(findings),
        *_of_counts(len(cases), analysed),
        _of_review(analysed),
    ]
    return f"{' '.join(sentences)}\n\n{CITING}\n"


def _of_masks(findings: list[Findings], settings: Mapping[str, Any]) -> Iterable[str]:
    if series := settings.get("series"):
        yield f"Of each DICOM study, series {series} was read."
    lungs, opacities = (_each(_METHODS[own.methods[mask]] for own in findings) for mask in ("lungs", "opacities"))
    if lungs == opacities:
        yield f"Lungs and opacities were outlined by {lungs}."
    else:
        yield f"The lungs were outlined by {lungs}, and the opacities by {opacities}."
    if "ground_glass_hu" in settings and any(own.methods["opacities"] == "spcnn" for own in findings):
        yield (
            f"SPCNN's thresholds were {settings['ground_glass_hu']:g} HU for ground glass "
            f"and {settings['consolidation_hu']:g} HU for consolidation."
        )


def _of_the_decision(findings: list[Findings]) -> Iterable[str]:
    if any(own.methods["opacities"] == "learned" and own.nodules is not None for own in findings):
        yield "A solitary nodule or mass did not count as opacity."
    if decided := sum(own.decided_by_network for own in findings):
        yield f"A 3D-CNN decided whether there was pneumonia in {_cases(decided)}."


def _rule_for_nor(findings: Findings) -> str:
    if findings.detection_limit_percent:
        return f"no opacity above the detection limit of {findings.detection_limit_percent:g}%"
    return "no pattern of pneumonia" if findings.accuracy["calibration"] else "no opacity"


def _of_lobes(findings: list[Findings]) -> Iterable[str]:
    lobes = [own.lobes for own in findings if own.lobes and own.lobes["by_lobe"]]
    if lobes:
        scored = sum(own["severity_score"] is not None for own in lobes)
        methods = _each(_METHODS[own.get("method") or "user"] for own in lobes)
        yield f"The lobes were outlined by {methods}, and gave a 25-point CT severity score in {_cases(scored)}."


def _of_models(findings: list[Findings]) -> Iterable[str]:
    used = [
        f"{words} {_each(own.models[role][:HASH_DIGITS] for own in findings if role in own.models)}"
        for role, words in _MODELS.items()
        if any(role in own.models for own in findings)
    ]
    if used:
        yield f"The models, by the first digits of their SHA-256, were: {'; '.join(used)}."


def _of_counts(total: int, analysed: list[ReviewCase]) -> Iterable[str]:
    kept = [case for case in analysed if case.state is not ReviewState.REJECTED]
    grades = Counter(case.findings.grade for case in kept)
    outcomes = {
        "could not be analysed": total - len(analysed),
        "had the result rejected in review": len(analysed) - len(kept),
        "could be measured but not graded": grades[None],
    }
    parts = [f"{count} {words}" for words, count in outcomes.items() if count]
    by_grade = listed([f"{grades[grade]} {grade}" for grade in Grade])
    yield f"Of {_cases(total)}, {listed([*parts, f'{len(kept) - grades[None]} received a grade'])} ({by_grade})."


def _of_review(analysed: list[ReviewCase]) -> str:
    states = Counter(case.state for case in analysed if not case.state.waits)
    if not states:
        return "No review of the masks was recorded."
    verdicts = (ReviewState.ACCEPTED, ReviewState.CORRECTED, ReviewState.REJECTED)
    counts = listed([f"{states[state]} {state}" for state in verdicts])
    overruled = sum(bool(case.findings.overruled) for case in analysed)
    by_reader = f" In {_cases(overruled)} the grade is the reader's own." if overruled else ""
    return f"The masks were reviewed in {states.total()} of the {_cases(len(analysed))} analysed: {counts}.{by_reader}"


def _each(values: Iterable[str]) -> str:
    """With its count, if they differ."""
    counts = Counter(values)
    if len(counts) == 1:
        return next(iter(counts))
    return listed([f"{value} ({_cases(count)})" for value, count in counts.most_common()])


def _cases(count: int) -> str:
    return "1 case" if count == 1 else f"{count} cases"

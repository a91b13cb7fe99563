"""Findings as sentences that can be pasted into a radiology report."""

import numpy as np

from CovidScreenLib.analysis.findings import (
    MOST_LESIONS,
    MOSTLY,
    SMALLEST_ML,
    Analysis,
    Findings,
    Lesion,
    Region,
    effusion_in_words,
)
from CovidScreenLib.analysis.grade import sizes_in_words
from CovidScreenLib.analysis.measurements import BY_KEY, Part
from CovidScreenLib.analysis.wording import corrections_in_words, listed
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.scans.scan import Scan

GRADE_NOTE = (
    "NCP stands for novel coronavirus pneumonia (COVID-19). The grade measures the extent of opacity, not its cause: "
    "a tumour, airless lung or another infection counts too."
)
PREDOMINANCE_RATIO = 1.5
_METHODS = {
    "learned": "neural network",
    "unsupervised": "unsupervised",
    "paper": "published threshold recipe",
    "spcnn": "SPCNN",
    "user": "mask given by the user",
}
_PREDOMINANCE = (
    {"periphery": "peripheral", "centre": "central"},
    {"back": "posterior", "front": "anterior"},
    {"upper": "upper-zone", "middle": "mid-zone", "lower": "lower-zone"},
)


def regions_of(findings: Findings) -> dict[tuple[str, str], Region]:
    return {(region["lung"], region["region"]): region for region in findings.regions}


def findings_paragraph(findings: Findings) -> str:
    return " ".join(findings_lines(findings))


def findings_lines(findings: Findings) -> list[str]:
    """The paragraph, broken so that each named opacity has a line. Those of an `Analysis` give their images."""
    if not findings.lung_volume_ml["total"]:
        return [f"Automated analysis found no lung, and gave no severity grade. {findings.not_graded_because}"]
    opening = [_volumes(findings), corrections_in_words(findings), _opacities(findings), _introduction(findings)]
    closing = [_effusion(findings), _score(findings), _verdict(findings)]
    return [" ".join(filter(None, opening)), *_named(findings), " ".join(filter(None, closing))]


def method_in_words(method: str) -> str:
    return _METHODS.get(method, method)


def masks_in_words(findings: Findings) -> str:
    methods = dict(findings.methods)
    if findings.lobes and findings.lobes["by_lobe"]:
        methods["lobes"] = findings.lobes["method"]
    if findings.edited and not findings.corrected:  # Release 0.1.0 recorded neither which, nor what drew them.
        return "The masks were corrected by hand."
    return " ".join(
        f"{mask.capitalize()}: {method_in_words(method)}{', corrected by hand' * (mask in findings.corrected)}."
        for mask, method in methods.items()
    )


def methods_sentence(findings: Findings) -> str:
    parts = [masks_in_words(findings)]
    parts += [f"{kind.capitalize()} model: SHA-256 {digest[:12]}." for kind, digest in findings.models.items()]
    if findings.smallest_lesions:
        parts.append(f"Ground glass is reliably found from {sizes_in_words(findings.smallest_lesions)}.")
    elif findings.detection_limit_percent:
        parts.append(f"Detection limit: {_limit(findings)} of a lung.")
    return " ".join([*parts, f"CovidScreen {findings.version}."])


def other_grades(findings: Findings) -> str:
    return " or ".join(grade for grade in findings.possible_grades if grade != findings.grade)


def _opacities(findings: Findings) -> str:
    """Whatever is coloured in the pictures is spoken of."""
    marked_ml = regions_of(findings)["total", "whole"]["opacity_ml"]
    if not marked_ml:
        if not findings.grade:
            return "Nothing is marked in the lung that was measured."
        limit = f" above the detection limit of {_limit(findings)}" if findings.detection_limit_percent else ""
        return f"No opacity is found in either lung{limit}."
    extent = f"{_shares(findings)}, in all {volume_in_words(marked_ml)}"
    if findings.grade not in (None, Grade.NOR) or any(lesion["confident"] for lesion in findings.lesions):
        return f"Opacities involve {extent}. {_pattern(findings)}"
    if not findings.lesions:
        return f"Only specks of under {SMALLEST_ML:g} mL each are marked. They cover {extent}."
    return f"Doubtful opacities are marked in {extent}."


def _introduction(findings: Findings) -> str | None:
    count, named = len(findings.lesions), len(named_lesions(findings))
    if count == named:
        return {0: None, 1: "There is one:"}.get(count, f"There are {count}:")
    return f"Of {count}{' or more' * (count == MOST_LESIONS)} opacities, the main ones are:"


def _named(findings: Findings) -> list[str]:
    scan = findings.scan if isinstance(findings, Analysis) else None
    return [
        f"({number}) {'' if lesion['confident'] else 'Marked, but doubtful: '}{lesion_in_words(lesion, scan)}."
        for number, lesion in enumerate(named_lesions(findings), 1)
    ]


def _effusion(findings: Findings) -> str | None:
    sides = effusion_in_words(findings.effusion_ml)
    return sides and f"There is a pleural effusion of {sides}."


def _score(findings: Findings) -> str | None:
    score = BY_KEY["severity_score"]
    if score.value(findings, Part.BOTH) is None:
        return None
    span = score.range_text(findings, Part.BOTH)
    return f"The CT severity score is {score.text(findings, Part.BOTH)} of 25" + (f" (range {span})." if span else ".")


def _limit(findings: Findings) -> str:
    return f"{findings.detection_limit_percent:g}%"


def _volumes(findings: Findings) -> str:
    right, left = findings.lung_volume_ml["right"], findings.lung_volume_ml["left"]
    return f"Automated analysis measured {right:.0f} mL of right lung and {left:.0f} mL of left lung."


def _shares(findings: Findings) -> str:
    shares = []
    for lung in ("right", "left"):
        percent = findings.involvement_percent[lung]
        if regions_of(findings)[lung, "whole"]["opacity_ml"]:
            figure = f"{percent:.1f}%" if round(percent, 1) else "under 0.1%"
            is_undetectable = 0 < percent <= findings.detection_limit_percent
            caveat = f" (below the detection limit of {_limit(findings)})" if is_undetectable else ""
            shares.append(f"{figure} of the {lung} lung{caveat}")
    return listed(shares or ["under 0.1% of each lung"])


def _pattern(findings: Findings) -> str:
    regions = regions_of(findings)
    ground_glass, consolidation = (regions["total", "whole"][key] for key in ("ground_glass_ml", "consolidation_ml"))
    share = ground_glass / (ground_glass + consolidation or 1)
    kind = "mixed ground glass and consolidation"
    if max(share, 1 - share) >= MOSTLY:
        kind = "mostly ground glass" if share >= MOSTLY else "mostly consolidation"
    volumes = f"{volume_in_words(ground_glass)} ground glass, {volume_in_words(consolidation)} consolidation"
    sentence = f"They are {kind} ({volumes})"
    if not findings.grade:
        return f"{sentence}."  # Zones of part of a chest are not the patient's zones.
    places = []
    for words in _PREDOMINANCE:
        *_, (second, _), (first, name) = sorted((regions["total", name]["involvement_percent"], name) for name in words)
        if first > PREDOMINANCE_RATIO * second:
            places.append(words[name])
    return f"{sentence}, with {listed(places or ['no regional'])} predominance."


def _verdict(findings: Findings) -> str:
    if findings.grade is None:
        return f"No severity grade is given. {findings.not_graded_because}"
    others = other_grades(findings)
    doubt = f"; within the method's uncertainty it could be {others}" if others else ""
    if findings.grade == Grade.NOR:
        return f"The severity grade is NOR{doubt}."
    return f"The severity grade, by extent and not cause, is {findings.grade} ({findings.grade_meaning}){doubt}."


MOST_NAMED = 3
"""As many as there are axial key images."""
WHOLE_ML_FROM = 10


def named_lesions(findings: Findings) -> list[Lesion]:
    """The largest. A confident one is always among them, if there is one, since the grade rests on it."""
    named = sorted(findings.lesions, key=lambda lesion: -lesion["volume_ml"])[:MOST_NAMED]
    confident = [lesion for lesion in findings.lesions if lesion["confident"]]
    if confident and confident[0] not in named:
        named[-1] = confident[0]
    return named


def lesion_in_words(lesion: Lesion, scan: Scan | None = None) -> str:
    """Release 0.1.0 stored no lobe, type or diameter."""
    facts = [f"{volume_in_words(lesion['volume_ml'])} in the {_place(lesion)}"]
    if kind := lesion["type"]:
        facts.append("mixed ground glass and consolidation" if kind == "mixed" else kind)
    if lesion["diameter_mm"]:
        facts.append(f"{lesion['diameter_mm']:g} mm across")
    if scan and (image := image_name(scan, int(scan.grid.voxel_at(lesion["position_lps_mm"])[0]))):
        facts.append(image)
    is_rated = not lesion["confident"] and lesion["confidence"] is not None
    return ", ".join(facts) + (f" ({lesion['confidence']:.0%} sure)" if is_rated else "")


def volume_in_words(ml: float) -> str:
    return f"{ml:.0f} mL" if ml >= WHOLE_ML_FROM else f"{ml:g} mL"


def image_name(scan: Scan, z: int) -> str | None:
    """By DICOM's image number, or else by the slice's place in the file. None where the source is not axial."""
    if (number := scan.image_number(z)) is not None:
        return f"image {number}"
    is_axial = np.abs(scan.input_grid.axes[:, 2]).argmax() == 2
    if scan.source.dicom_files or not is_axial:
        return None
    _, rows, columns = scan.hu.shape
    centre = scan.grid.position(np.array([z, rows // 2, columns // 2]))
    return f"slice {scan.input_grid.voxel_at(centre)[0] + 1}"


def _place(lesion: Lesion) -> str:
    if not lesion["lobe"]:
        return f"{lesion['lung']} lung"
    first, *others = lesion["lobe"], *lesion["other_lobes"]
    side = first.split()[0]
    lobes = [first, *(lobe.removeprefix(f"{side} ") for lobe in others)]
    return f"{listed(lobes)} {'lobes' if others else 'lobe'}"

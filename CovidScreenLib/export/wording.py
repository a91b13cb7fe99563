"""The body of a report in sentences: technique, findings, review and methods. The Impression is in `analysis`."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np

from CovidScreenLib.analysis.findings import MOST_LESIONS, SMALLEST_ML, Analysis, Findings, Lesion, Nodule
from CovidScreenLib.analysis.grade import sizes_in_words
from CovidScreenLib.analysis.impression import DEPTHS, SIDES, percent_in_words, place_of, predominant
from CovidScreenLib.analysis.wording import corrections_in_words, listed
from CovidScreenLib.scans.scan import Scan

GRADE_NOTE = (
    "NCP stands for novel coronavirus pneumonia (COVID-19), and Mi, Mo and Se for mild, moderate and severe: up to "
    "25%, up to 50% and more of the worse lung. The grade gives the extent of a pneumonia, not its cause."
)
NOT_ASSESSED = "Airways, vessels, lymph nodes, heart and bones are not assessed, and nodules can be missed."
MOST_NAMED = 3
"""Of the opacities, and of the nodules: as many as there are key images."""
WHOLE_ML_FROM = 10
_METHODS = {
    "learned": "neural network",
    "unsupervised": "unsupervised",
    "paper": "published threshold recipe",
    "spcnn": "SPCNN",
    "user": "mask given by the user",
}
_TYPES = {
    "ground glass": "ground-glass opacity",
    "consolidation": "consolidation",
    "mixed": "ground-glass opacity and consolidation",
    None: "opacity",
}
_REGIONS: tuple[Mapping[str, str | None], ...] = (
    DEPTHS,
    {"back": "posterior", "front": "anterior"},
    {"upper": "upper-zone", "middle": "mid-zone", "lower": "lower-zone"},
)


def technique_in_words(findings: Findings) -> str | None:
    if not (scan := findings.acquisition):
        return None
    thickness, spacing = scan["slice_thickness_mm"], f"{scan['slice_spacing_mm']:.3g}"
    facts = [f"{thickness:.3g} mm slices every {spacing} mm" if thickness else f"Slices every {spacing} mm"]
    facts += [f"{scan['pixel_mm']:.2g} mm pixels", *([f"kernel {scan['kernel']}"] if scan["kernel"] else [])]
    if scan["contrast"] is not None:
        facts.append("with contrast" if scan["contrast"] else "no contrast recorded")
    return f"{', '.join(facts)}."


def findings_paragraph(findings: Findings) -> str:
    return " ".join(findings_lines(findings))


def findings_lines(findings: Findings) -> list[str]:
    """The lungs, and then a line for each named opacity and nodule. Those of an `Analysis` give their images."""
    if not findings.lung_volume_ml["total"]:
        return []
    scan = findings.scan if isinstance(findings, Analysis) else None
    right, left = (findings.lung_volume_ml[side] for side in SIDES)
    lungs = [f"The right lung measures {right:.0f} mL and the left {left:.0f} mL.", _opacities(findings)]
    named = [lesion_in_words(lesion, scan) for lesion in named_lesions(findings)]
    named += [_nodule_in_words(nodule, scan) for nodule in named_nodules(findings)]
    return [
        " ".join(filter(None, [*lungs, _distribution(findings), _count(findings)])),
        *(f"({number}) {words}." for number, words in enumerate(named, 1)),
        " ".join(filter(None, [_uncertain_tissue(findings), NOT_ASSESSED])),
    ]


def named_lesions(findings: Findings) -> list[Lesion]:
    """The largest. A confident one is always among them, if there is one."""
    named = sorted(findings.lesions, key=lambda lesion: -lesion["volume_ml"])[:MOST_NAMED]
    confident = [lesion for lesion in findings.lesions if lesion["confident"]]
    if confident and confident[0] not in named:
        named[-1] = confident[0]
    return named


def named_nodules(findings: Findings) -> list[Nodule]:
    return (findings.nodules or [])[:MOST_NAMED]


def lesion_in_words(lesion: Lesion, scan: Scan | None = None) -> str:
    """Release 0.1.0 stored no lobe, type or diameter."""
    words = _described(_TYPES[lesion["type"]], lesion, scan)
    return words if lesion["confident"] else f"{words}; may not be pneumonia"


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


def review_in_words(findings: Findings) -> str:
    review = None
    if theirs := findings.assessment:
        review = f"Reviewed by {theirs['reader']} on {datetime.fromisoformat(theirs['time']):%Y-%m-%d at %H:%M}."
    sentences = list(filter(None, [review, corrections_in_words(findings)]))
    return " ".join(sentences) or "This is an automatic result."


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
    if findings.smallest_lesions:
        parts.append(f"Ground glass is reliably found from {sizes_in_words(findings.smallest_lesions)}.")
    elif findings.detection_limit_percent:
        parts.append(f"Detection limit: {_limit(findings)} of a lung.")
    parts += [f"{kind.capitalize()} model: SHA-256 {digest[:12]}." for kind, digest in findings.models.items()]
    return " ".join([*parts, f"CovidScreen {findings.version}."])


def _opacities(findings: Findings) -> str:
    """Whatever is coloured in the pictures is spoken of."""
    whole = findings.region("total", "whole")
    if not whole["opacity_ml"]:
        where = "either lung" if findings.measured_grade else "the lung that was measured"
        limit = f" above the detection limit of {_limit(findings)}" if findings.detection_limit_percent else ""
        return f"There is no ground-glass opacity or consolidation in {where}{limit}."
    volumes = {"ground glass": whole["ground_glass_ml"], "consolidation": whole["consolidation_ml"]}
    types = listed(f"{volume_in_words(ml)} of {name}" if ml else f"no {name}" for name, ml in volumes.items())
    subject = "Opacity involves" if findings.lesions else f"Specks of under {SMALLEST_ML:g} mL each cover"
    return f"{subject} {listed(_share(findings, side) for side in SIDES)}, with {types}."


def _share(findings: Findings, side: str) -> str:
    if not findings.region(side, "whole")["opacity_ml"]:
        return f"none of the {side} lung"
    percent = findings.involvement_percent[side]
    is_undetectable = 0 < percent <= findings.detection_limit_percent
    caveat = f" (below the detection limit of {_limit(findings)})" if is_undetectable else ""
    return f"{f'{percent:.1f}%' if round(percent, 1) else percent_in_words(percent)} of the {side} lung{caveat}"


def _distribution(findings: Findings) -> str | None:
    places = [place for regions in _REGIONS if (place := predominant(findings, regions))]
    return f"It has a {listed(places)} predominance." if places else None


def _count(findings: Findings) -> str | None:
    count = len(findings.lesions)
    if count <= MOST_NAMED:
        return None
    return f"Of {count}{' or more' * (count == MOST_LESIONS)} opacities, the main ones are:"


def _nodule_in_words(nodule: Nodule, scan: Scan | None) -> str:
    return f"{_described(nodule['kind'], nodule, scan)}; not counted as opacity"


def _described(kind: str, finding: Lesion | Nodule, scan: Scan | None) -> str:
    facts = [f"{kind.capitalize()} in the {place_of(finding)}"]
    facts += [f"{finding['diameter_mm']:g} mm across"] if finding["diameter_mm"] else []
    facts.append(volume_in_words(finding["volume_ml"]))
    if scan and (image := image_name(scan, int(scan.grid.voxel_at(finding["position_lps_mm"])[0]))):
        facts.append(image)
    return ", ".join(facts)


def _uncertain_tissue(findings: Findings) -> str | None:
    sides = [f"{ml} mL on the {side}" for side, ml in (findings.possible_lung_ml or {}).items() if ml]
    return f"Tissue that may be lung is drawn, and not measured as lung: {listed(sides)}." if sides else None


def _limit(findings: Findings) -> str:
    return f"{findings.detection_limit_percent:g}%"

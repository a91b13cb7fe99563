"""A result's Impression: the few sentences that the report, the panel, the command line and the SR all lead with.

Its terms are those of the Fleischner Society's glossary (Bankier et al., Radiology 2024), in the order of the RSNA's
statement on reporting COVID-19 (Simpson et al., Radiology: Cardiothoracic Imaging 2020).
"""

from collections.abc import Mapping

from CovidScreenLib.analysis.assessment import CO_RADS
from CovidScreenLib.analysis.findings import MOSTLY, Findings, Lesion, Nodule, rounded_ml
from CovidScreenLib.analysis.grade import MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT
from CovidScreenLib.analysis.wording import listed
from CovidScreenLib.core.vocabulary import Grade

SIDES = ("right", "left")
SEVERITY = {Grade.MILD: "mild", Grade.MODERATE: "moderate", Grade.SEVERE: "severe"}
PREDOMINANCE_RATIO = 1.5
"""Of one region's involvement to its counterpart's. Evenly spread disease differs by less between them."""
LEAST_SHARE_MENTIONED = 0.1
"""Of the opacity, for its second type. Vessels make about this much of pure ground glass read as consolidation."""
LEAST_INVOLVED_PERCENT = 1
"""Of a lung with no listed opacity, for it to count as involved: less is specks."""
LEAST_DISTRIBUTED_ML = 5
"""Less opacity has no distribution to speak of."""
EMPHYSEMA_FROM_PERCENT = 15
"""Below -950 HU. Studies count emphysema from 6 to 10%, but a deep breath in thin slices gives that much too."""
DEPTHS = {"periphery": "peripheral", "centre": None}
"""A large opacity on the pleura lies mostly beyond the periphery's few millimetres, so none is called central."""


def impression(findings: Findings) -> list[str]:
    if not findings.lung_volume_ml["total"]:
        return [*_verdict(findings), "No lung was found.", *_of_the_reader(findings)]
    pleural, negative = _pleura(findings)
    others = [*pleural, _nodules(findings), _emphysema(findings), *_lost_lobes(findings), negative]
    return [*_verdict(findings), *filter(None, others), *_of_the_reader(findings)]


def grade_in_words(grade: Grade) -> str:
    return f"{SEVERITY[grade]} ({grade})" if grade in SEVERITY else str(grade)


def is_indeterminate(findings: Findings) -> bool:
    return Grade.NOR in findings.possible_grades and len(findings.possible_grades) > 1


def percent_in_words(percent: float) -> str:
    if round(percent, 1) == 0:
        return "under 0.1%"
    return f"{percent:.1f}%" if round(percent, 1) < 10 else f"{percent:.0f}%"


def place_of(finding: Lesion | Nodule) -> str:
    """Such as "right lower and middle lobes"."""
    if not finding["lobe"]:
        return f"{finding['lung']} lung"
    first, others = finding["lobe"], dict(finding).get("other_lobes")
    side = first.split()[0]
    further = [lobe.removeprefix(f"{side} ") for lobe in others] if isinstance(others, list) else []
    return f"{listed([first, *further])} {'lobes' if further else 'lobe'}"


def predominant(findings: Findings, regions: Mapping[str, str | None]) -> str | None:
    """The word for the one of `regions` that is much the most involved.

    One opacity has a place and no predominance, and the zones of part of a chest are not the patient's.
    """
    is_little = findings.region("total", "whole")["opacity_ml"] < LEAST_DISTRIBUTED_ML
    if is_little or len(_lesions_described(findings)) < 2 or findings.measured_grade is None:
        return None
    *_, (second, _), (first, name) = sorted(
        (findings.region("total", own)["involvement_percent"], own) for own in regions
    )
    return regions[name] if first > PREDOMINANCE_RATIO * second else None


def _pleura(findings: Findings) -> tuple[list[str], str | None]:
    """What was found, and what was looked for and not found."""
    sentences, absent = [], []
    for name, by_side in (("pleural effusion", findings.effusion_ml), ("pneumothorax", findings.pneumothorax_ml)):
        found = {side: ml for side, ml in (by_side or {}).items() if ml}
        if len(found) == 1:
            ((side, ml),) = found.items()
            sentences.append(f"{side.capitalize()} {name}, about {rounded_ml(ml)} mL.")
        elif found:
            sides = listed(f"{rounded_ml(ml)} mL on the {side}" for side, ml in found.items())
            sentences.append(f"Bilateral {name}, about {sides}.")
        elif by_side is not None:
            absent.append(name)
    where = "" if findings.measured_grade else " in what was measured"
    return sentences, f"No {' or '.join(absent)} detected{where}." if absent else None


def _nodules(findings: Findings) -> str | None:
    """That there are none is never said, since only some nodules are found."""
    if not findings.nodules:
        return None
    largest, count = findings.nodules[0], len(findings.nodules)
    size, place = f"{largest['diameter_mm']:.0f} mm", place_of(largest)
    if count == 1:
        return f"Solitary {size} {largest['kind']} in the {place}."
    kinds = {"nodule": "nodules", "mass": "masses"}
    names = " or ".join(
        plural for kind, plural in kinds.items() if any(own["kind"] == kind for own in findings.nodules)
    )
    return f"{count} {names}, the largest {size} in the {place}."


def _verdict(findings: Findings) -> list[str]:
    grade, opacity = findings.grade, _opacity(findings)
    if grade is None:
        marked = [f"Marked in the lung that was measured: {opacity}."] if opacity else []
        return [f"Not graded. {findings.not_graded_because}", *marked]
    others = " or ".join(grade_in_words(other) for other in findings.possible_grades if other is not grade)
    if is_indeterminate(findings):
        verdict = f"Indeterminate for pneumonia: graded {grade_in_words(grade)}, but it could be {others}."
        score = _score(findings) if grade is not Grade.NOR else None
        return [verdict, *([_sentence(opacity, score)] if opacity else [])]
    if grade is Grade.NOR:
        return ["No pattern of pneumonia (NOR).", *([f"Marked, but not as pneumonia: {opacity}."] if opacity else [])]
    severity = grade_in_words(grade) + (f", bordering on {others}" if others else "")
    if not opacity:  # Only a reader gives such a grade.
        return [f"Pneumonia, {severity}; no opacity is marked."]
    return [_sentence(opacity, severity, _score(findings))]


def _sentence(*clauses: str | None) -> str:
    words = "; ".join(filter(None, clauses))
    return f"{words[0].upper()}{words[1:]}."


def _opacity(findings: Findings) -> str | None:
    """Such as "bilateral multifocal peripheral ground-glass opacity, 11% of the lungs". None if nothing is marked."""
    if not (marked_ml := findings.region("total", "whole")["opacity_ml"]):
        return None
    lesions, percent = _lesions_described(findings), findings.involvement_percent
    if findings.grade is Grade.NOR and len(lesions) > 1 and marked_ml < LEAST_DISTRIBUTED_ML:
        return f"{len(lesions)} small opacities, {_extent(findings)}"  # "Bilateral multifocal" would read as disease.
    sides = [
        side for side in SIDES if percent[side] >= LEAST_INVOLVED_PERCENT or any(own["lung"] == side for own in lesions)
    ]
    is_bilateral = len(sides) == len(SIDES)
    words = ["bilateral" * is_bilateral, _spread(findings, sides), predominant(findings, DEPTHS), _type(findings)]
    if len(sides) == 1:
        places = {place_of(lesion) for lesion in lesions}
        words.append(f"in the {places.pop() if len(places) == 1 else f'{sides[0]} lung'}")
    return f"{' '.join(filter(None, words))}, {_extent(findings)}"


def _lesions_described(findings: Findings) -> list[Lesion]:
    """An uncertain speck does not make one opacity multifocal or bilateral, and a sure one hides no larger opacity."""
    largest_sure_ml = max((own["volume_ml"] for own in findings.lesions if own["confident"]), default=-1)
    return [own for own in findings.lesions if own["confident"] or own["volume_ml"] > largest_sure_ml]


def _spread(findings: Findings, sides: list[str]) -> str:
    count, shares = len(_lesions_described(findings)), [findings.involvement_percent[side] for side in sides]
    if shares and max(shares) > MILD_UP_TO_PERCENT:
        return "diffuse" if min(shares) > MODERATE_UP_TO_PERCENT else "extensive"
    return "multifocal" if count > 1 or len(sides) > 1 else "focal" if count else "minimal"


def _type(findings: Findings) -> str:
    whole = findings.region("total", "whole")
    volumes = {"ground-glass opacity": whole["ground_glass_ml"], "consolidation": whole["consolidation_ml"]}
    main, second = sorted(volumes, key=lambda name: -volumes[name])
    share = volumes[second] / (sum(volumes.values()) or 1)
    if share > 1 - MOSTLY:
        return f"{main} and {second}"
    return f"{main} with some {second}" if share >= LEAST_SHARE_MENTIONED else main


def _extent(findings: Findings) -> str:
    """With the worse lung where that, and not the total, explains the grade."""
    percent = findings.involvement_percent
    worse = max(SIDES, key=lambda side: percent[side])
    words = f"{percent_in_words(percent['total'])} of {'the lungs' if findings.measured_grade else 'its volume'}"
    if any(percent["total"] <= bound < percent[worse] for bound in (MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT)):
        return f"{words} and {percent[worse]:.1f}% of the {worse} lung"
    return words


def _score(findings: Findings) -> str | None:
    return None if findings.severity_score is None else f"CT severity score {findings.severity_score} of 25"


def _emphysema(findings: Findings) -> str | None:
    percent = findings.density["total"].get("below_950_percent") if findings.density else None
    if percent is None or percent < EMPHYSEMA_FROM_PERCENT:
        return None
    return f"Low attenuation as in emphysema: {percent:.0f}% of the lung is below -950 HU."


def _lost_lobes(findings: Findings) -> list[str]:
    suspected = findings.lobes["lobe_loss_suspected"] if findings.lobes else []
    return [
        *(f"The {lobe} lobe has been removed, according to the reader." for lobe in findings.missing_lobes),
        *(f"The {side} lung may have lost a lobe: check for a lobectomy or lobar collapse." for side in suspected),
    ]


def _of_the_reader(findings: Findings) -> list[str]:
    """A category is only ever the reader's."""
    theirs, sentences = findings.assessment or {}, []
    if theirs.get("grade"):
        ours = findings.measured_grade or "none"
        sentences.append(f"The grade is the reader's (CovidScreen gave {ours}): {_with_full_stop(theirs['reason'])}")
    if theirs.get("co_rads") is not None:
        sentences.append(f"The reader's category is CO-RADS {theirs['co_rads']} ({CO_RADS[theirs['co_rads']]}).")
    if category := theirs.get("rsna"):
        words = "negative for pneumonia" if category == "negative" else f"{category} appearance"
        sentences.append(f"The reader's RSNA category is {words}.")
    if theirs.get("comment", "").strip():
        sentences.append(f"The reader's comment: {_with_full_stop(theirs['comment'])}")
    return sentences


def _with_full_stop(typed: str) -> str:
    words = " ".join(typed.split())
    return f"{words}." if words[-1].isalnum() else words

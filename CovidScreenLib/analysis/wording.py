"""Sentences that the report, the panel and the command line share, and a whole result in a few lines of text."""

from collections.abc import Iterable

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.measurements import BY_KEY, LUNGS, Part, parts_of
from CovidScreenLib.core.notices import Audience, Notice

INVOLVEMENT, VOLUME, SCORE = (BY_KEY[key] for key in ("involvement_percent", "volume_ml", "severity_score"))


def listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def density_caveat(findings: Findings) -> str | None:
    if not (findings.density and (scan := findings.acquisition)):
        return None
    kernel = f"kernel {scan['kernel']}" if scan["kernel"] else "an unknown kernel"
    slices = f"slices {scan['slice_spacing_mm']:g} mm apart, of unknown thickness"
    if scan["slice_thickness_mm"]:
        slices = f"{scan['slice_thickness_mm']:g} mm slices"
    return (
        "The emphysema figures (below -950 HU, 15th percentile) depend on kernel and slice thickness: "
        f"here {kernel} and {slices}."
    )


def fissures_in_words(findings: Findings) -> str | None:
    fissures = findings.lobes["fissures"] if findings.lobes else None
    if not fissures:
        return None
    sentences = []
    for state, words in (("seen", "seen"), ("estimated", "estimated from the lungs' shape")):
        if names := [name for name in fissures if fissures[name] == state]:
            sentences.append(f"The {listed(names)} {'fissures were' if len(names) > 1 else 'fissure was'} {words}.")
    return " ".join(sentences)


def corrections_in_words(findings: Findings) -> str | None:
    """Release 0.1.0 did not record which masks."""
    masks = [name.replace("_", " ") for name in findings.corrected] or ["masks"]
    return f"The {listed(masks)} were corrected by hand." if findings.edited else None


def summary(findings: Findings) -> str:
    lines = _main_lines(findings)
    if findings.probabilities:
        lines.append("3D-CNN: " + ", ".join(f"{name} {value:.0%}" for name, value in findings.probabilities.items()))
        lines.append(f"  {findings.probabilities_provenance}")
    return "\n".join([*lines, *(f"Warning: {_with_names(warning)}" for warning in findings.warnings)])


def in_short(findings: Findings) -> str:
    count = len(findings.warnings)
    return "\n".join(_main_lines(findings) + [f"{count} warning{'s' * (count > 1)}: see .warnings"] * bool(count))


def _main_lines(findings: Findings) -> list[str]:
    lines = findings.impression
    if findings.grade:
        lines.append(f"Grade: {findings.grade} ({findings.grade_meaning})")
    else:
        lines[0] = f"Not graded. {_with_names(findings.not_graded_because or '')}"
    for lung in LUNGS:
        line = f"{lung.label + ':':12}{INVOLVEMENT.text(findings, lung):>6} of {VOLUME.text(findings, lung)} involved"
        lines.append(line + _in_brackets(INVOLVEMENT.range_text(findings, lung)))
    return lines + _lobe_lines(findings)


def _with_names(notice: str) -> str:
    """The result names no file, so here is where the user learns which one is damaged."""
    return Notice.from_json(notice).worded(Audience.SHELL)


def _lobe_lines(findings: Findings) -> list[str]:
    if not findings.lobes:
        return []
    lobes = [f"{part.short} {INVOLVEMENT.text(findings, part)}" for part in parts_of(findings) if part.lobe]
    lines = [f"{'Lobes:':13}{', '.join(lobes)}"] if lobes else []
    if findings.lobes["severity_score"] is not None:
        span = _in_brackets(SCORE.range_text(findings, Part.BOTH))
        lines.append(f"{SCORE.label}: {SCORE.text(findings, Part.BOTH)} of 25{span}")
    elif findings.grade:
        lines.append(f"No {SCORE.label}. {findings.lobes['not_scored_because']}")
    return lines


def _in_brackets(span: str | None) -> str:
    return f" (range {span})" if span else ""

"""Sentences that the report, the panel and the command line share."""

from collections.abc import Iterable

from CovidScreenLib.analysis.findings import Findings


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

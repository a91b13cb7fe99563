from CovidScreenLib.analysis.findings import Findings


def summary(findings: Findings) -> str:
    lines = [
        f"Grade: {findings.grade} ({findings.grade_meaning})"
        if findings.grade
        else f"Not graded. {findings.not_graded_because}"
    ]
    for lung, name in (("right", "Right lung:"), ("left", "Left lung:"), ("total", "Both lungs:")):
        line = f"{name:12}{findings.involvement_percent[lung]:5.1f}% of {findings.lung_volume_ml[lung]:.0f} mL involved"
        if findings.involvement_range_percent:
            low, high = findings.involvement_range_percent[lung]
            line += f" (range {low:.1f} to {high:.1f}%)"
        lines.append(line)
    if findings.probabilities:
        lines.append("3D-CNN: " + ", ".join(f"{name} {value:.0%}" for name, value in findings.probabilities.items()))
        lines.append(f"  {findings.probabilities_provenance}")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in findings.warnings)])

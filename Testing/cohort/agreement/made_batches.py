"""Batches with chosen figures, made in an instant from a stored result."""

import csv
import json

from CovidScreenLib.analysis.grade import grade_of
from Testing.released.stored import json_of

COLUMNS = ["case", "status", "reason", "input", "grade", "right_percent", "left_percent", "total_percent"]
CASES = {
    "007": (0, 0, 0),
    "P2": (10, 4, 5),
    "Müller": (20, 12, 8),
    "p4": (22, 40, 13),
    "p5": (70, 50, 20),
    "p6": (0, 0, 0),
}
"""Right and left percent, and severity score: NOR, MiNCP, MiNCP, MoNCP, SeNCP and NOR."""


def make_batch(folder, cases=CASES, inputs=None):
    """A case of None is not graded."""
    (folder / ".batch").mkdir(parents=True)
    stored, rows = json_of("results/lobes/result.json"), [COLUMNS]
    for name, figures in cases.items():
        right, left, score = figures or (30, 30, None)
        content = stored | {
            "grade": grade_of(max(right, left), confident=bool(right or left)) if figures else None,
            "not_graded_because": None if figures else "Only part of the chest is in view.",
            "involvement_percent": {"right": right, "left": left, "total": (right + left) / 2},
            "lobes": stored["lobes"] | {"severity_score": score, "not_scored_because": "A lobe is missing."},
        }
        (folder / name).mkdir()
        (folder / name / "result.json").write_text(json.dumps(content))
        verdict = [content["grade"], *content["involvement_percent"].values()]
        rows.append([name, "analysed", "", (inputs or {}).get(name, f"{name}.nii.gz"), *verdict])
    with (folder / "cohort.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder

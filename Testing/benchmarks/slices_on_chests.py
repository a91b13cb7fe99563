"""How a CT slice model does on chests from other hospitals: python -m Testing.benchmarks.slices_on_chests DATA MODEL"""

import csv
import sys
from pathlib import Path

import numpy as np

from CovidScreenLib import classify
from CovidScreenLib.training.scores import auc


def main(data, model):
    with (data / "chests/cases.csv").open(encoding="utf-8") as table:
        known = {data / f"chests/{row['case']}.nii.gz": row["known"] for row in csv.DictReader(table)}
    known[data / "dicom/covid_P001"] = "COVID-19"
    studies, slices = [], []
    for path, finding in known.items():
        if path.name.startswith(("head_neck", "abdomen", "tumour_a0001_second")):
            continue
        result, covid = classify(path, model), finding.endswith("COVID-19")
        studies.append((covid, result.probabilities["covid"]))
        slices += [(covid, score.probabilities["covid"]) for score in result.curve]
        print(f"{path.name:30}{finding:32}{result.probabilities['covid']:.2f}")
    for name, rows in (("studies", studies), ("slices", slices)):
        covid, scores = map(np.array, zip(*rows, strict=True))
        hits, alarms = (f"{(scores[rows] > 0.5).sum()} of {rows.sum()}" for rows in (covid, ~covid))
        print(f"{name}: AUC {auc(covid, scores):.3f}; called COVID-19: {hits} with it, {alarms} without")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

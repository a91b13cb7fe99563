"""The histogram of each lung and lobe, as a table with a row for each Hounsfield unit."""

from pathlib import Path

import numpy as np

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.measurements import parts_of
from CovidScreenLib.analysis.tally import DENSITIES_HU
from CovidScreenLib.export.tables import write_table

HISTOGRAM = "histogram.csv"
DECIMALS = 6
"""Of a millilitre, so that even one voxel of a thin scan keeps its size."""


def write_histogram(analysis: Analysis, path: Path) -> None:
    """From the lowest density of the scale to the highest that the lungs hold."""
    scan = analysis.scan
    histogram = Histogram.of(scan.hu, analysis.lungs, analysis.opacities, analysis.lobe_labels, scan.spacing)
    count = np.flatnonzero(histogram.voxels.any((1, 2, 3))).max(initial=0) + 1
    columns = {"hu": DENSITIES_HU[:count].tolist()}
    for part in parts_of(analysis):
        if analysis.lobe_labels is not None or not part.lobe:
            volumes_ml = histogram.by_density(part)[:count] * histogram.voxel_ml
            columns[f"{part.in_columns}_ml"] = volumes_ml.round(DECIMALS).tolist()
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    write_table(path, list(columns), rows)

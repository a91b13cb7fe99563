"""A method's detection limit and error, from its scores on patients that it never saw."""

import math
from collections.abc import Sequence

import numpy as np

from CovidScreenLib.analysis.grade import Accuracy
from CovidScreenLib.training.segmenter.scoring import Score

SAFETY_FACTOR = 1.5
"""A few healthy chests understate the false positives of the next one."""
LOWEST_LIMIT_PERCENT = 0.5
COVERED_PERCENT = 90
UNMEASURED = Accuracy(detection_limit_percent=1.0, error_scale=2.0)
"""Cautious values for where the data has no healthy chest, or no case with both masks."""


def measured_accuracy(scores: Sequence[Score]) -> Accuracy:
    limit, scale = UNMEASURED.detection_limit_percent, UNMEASURED.error_scale
    if false_positives := [max(score.involvement) for score in scores if score.healthy]:
        limit = max(LOWEST_LIMIT_PERCENT, math.ceil(10 * SAFETY_FACTOR * max(false_positives)) / 10)
    errors = [
        abs(found - true) / math.sqrt(max(found, limit))
        for score in scores
        if score.true_involvement and not score.single_slice
        for found, true in zip(score.involvement[:2], score.true_involvement[:2], strict=True)
    ]
    if errors:
        scale = math.ceil(100 * np.percentile(errors, COVERED_PERCENT)) / 100
    return Accuracy(limit, scale)

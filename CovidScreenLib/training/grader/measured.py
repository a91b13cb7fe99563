from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from CovidScreenLib.analysis.grade import MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT
from CovidScreenLib.training.cache import Entry
from CovidScreenLib.training.metrics import Predictions
from CovidScreenLib.vocabulary import Grade


def measured_predictions(entries: Sequence[Entry], like: Predictions) -> Predictions:
    """The measured grade as a classifier. For the AUC, a class scores how deep inside its band the worse lung lies."""
    count = len(like.classes)
    percent, limit = np.array([[e.facts["worse_percent"], e.facts["detection_limit_percent"]] for e in entries]).T
    edges = [-np.inf, *[limit, MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT][: count - 1], np.inf]
    depths = np.stack([np.minimum(percent - edges[k], edges[k + 1] - percent) for k in range(count)], 1)
    decided = np.array([min(list(Grade).index(entry.facts["grade"]), count - 1) for entry in entries])
    return replace(like, scores=depths, decided=decided)

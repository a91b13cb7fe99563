"""CovidScreen's public API. Each name is imported on first use, because Slicer imports this at every start."""

import importlib
from typing import TYPE_CHECKING, Any

from CovidScreenLib.core.installation import __version__, require
from CovidScreenLib.core.notices import Refusal

if TYPE_CHECKING:
    from CovidScreenLib.api import Result, analyze, open_result
    from CovidScreenLib.classification.classify import classify
    from CovidScreenLib.cohort.agreement.agree import agree
    from CovidScreenLib.cohort.batch import run_batch
    from CovidScreenLib.cohort.review import open_review
    from CovidScreenLib.follow_up.compare import compare
    from CovidScreenLib.training.grader.evaluate import evaluate_grader
    from CovidScreenLib.training.grader.train import train_grader
    from CovidScreenLib.training.segmenter.evaluate import evaluate_segmenter
    from CovidScreenLib.training.segmenter.fine_tuning import fine_tune_segmenter
    from CovidScreenLib.training.segmenter.train import train_segmenter
    from CovidScreenLib.training.slices.evaluate import evaluate_slices
    from CovidScreenLib.training.slices.train import train_slices

_HOMES = {
    "Result": "api",
    "agree": "cohort.agreement.agree",
    "analyze": "api",
    "classify": "classification.classify",
    "compare": "follow_up.compare",
    "evaluate_grader": "training.grader.evaluate",
    "evaluate_segmenter": "training.segmenter.evaluate",
    "evaluate_slices": "training.slices.evaluate",
    "fine_tune_segmenter": "training.segmenter.fine_tuning",
    "open_result": "api",
    "open_review": "cohort.review",
    "run_batch": "cohort.batch",
    "train_grader": "training.grader.train",
    "train_segmenter": "training.segmenter.train",
    "train_slices": "training.slices.train",
}
__all__ = [
    "Refusal",
    "Result",
    "__version__",
    "agree",
    "analyze",
    "classify",
    "compare",
    "evaluate_grader",
    "evaluate_segmenter",
    "evaluate_slices",
    "fine_tune_segmenter",
    "open_result",
    "open_review",
    "run_batch",
    "train_grader",
    "train_segmenter",
    "train_slices",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name].startswith("training."):
        require("torch", "Training and evaluation")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

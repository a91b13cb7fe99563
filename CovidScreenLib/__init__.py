"""CovidScreen's public API. Each name is imported on first use, because Slicer imports this at every start."""

import importlib
from typing import TYPE_CHECKING, Any

from CovidScreenLib.errors import Refusal
from CovidScreenLib.version import __version__

if TYPE_CHECKING:
    from CovidScreenLib.api import Result, analyze

_HOMES = {
    "Result": "api",
    "analyze": "api",
}
__all__ = ["Refusal", "Result", "__version__", "analyze"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

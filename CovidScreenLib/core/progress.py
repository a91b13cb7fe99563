from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share of the work done, 0 to 1, and the name of the step that is running."""


def silent(fraction: float, step: str) -> None:
    """The `Progress` of a caller who does not want any."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """The `Progress` of a sub-task that takes `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + (end - start) * fraction, step)

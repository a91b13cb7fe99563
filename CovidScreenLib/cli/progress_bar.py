from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from CovidScreenLib.progress import Progress

QUIET_SECONDS = 1


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, which appears once the work has taken a noticeable time."""
    layout = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, delay=QUIET_SECONDS, miniters=0) as bar:

        def show(fraction: float, step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.update(min(fraction, 1.0) - bar.n)

        yield show

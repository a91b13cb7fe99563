"""What a command shows while it runs, and how it stops."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
from tqdm import tqdm

from CovidScreenLib.core.progress import Progress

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


def tell(sentence: str) -> None:
    """A line on standard error that does not break the progress bar."""
    with tqdm.external_write_mode():
        click.echo(sentence, err=True)


EXIT_STATUS = 128 + signal.SIGTERM
"""What a shell reports of a process that this signal ended."""


@contextmanager
def cleaning_up_when_terminated() -> Iterator[None]:
    """By default `kill` or a job scheduler ends Python at once, which would leave unfinished files behind."""
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_STATUS))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

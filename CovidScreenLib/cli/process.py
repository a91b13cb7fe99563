"""The command line as a process of its own, where the collector need not slow the imports or the exit."""

import atexit
import gc
import io
import sys

from CovidScreenLib.cli.main import main

ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000


def run() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write redirected output in its code page, which lacks most of the world's letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    main()

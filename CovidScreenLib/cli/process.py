"""The command line as a process of its own, where the collector need not slow the imports or the exit."""

import atexit
import gc

from CovidScreenLib.cli.main import main

ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000


def run() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    main()

"""Settings for a process that is ours alone. Importing torch is a third of an analysis, and these shorten it."""

import atexit
import gc
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from CovidScreenLib.cli.main import main

ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000
THREAD_TURN_SECONDS = 1e-4


def run() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    main()


@contextmanager
def importing_torch_meanwhile() -> Iterator[None]:
    """Import torch while the scan is decoded, which mostly happens outside the interpreter's lock."""

    def load() -> None:
        with suppress(Exception):  # the analysis imports it again, and reports any failure
            importlib.import_module("torch")

    usual_turn = sys.getswitchinterval()
    sys.setswitchinterval(THREAD_TURN_SECONDS)
    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield
    finally:
        thread.join()
        sys.setswitchinterval(usual_turn)

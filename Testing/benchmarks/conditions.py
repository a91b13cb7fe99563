"""What the timings assume."""

import compileall
import os
from pathlib import Path

import CovidScreenLib
from CovidScreenLib.cohort.running.pool import THREAD_LIMITS
from CovidScreenLib.core.threads import usable_cores


def as_installed():
    """The library compiled, as pip leaves it, and child processes free of a developer's tuning."""
    compileall.compile_dir(Path(CovidScreenLib.__file__).parent, quiet=1)
    for name in [name for name in os.environ if name in THREAD_LIMITS or name.startswith("MALLOC_")]:
        del os.environ[name]
    print(f"{usable_cores()} cores, under a load of {os.getloadavg()[0]:.1f} in the last minute", flush=True)

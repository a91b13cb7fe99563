"""Test the extension in a desktop Slicer: python -m Testing.desktop LAUNCHER [options for pytest]

It works on a copy of the installation, so the original keeps its packages and its settings.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PYTEST = f"""
import json, os, sys, traceback
status = 1
try:
    os.chdir({str(CHECKOUT)!r})
    tools, *arguments = json.loads(os.environ["COVIDSCREEN_DESKTOP_TESTS"])
    sys.path.append(tools)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    import pytest
    status = int(pytest.main(arguments))
except BaseException:
    traceback.print_exc()
sys.stdout.flush()
slicer.util.exit(status)
"""
TESTS = "Testing/desktop", "Testing/gui"


def copy_of(launcher, folder):
    """The copy's launcher. On macOS the installation is the bundle around it."""
    home = next((parent for parent in launcher.parents if parent.suffix == ".app"), launcher.parent)
    shutil.copytree(home, folder / home.name, symlinks=True)
    return folder / home.name / launcher.relative_to(home)


def run_in(launcher, script, **environment):
    command = [launcher, "--no-splash", "--disable-settings", "--ignore-slicerrc"]
    command += ["--additional-module-paths", CHECKOUT / "CovidScreen", "--python-script", script]
    environment["SLICER_BACKGROUND_THREAD_PRIORITY"] = "0"  # Or, on Linux, it yields to any other program.
    return subprocess.run(command, env=os.environ | environment, check=False).returncode


def main(launcher, *options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        launcher = copy_of(Path(launcher).resolve(), folder / "application")
        python = next((folder / "application").glob(f"**/bin/PythonSlicer{launcher.suffix}"))
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--target", folder / "tools", "pytest"], check=True)
        (folder / "run.py").write_text(PYTEST)
        arguments = [str(folder / "tools"), "-m", "desktop", "-p", "no:faulthandler", *(options or TESTS)]
        return run_in(launcher, folder / "run.py", COVIDSCREEN_DESKTOP_TESTS=json.dumps(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

import subprocess

import pytest
import slicer
from packaging.utils import parse_wheel_filename

from CovidScreenLib.gui.child_process import CHILD
from CovidScreenLib.gui.packages import REQUIREMENTS
from Testing.slicer_harness.common import MODULE

pytestmark = pytest.mark.desktop

BUNDLED_DEPENDENCIES = ("charset-normalizer", "numpy", "packaging", "pillow", "typing-extensions")


def test_the_first_use_downloads_under_40_mb(app, tmp_path):
    versions = app.packages.versions
    held = [f"{name}=={versions[name]}" for name in BUNDLED_DEPENDENCIES]
    slicer.util.executePythonModule("pip", ["download", "--quiet", "--dest", str(tmp_path), *REQUIREMENTS, *held])
    wheels = [wheel for wheel in tmp_path.iterdir() if parse_wheel_filename(wheel.name)[0] not in BUNDLED_DEPENDENCIES]
    megabytes = sum(wheel.stat().st_size for wheel in wheels) / 1e6
    print(f"The first use downloads {megabytes:.1f} MB.")
    assert len(wheels) >= len(REQUIREMENTS)
    assert megabytes < 40


def test_the_self_test_passes_in_a_bare_slicer_as_ctest_runs_it(app):
    CHILD.stop()
    app.packages.keep_only_bundled()
    code = f"import slicer.testing; slicer.testing.runUnitTest([{str(MODULE.parent)!r}], 'CovidScreen')"
    command = [slicer.app.launcherExecutableFilePath or slicer.app.applicationFilePath(), "--no-splash", "--testing"]
    command += ["--additional-module-paths", MODULE.parent, "--python-code", code]
    run = subprocess.run(command, env=slicer.util.startupEnvironment(), capture_output=True, text=True)
    printed = run.stdout + run.stderr
    assert (run.returncode, "test_phantom_gets_its_known" in printed) == (0, True), printed

"""Slicer's Python environment, and `slicer.packaging`. Installing a package links it in from the tests' own."""

import re
import shutil
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import slicer
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

LISTED = (Path(__file__).parent / "slicer_python_requirements.txt").read_text().partition("# What the panel")[0]
BUNDLED = re.findall(r"(?m)^([\w-]+)==", LISTED)


class Packages:
    """The child process can import only what Slicer bundles and what has been installed since."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        self._site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        self.keep_only_bundled()

    def keep_only_bundled(self):
        shutil.rmtree(self._site)
        self._site.mkdir()
        self.versions = {}
        for name in BUNDLED:
            self.install(name)

    def install(self, name):
        """Returns the packages that it needs and that were there already."""
        if (name := canonicalize_name(name)) in self.versions:
            return {name}
        package = metadata.distribution(name)
        self.versions[name] = package.version
        for entry in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (self._site / entry).exists():
                (self._site / entry).symlink_to(package.locate_file(entry))
        needs = _that_apply(package.requires or [])
        return {present for needed in needs for present in self.install(needed.name)}

    def pip_check(self, requirements):
        return not self._missing(requirements)

    def pip_ensure(
        self,
        requirements,
        constraints=None,
        prompt_install=True,
        prompt_restart=True,
        requester=None,
        skip_in_testing=True,
    ):
        """At its worst, pip upgrades every bundled package that a new one needs and that no constraint holds."""
        missing = self._missing(requirements)
        if not missing or (skip_in_testing and slicer.app.testingEnabled()):
            return
        if prompt_install and not slicer.util.confirmOkCancelDisplay(f"{len(missing)} packages need to be installed."):
            raise RuntimeError("User declined package installation")
        held = {Requirement(line).name for line in Path(constraints).read_text().splitlines()} if constraints else set()
        for requirement in missing:
            self.versions.pop(canonicalize_name(requirement.name), None)
        upgraded = {name for each in missing for name in self.install(each.name) if name in BUNDLED} - held
        self.versions |= dict.fromkeys(upgraded, "999")
        if upgraded and prompt_restart:
            assert not slicer.util.confirmYesNoDisplay("Would you like to restart now?"), "Slicer quit without saving"

    def _missing(self, requirements):
        return [
            requirement
            for requirement in _that_apply([requirements] if isinstance(requirements, str) else requirements)
            if (version := self.versions.get(canonicalize_name(requirement.name))) is None
            or not requirement.specifier.contains(version, prereleases=True)
        ]


def _that_apply(requirements):
    return [each for each in map(Requirement, requirements) if not each.marker or each.marker.evaluate({"extra": ""})]

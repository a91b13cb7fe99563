"""This installation: its version, the files that ship with it, and its optional packages."""

from importlib import import_module, metadata, util
from pathlib import Path

from CovidScreenLib.core.notices import Refusal

__version__ = "0.2.0"


_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds Resources inside the package; a checkout and a Slicer installation hold it beside the package.
RESOURCES = _PACKAGE / "Resources" if (_PACKAGE / "Resources").is_dir() else _PACKAGE.parent / "Resources"
SHIPPED_SEGMENTER = RESOURCES / "Models" / "segmenter.safetensors"
SHIPPED_GRADER = RESOURCES / "Models" / "grader.safetensors"
SHIPPED_LOBES = RESOURCES / "Models" / "lobes.safetensors"
SHIPPED_SLICES = RESOURCES / "Models" / "slices.safetensors"


OLDEST_TORCH = (2, 2)
MODULES_OF_EXTRA = {
    "torch": ("torch",),
    "dicom": ("highdicom",),
    "cohort": ("distributed",),
    "train": ("torch", "matplotlib", "sklearn"),
}


def missing_from(extra: str) -> str | None:
    """What `extra` lacks on this machine, in words, or None. Imports nothing, so it is quick."""
    for module in MODULES_OF_EXTRA[extra]:
        if util.find_spec(module) is None:
            return f"{module} is not installed"
        if module == "torch":
            try:
                version = metadata.version("torch")
            except metadata.PackageNotFoundError:  # An installation that was cut short leaves only the folder.
                return "torch is not completely installed"
            if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_TORCH:
                return f"torch {version} is older than {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]}"
    return None


def trouble_with_torch() -> str | None:
    """Why torch cannot be used, in words, or None. Imports it, so it is slow."""
    if missing := missing_from("torch"):
        return missing
    try:
        # A torch that was built for another numpy fails only here.
        import_module("torch").zeros(1).numpy()
    except Exception as error:  # A broken installation raises anything, most often OSError for a library.
        return f"torch fails to load ({type(error).__name__})"
    return None


def require(extra: str, purpose: str) -> None:
    missing = missing_from(extra)
    if not missing and "torch" in MODULES_OF_EXTRA[extra]:
        missing = trouble_with_torch()
    if missing:
        sentence = "{purpose} cannot run: {missing}. Install CovidScreen with its '{extra}' extra."
        raise Refusal("missing_extra", sentence, purpose=purpose, missing=missing, extra=extra)

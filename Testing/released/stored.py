"""What each release wrote. Tests that write work on a copy."""

import json
import shutil
from pathlib import Path

import SimpleITK as sitk

STORED = Path(__file__).parent / "0.1.0"
STORED_2 = Path(__file__).parent / "0.1.0-712be70"
"""Its results, comparisons, batch records, scenes and models are of format 2."""
STORED_3 = Path(__file__).parent / "0.2.0"
"""Those are of format 3, and a reader's work is a history."""
CHEST = STORED / "chest.nii.gz"


def write_cohort(folder):
    """The scans of the batches in STORED_2 and STORED_3. Each has voxels of its own."""
    (folder / "site").mkdir(parents=True)
    chest = sitk.ReadImage(CHEST)
    for offset_hu, name in enumerate(["accepted", "corrected", "rejected", "lobes"]):
        sitk.WriteImage(chest + offset_hu, folder / f"{name}.nii.gz")
    sitk.WriteImage(chest[:, :, 20:], folder / "site/half.nii.gz")
    (folder / "broken.nii").write_text("not a scan")
    return folder


def copy_of(name, folder, release=STORED):
    return shutil.copytree(release / name, folder)


def json_of(name, release=STORED):
    return json.loads((release / name).read_bytes())


def lost(stored, opened, place=""):
    """The places of all that `stored` holds and `opened` lacks or has changed. New keys are welcome."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        pairs = {key: (value, opened.get(key, ...)) for key, value in stored.items() if key != "format"}
    elif isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        pairs = dict(enumerate(zip(stored, opened, strict=True)))
    else:
        return [] if stored == opened else [place]
    return [where for key, pair in pairs.items() for where in lost(*pair, f"{place}/{key}")]

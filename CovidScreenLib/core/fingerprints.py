"""Digests by which content is known again. A fingerprint is made of voxels alone, so it names nobody."""

import hashlib
import json
from pathlib import Path

import numpy as np

LENGTH = 16
"""Hexadecimal digits. Among a million scans, two share a fingerprint once in 37 million archives."""


def fingerprint(*arrays: np.ndarray) -> str:
    """Of an image's voxels, and of any further arrays, such as its grid. Stored models hold these: never change it."""
    content = hashlib.sha256()
    for array in arrays:
        content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()[:LENGTH]


def digest(settings: object) -> str:
    """Of anything that JSON can hold. Never store one of a name or a patient ID: a guess can be checked against it."""
    return hashlib.sha256(json.dumps(settings, default=str).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""What tells one image from another, whatever its file is called and whichever format holds it.

A reader's work is filed under its scan's fingerprint, so a change to this function needs a migration.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

DIGITS = 24
"""Hexadecimal. 96 bits never collide by accident, and keep file names short."""
STEPS_A_MM = 100
"""Formats store geometry in single or double precision, which agree far more closely than this."""
ROUNDS_UP_AT = 0.618
"""Scanners give round numbers such as 0.625 mm, which must not lie where the precision decides the rounding."""


def fingerprint(pixels: NDArray, geometry: NDArray | None = None) -> str:
    """Of an array's shape and values, and of any lengths in millimetres that place it. It reveals nothing of them."""
    digest = hashlib.sha256(np.array(pixels.shape, "<i8").tobytes())
    if geometry is not None:
        digest.update(np.floor(geometry * STEPS_A_MM + 1 - ROUNDS_UP_AT).astype("<i8").tobytes())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:DIGITS]

"""A small phantom with disease in the right lung only, and ways to compare a scan with it."""

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.core.notices import Audience
from CovidScreenLib.core.vocabulary import Lobe
from CovidScreenLib.scans.phantom import make_phantom

PHANTOM = make_phantom(right_percent=15, spacing=(10.0, 4.0, 5.0))


def in_the_shell(notices):
    return [notice.worded(Audience.SHELL) for notice in notices]


def image_of(hu):
    return PHANTOM.grid.image(hu)


def rotated(image, degrees):
    """The same voxels, turned about the patient's origin."""
    turn = np.reshape(sitk.Euler3DTransform((0, 0, 0), *np.radians(degrees)).GetMatrix(), (3, 3))
    image = sitk.Image(image)
    image.SetOrigin(turn @ image.GetOrigin())
    image.SetDirection((turn @ np.reshape(image.GetDirection(), (3, 3))).ravel())
    return image


def assert_same_place(grid, expected, within=1e-3):
    assert grid.size == expected.size
    for field in ("spacing", "origin", "direction"):
        np.testing.assert_allclose(getattr(grid, field), getattr(expected, field), atol=within)


def assert_is_phantom(scan):
    np.testing.assert_array_equal(scan.hu, PHANTOM.hu, strict=True)
    assert scan.hu.flags.c_contiguous
    assert_same_place(scan.grid, PHANTOM.grid)
    assert scan.defects == ()


def on_phantom_grid(image):
    """By ITK, which knows nothing of our geometry code."""
    return sitk.GetArrayFromImage(sitk.Resample(image, PHANTOM.image, sitk.Transform(), sitk.sitkNearestNeighbor))


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def lobes_of(lungs):
    """Lobes stacked like storeys."""
    height = np.linspace(0, 1, len(lungs))[:, None, None]
    right = np.select([height > 0.6, height > 0.4], [Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE], Lobe.RIGHT_LOWER)
    left = np.where(height > 0.5, Lobe.LEFT_UPPER, Lobe.LEFT_LOWER)
    return np.choose(lungs, [0, right, left]).astype(np.uint8)


def numbered(lobes, first=1):
    """In lungmask's and TotalSegmentator's order: left upper, left lower, right upper, right middle, right lower."""
    return np.array([0, *range(first, first + 5)], np.uint8)[lobes]

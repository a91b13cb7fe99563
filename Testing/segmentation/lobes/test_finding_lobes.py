from functools import cache

import numpy as np
import pytest

from CovidScreenLib.core.vocabulary import Lobe, Side
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.segmentation.lobes.estimate import LobesNotFound
from CovidScreenLib.segmentation.lobes.fissures import Fissure, to_plane
from CovidScreenLib.segmentation.lobes.painting import paint_lobes
from CovidScreenLib.training.lobes.shapes import SIDE_OF_LOBE
from Testing.phantoms import dice, find_lobes, phantom

SPACING = (2.5, 2.0, 2.0)
DISPLACED_MM = {Fissure.RIGHT_OBLIQUE: 14, Fissure.HORIZONTAL: 16, Fissure.LEFT_OBLIQUE: -20}


@cache
def lungs():
    return phantom().lungs.repeat(2, 0)


@cache
def estimate():
    return find_lobes(None, lungs(), SPACING)


@cache
def true_fissures():
    """Well away from the estimate, and waved."""
    surfaces = {fissure: trace.surface for fissure, trace in estimate().traces.items()}
    return {f: s.raised(DISPLACED_MM[f] + 5 * np.sin(s.along_knots / 35)[:, None]) for f, s in surfaces.items()}


@cache
def true_lobes():
    return paint_lobes(lungs(), SPACING, true_fissures())


@cache
def distance_to_fissures():
    z, y, x = (np.arange(count) * step for count, step in zip(lungs().shape, SPACING, strict=True))
    nearest = np.full(lungs().shape, np.inf, np.float32)
    for fissure, surface in true_fissures().items():
        along, height = to_plane(surface.slope, z[:, None], y)
        above = height[..., None] - surface.on_grid(along.ravel(), x).reshape(nearest.shape)
        parted = np.isin(true_lobes(), [*fissure.lobes_above, fissure.lobe_below])
        nearest[parted] = np.minimum(nearest, np.abs(above))[parted]
    return nearest


def image(plate_hu=0, vessels=False):
    random, distance = np.random.default_rng(0), distance_to_fissures()
    hu = -850 + 15 * random.standard_normal(distance.shape, np.float32) + plate_hu * np.exp(-((distance / 1.5) ** 2))
    hu += 300 * vessels * ((random.random(distance.shape, np.float32) < 0.04) & (distance > 6))
    return np.where(lungs() > 0, hu, 40).astype(np.int16)


@cache
def traced():
    return find_lobes(image(plate_hu=70, vessels=True), lungs(), SPACING)


def worst_dice(labels, truth):
    return min(dice(labels == lobe.value, truth == lobe.value) for lobe in Lobe)


def test_the_lobes_fill_the_lungs_and_lie_as_lobes_do():
    assert np.array_equal(SIDE_OF_LOBE[estimate().labels], lungs())
    z, y, _ = ({lobe: np.nonzero(estimate().labels == lobe.value)[axis].mean() for lobe in Lobe} for axis in range(3))
    assert z[Lobe.RIGHT_UPPER] > max(z[Lobe.RIGHT_MIDDLE], z[Lobe.RIGHT_LOWER])
    assert y[Lobe.RIGHT_MIDDLE] < y[Lobe.RIGHT_UPPER] < y[Lobe.RIGHT_LOWER]
    assert z[Lobe.LEFT_UPPER] > z[Lobe.LEFT_LOWER] and y[Lobe.LEFT_UPPER] < y[Lobe.LEFT_LOWER]


def test_boundaries_move_onto_visible_fissures():
    assert worst_dice(estimate().labels, true_lobes()) < 0.8
    assert worst_dice(traced().labels, true_lobes()) > 0.96
    assert all(traced().seen.values())


def test_a_gap_between_the_vessels_moves_a_boundary_but_is_not_a_seen_fissure():
    found = find_lobes(image(vessels=True), lungs(), SPACING)
    assert worst_dice(found.labels, true_lobes()) > 0.92
    assert not any(found.seen.values())


def test_the_estimate_stays_in_mere_noise_and_in_non_aerated_lung():
    hu = image()
    non_aerated = lungs() == Side.LEFT
    hu[non_aerated] = image(plate_hu=70, vessels=True)[non_aerated] // 10 + 100
    found = find_lobes(hu, lungs(), SPACING)
    assert worst_dice(found.labels, estimate().labels) > 0.97
    assert not any(found.seen.values())


def test_the_phantom_has_no_fissure_and_has_lost_no_lobe(small_phantoms):
    for chest in (phantom(), *small_phantoms.values()):
        found = find_lobes(chest.hu, chest.lungs, chest.spacing)
        assert not any(found.seen.values()) and not found.lost_lobe


def test_ranges_hold_the_truth_and_are_narrow_only_where_fissures_are_seen():
    opacities = (true_lobes() == Lobe.LEFT_LOWER).astype(np.uint8)
    narrow, wide = traced().ranges(opacities), estimate().ranges(opacities)
    for lobe in Lobe:
        low, high = narrow[lobe].volume_ml
        assert low < np.count_nonzero(true_lobes() == lobe.value) * np.prod(SPACING) / 1000 < high
        assert high - low < np.ptp(wide[lobe].volume_ml) / 2
    measured = 100 * opacities[estimate().labels == Lobe.LEFT_LOWER].mean()
    low, high = wide[Lobe.LEFT_LOWER].involvement_percent
    assert low < measured < 85 < high
    assert wide[Lobe.RIGHT_LOWER].involvement_percent == (0, 0)


def test_a_chest_that_lies_against_its_header_gets_the_same_lobes():
    hu, turned_over = image(plate_hu=70, vessels=True), (Output.UPSIDE_DOWN, Output.BACK_TO_FRONT)
    found = find_lobes(hu[::-1, ::-1], lungs()[::-1, ::-1], SPACING, turned_over)
    assert np.array_equal(found.labels[::-1, ::-1], traced().labels)
    opacities = (true_lobes() == Lobe.RIGHT_MIDDLE).astype(np.uint8)
    assert found.ranges(opacities[::-1, ::-1]) == traced().ranges(opacities)


@pytest.mark.parametrize("lost", [Lobe.LEFT_UPPER, Lobe.RIGHT_LOWER])
def test_a_lung_without_a_lobe_is_noticed_unless_fluid_explains_its_size(lost):
    gone = estimate().labels == lost.value
    rest = lungs() * ~gone
    assert "may have lost a lobe" in find_lobes(None, rest, SPACING).lost_lobe[lost.side]
    fluid_ml = {lost.side: gone.sum() * np.prod(SPACING) / 1000}
    assert not find_lobes(None, rest, SPACING, effusion_ml=fluid_ml).lost_lobe


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"orientation_flags": (Output.MIRRORED,)}, "right and left"),
        ({"part": np.s_[50:70]}, "too little"),
        ({"part": np.s_[:2]}, "too little"),
        ({"part": np.s_[..., :90]}, "left lung is missing"),
        ({"spacing": (25, 20, 20)}, "spacing"),
    ],
)
def test_lobes_that_cannot_be_named_are_refused(change, cause):
    own = lungs()[change.get("part", ...)]
    with pytest.raises(LobesNotFound, match=cause):
        find_lobes(None, own, change.get("spacing", SPACING), change.get("orientation_flags", ()))

import numpy as np
import pytest

from CovidScreenLib.core.vocabulary import OtherFinding, Side
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.nodules import nodules_apart
from CovidScreenLib.segmentation.other_findings import volumes_by_side
from CovidScreenLib.segmentation.pleura import effusion_of, pleural_air_of
from CovidScreenLib.segmentation.protocol import OpacityProbabilities

SPACING, SHAPE = (3, 1.5, 1.5), (50, 100, 80)
Z, Y, X = (axis * mm for axis, mm in zip(np.indices(SHAPE), SPACING, strict=True))
INSIDE = (abs(Z - 75) < 70) & (abs(Y - 75) < 70) & (abs(X - 60) < 55)


def ball(radius, z=75, y=75, x=60):
    return radius**2 > (Z - z) ** 2 + (Y - y) ** 2 + (X - x) ** 2


@pytest.mark.parametrize(("air", "is_pleural"), [(INSIDE & (Y < 25), True), (ball(40), False)], ids=["layer", "bulla"])
def test_free_air_that_is_partly_seen_is_taken_whole_and_only_a_layer_is_pleural(air, is_pleural):
    hu = np.select([air, INSIDE], [-995, -850], 40) + np.random.default_rng(0).normal(0, 15, SHAPE)
    seen = (air & (X < 80)).astype(np.float32)
    lung = INSIDE - seen
    found = pleural_air_of(seen, lung, hu, SPACING) > 0.5
    assert found.sum() == pytest.approx(air.sum() * is_pleural, rel=0.15)
    assert np.array_equal(lung > 0.5, INSIDE & ~found)


def test_emphysema_is_no_pleural_air():
    seen = (INSIDE & (Y < 25)).astype(np.float32)
    lung = INSIDE - seen
    assert not pleural_air_of(seen, lung, np.where(seen, -965, -930), SPACING).any()
    assert np.array_equal(lung > 0.5, INSIDE)


def test_fluid_inside_the_anatomys_lung_is_non_aerated_lung_and_a_speck_is_nothing():
    layer, lobe, speck = INSIDE & (Y > 138), ball(25), ball(8, y=20)
    lung = (INSIDE & ~layer & ~lobe).astype(np.float32)
    hu = np.where(lung, -850, 10)
    fluid = effusion_of(
        (layer | lobe | speck).astype(np.float32), lung, hu, (0.9 * (Y < 138) * (Y > 40), 0 * Y), SPACING
    )
    assert np.array_equal(fluid > 0.5, layer) and (lung[lobe] == 1).all()


@pytest.mark.parametrize(("of_fluid", "is_fluid"), [(0.1, False), (0.5, True)])
def test_behind_consolidation_the_anatomy_decides_what_is_fluid(of_fluid, is_fluid):
    layer = INSIDE & (Y > 138)
    lung, hu = (INSIDE & ~layer).astype(np.float32), np.where(Y > 100, 20, -850)
    fluid = effusion_of(layer.astype(np.float32), lung, hu, (np.full(SHAPE, 0.4), np.full(SHAPE, of_fluid)), SPACING)
    assert np.array_equal(fluid > 0.5, layer & is_fluid) and np.array_equal(lung > 0.5, INSIDE & ~(layer & is_fluid))


FOUR = np.any([ball(8, z=z) for z in (30, 60, 90, 120)], 0)


@pytest.mark.parametrize(
    ("solid", "around", "sureness", "is_named"),
    [
        (ball(10), ball(11), 0.95, True),
        (ball(10), ball(11), 0.7, False),
        (ball(10), ball(25), 0.95, False),
        (ball(4), ball(4), 0.95, False),
        (ball(40), ball(40), 0.95, False),
        (ball(30) & (abs(Y - 75) < 4), ball(30) & (abs(Y - 75) < 4), 0.95, False),
        (FOUR, FOUR, 0.95, False),
    ],
    ids=["nodule", "unsure", "in ground glass", "vessel", "lobe", "band", "many"],
)
def test_what_might_be_pneumonia_stays_an_opacity(solid, around, sureness, is_named):
    volume = WorkingVolume(np.zeros(SHAPE, np.float32), 3, SHAPE, range(SHAPE[0]), 1, Continuity.VOLUME)
    marks = OpacityProbabilities(around.astype(np.float32), solid.astype(np.float32), sureness * solid)
    opacity, nodules = nodules_apart(marks, INSIDE.astype(np.float32), volume)
    assert np.array_equal(nodules > 0.5, around & is_named)
    assert np.array_equal(opacity > 0.5, around & (not is_named))


def test_a_collection_that_just_crosses_the_midline_is_on_one_side():
    lungs = np.ones((1, 100, 100), np.uint8)
    lungs[..., 50:] = 2
    labels = np.zeros_like(lungs)
    labels[0, :10, :50] = labels[0, :5, 50] = OtherFinding.PLEURAL_AIR
    assert volumes_by_side(labels, lungs, (10, 10, 10))[OtherFinding.PLEURAL_AIR] == {Side.RIGHT: 505, Side.LEFT: 0}

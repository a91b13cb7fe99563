import itertools

import numpy as np
import pytest

from CovidScreenLib.core.vocabulary import Side
from CovidScreenLib.segmentation.lobes.estimate import LungSample
from CovidScreenLib.segmentation.lobes.finding import LobeCalibration, clear_lungs, lost_lobes
from CovidScreenLib.segmentation.lobes.fissures import Fissure
from CovidScreenLib.segmentation.lobes.tracing import best_sheet

USUAL = LobeCalibration({}, {}, usual_imbalance=4, imbalance_deviation=4)


@pytest.mark.parametrize("seed", range(5))
def test_the_sheet_through_one_row_is_the_cheapest_of_all(seed):
    costs, steps = np.random.default_rng(seed).random((5, 1, 4), np.float32), np.float32([0, 0.1, 0.4, 0.9])

    def total(levels):
        return costs[range(5), 0, levels].sum() + steps[np.abs(np.diff(levels))].sum()

    cheapest = min(itertools.product(range(4), repeat=5), key=total)
    assert tuple(best_sheet(costs, steps)[:, 0]) == cheapest
    assert tuple(best_sheet(costs.swapaxes(0, 1), steps)[0]) == cheapest


@pytest.mark.parametrize(
    ("right_ml", "left_ml", "seen", "lost"),
    [
        (2600, 2300, [], []),
        (2600, 2300, [Fissure.RIGHT_OBLIQUE], []),
        (3100, 1800, [], [Side.LEFT]),
        (3100, 1800, [Fissure.LEFT_OBLIQUE], []),
        (2870, 2030, [], []),
        (2870, 2030, [Fissure.RIGHT_OBLIQUE], [Side.LEFT]),
        (2100, 2800, [Fissure.RIGHT_OBLIQUE], [Side.RIGHT]),
        (2100, 2800, [Fissure.RIGHT_OBLIQUE, Fissure.HORIZONTAL], []),
    ],
)
def test_a_small_lung_has_lost_a_lobe_unless_its_fissures_are_seen(right_ml, left_ml, seen, lost):
    volumes = {Side.RIGHT: right_ml, Side.LEFT: left_ml}
    assert (
        list(lost_lobes(volumes, {fissure: 0.6 * (fissure in seen) for fissure in Fissure}, USUAL, list(Side))) == lost
    )


def test_a_fissure_that_barely_shows_says_nothing_of_the_other_lung():
    shares = {Fissure.RIGHT_OBLIQUE: 0.2, Fissure.HORIZONTAL: 0, Fissure.LEFT_OBLIQUE: 0.1}
    assert not lost_lobes({Side.RIGHT: 2870, Side.LEFT: 2030}, shares, USUAL, list(Side))


def test_a_fissure_that_disease_may_hide_is_not_missing():
    lungs = np.repeat(np.uint8(list(Side)), 50).reshape(1, 10, 10)
    hu = np.full(lungs.shape, -850, np.int16)
    hu[0, 8:] = -400
    clear = clear_lungs(hu, LungSample.of(lungs, (4, 4, 4)))
    assert clear == [Side.RIGHT]
    shares = {Fissure.RIGHT_OBLIQUE: 0.6, Fissure.HORIZONTAL: 0, Fissure.LEFT_OBLIQUE: 0}
    assert not lost_lobes({Side.RIGHT: 2870, Side.LEFT: 2030}, shares, USUAL, clear)

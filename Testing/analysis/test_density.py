import tracemalloc

import numpy as np
import pytest

from CovidScreenLib.analysis.histogram import Histogram
from CovidScreenLib.analysis.measurements import LOBES, LUNGS, Part, density_of, extent_of
from CovidScreenLib.core.vocabulary import Lobe

SPACING = (10.0, 10.0, 10.0)
COMPARTMENTS = ("hyperinflated", "normally_aerated", "poorly_aerated", "non_aerated")


def of_right_lung(densities):
    hu = np.array(densities, np.int16).reshape(1, 1, -1)
    lungs = np.ones(hu.shape, np.uint8)
    return Histogram.of(hu, lungs, 0 * lungs, None, SPACING).density()


def test_each_threshold_falls_on_its_stated_side():
    assert of_right_lung([-951, -950, -901, -900, -501, -500, -200, -199, -101, -100])["right"] == {
        "below_950_percent": 10,
        "perc15_hu": -950,
        "hyperinflated_percent": 30,
        "normally_aerated_percent": 20,
        "poorly_aerated_percent": 40,
        "non_aerated_percent": 10,
        "high_opacity_percent": 30,
        "weight_g": 4.7,
    }


@pytest.mark.parametrize(("hu", "grams"), [(-1000, 0), (-800, 200), (0, 1000), (50, 1050)])
def test_a_litre_of_air_weighs_nothing_and_one_of_water_a_kilogram(hu, grams):
    assert of_right_lung([hu] * 1000)["total"]["weight_g"] == grams


def test_an_absent_lung_has_no_density_and_metal_is_counted():
    density = of_right_lung([-1024, 30_000])
    assert set(density["left"].values()) == {None}
    assert (density["total"]["below_950_percent"], density["total"]["non_aerated_percent"]) == (50, 50)


@pytest.mark.parametrize("seed", range(3))
def test_every_part_agrees_with_numpy_on_its_own_voxels(seed):
    random = np.random.default_rng(seed)
    hu = random.integers(-1024, 200, (6, 20, 20), np.int16)
    lobes = random.integers(0, 6, hu.shape, np.uint8)
    lungs = np.array([0] + [lobe.side for lobe in sorted(Lobe)], np.uint8)[lobes]
    opacities = random.integers(0, 3, hu.shape, np.uint8) * (lungs > 0)
    histogram = Histogram.of(hu, lungs, opacities, lobes, SPACING)
    inside = dict(zip(LUNGS, (lungs == 1, lungs == 2, lungs > 0), strict=True))
    for part, mask in (inside | {part: lobes == part.lobe for part in LOBES}).items():
        density, extent, own = density_of(histogram.tally(part)), extent_of(histogram.tally(part)), hu[mask]
        assert density["perc15_hu"] == np.percentile(own, 15, method="inverted_cdf")
        assert density["below_950_percent"] == pytest.approx(100 * np.mean(own < -950), abs=0.006)
        assert density["weight_g"] == pytest.approx(np.sum(1 + own / 1000), abs=0.06)
        assert sum(density[f"{name}_percent"] for name in COMPARTMENTS) == pytest.approx(100, abs=0.021)
        assert extent["volume_ml"] == own.size
        assert extent["consolidation_mean_hu"] == pytest.approx(hu[mask & (opacities == 2)].mean(), abs=0.06)


def test_a_long_scan_takes_no_more_memory_than_a_short_one():
    def peak_bytes(slices):
        hu, lungs = (np.broadcast_to(value, (slices, 64, 64)) for value in (np.int16(-800), np.uint8(1)))
        tracemalloc.start()
        try:
            assert Histogram.of(hu, lungs, lungs, lungs, SPACING).tally(Part.BOTH).count() == hu.size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(1200) < 1.1 * peak_bytes(12)

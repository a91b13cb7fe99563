import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib import Refusal
from CovidScreenLib.segmentation.classical.spcnn import Parameters, first_pulses, minimise

PARAMETERS = Parameters.cutting_at(0.65, 0.35)


def test_the_parameters_are_the_known_ones():
    assert (PARAMETERS.k_f, PARAMETERS.k_e, PARAMETERS.v_e, PARAMETERS.beta) == pytest.approx(
        (0.305348, 0.480429, 2.305348, 1 / 6), abs=1e-6
    )


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.floats(0.55, 0.7), st.floats(0.3, 0.32))
def test_a_ramp_splits_at_the_two_intensities(s1, s2):
    ramp = np.tile(np.linspace(0.001, 1, 1000), (3, 1))
    pulses = first_pulses(ramp, Parameters.cutting_at(s1, s2))[1]
    assert ramp[1, pulses == 3].min() == pytest.approx(s1, abs=2e-3)
    assert ramp[1, pulses == 4].min() == pytest.approx(s2, abs=2e-3)


@pytest.mark.parametrize(("dim", "pulse"), [(0.215, 4), (0.205, 0)])
def test_bright_neighbours_capture_a_dim_pixel_down_to_a_limit(dim, pulse):
    field = np.full((5, 5), 0.8)
    field[2, 2] = dim
    assert first_pulses(field, PARAMETERS)[2, 2] == pulse


@pytest.mark.parametrize(("s1", "s2"), [(0.9, 0.2), (0.4, 0.35), (0.3, 0.6)])
def test_intensities_with_no_solution_are_refused(s1, s2):
    with pytest.raises(Refusal, match="SPCNN"):
        Parameters.cutting_at(s1, s2)


@pytest.mark.parametrize("root", [0.05, 0.305, 0.9])
def test_the_search_alone_lands_near_the_minimum(root):
    assert minimise(lambda x: np.abs(x - root)) == pytest.approx(root, abs=2e-3)

from functools import cache
from itertools import permutations, product

import numpy as np
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import CovidScreenLib
from Testing.phantoms import analyzed, phantom

ORIENTATIONS = ["".join(code) for axes in permutations(("LR", "PA", "SI")) for code in product(*axes)]
clean = cache(lambda: analyzed(phantom()))


@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.sampled_from(ORIENTATIONS))
def test_any_flip_or_axis_order_gives_the_same_measurements_and_masks_on_its_own_grid(orientation):
    stored = sitk.DICOMOrient(phantom().image, orientation)
    result = CovidScreenLib.analyze(stored)
    assert (result.regions, result.grade) == (clean().regions, "MiNCP")
    assert result.lesions == clean().lesions and result.lesions[0]["lung"] == "right"
    expected = sitk.DICOMOrient(phantom().grid.image(clean().opacities), orientation)
    assert np.array_equal(*map(sitk.GetArrayFromImage, (result.scan.on_input_grid(result.opacities), expected)))

import numpy as np
import pytest

from CovidScreenLib.core.vocabulary import OtherFinding, Side
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.segmentation.other_findings import volumes_by_side
from CovidScreenLib.segmentation.sides import are_swapped, judge_sides, swapped

MIRRORED, BACK_TO_FRONT, UPSIDE_DOWN = Output.MIRRORED, Output.BACK_TO_FRONT, Output.UPSIDE_DOWN
LUNGS = np.array([[[0, 1, 1, 1, 1, 0, 0, 2, 2, 2, 2, 0]]], np.uint8)
SHRUNKEN = np.array([[[0, 1, 1, 0, 0, 0, 0, 2, 2, 2, 2, 0]]], np.uint8)


@pytest.mark.parametrize(
    ("lungs", "flags", "is_dicom", "swap", "codes"),
    [
        (LUNGS, (), False, False, []),
        (LUNGS, (Output.TURNED,), False, False, []),
        (LUNGS, (MIRRORED,), False, True, ["sides_swapped"]),
        (LUNGS, (MIRRORED,), True, False, ["situs_inversus"]),
        (LUNGS, (BACK_TO_FRONT, MIRRORED), True, True, ["sides_swapped"]),
        (LUNGS, (UPSIDE_DOWN, MIRRORED), True, True, ["sides_swapped"]),
        (LUNGS, (BACK_TO_FRONT,), False, False, ["header_contradicted"]),
        (SHRUNKEN, (MIRRORED,), False, False, ["sides_uncertain"]),
    ],
)
def test_sides_are_swapped_only_where_the_anatomy_settles_it(lungs, flags, is_dicom, swap, codes):
    must_swap, notices = judge_sides(lungs, flags, is_dicom)
    assert (must_swap, [notice.code for notice in notices]) == (swap, codes)


def test_an_effusion_follows_its_lung():
    effusion = np.zeros_like(LUNGS)
    effusion[..., 0] = OtherFinding.EFFUSION
    assert are_swapped(swapped(LUNGS)) and not are_swapped(LUNGS) and not are_swapped(LUNGS * (LUNGS == 2))
    for lungs, side in ((LUNGS, Side.RIGHT), (swapped(LUNGS), Side.LEFT)):
        assert volumes_by_side(effusion, lungs, (10, 10, 10))[OtherFinding.EFFUSION][side] == 1

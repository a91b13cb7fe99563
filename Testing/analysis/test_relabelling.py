import numpy as np
import pytest

from CovidScreenLib import Refusal
from CovidScreenLib.analysis.relabelling import Relabel, relabelled, without_overlaps
from CovidScreenLib.core.masks import Masks

SPACING = (3.0, 1.5, 1.5)
TOPS = {"lungs": 3, "opacities": 3, "other_findings": 5}
AORTA, HAZE, FAR_CONSOLIDATION = np.s_[2:8, 10:22, 10:22], np.s_[2:8, 10:22, 22:40], np.s_[2:8, 28:38, 10:22]


def chest():
    """A dense block with a rim, with ground glass beside it, and with a vessel that joins it to another."""
    lungs, opacities = np.ones((10, 44, 44), np.uint8), np.zeros((10, 44, 44), np.uint8)
    opacities[2:8, 9:23, 9:23] = opacities[HAZE] = 1
    opacities[AORTA] = opacities[FAR_CONSOLIDATION] = opacities[4, 22:28, 15] = 2
    return Masks(lungs, opacities), np.where(opacities == 2, 30, -500).astype(np.int16)


@pytest.mark.parametrize(
    ("to", "lung", "finding"), [(Relabel.NOT_LUNG, 0, 0), (Relabel.EFFUSION, 0, 1), (Relabel.NODULE, 1, 3)]
)
@pytest.mark.parametrize("click", [(4, 15, 15), (4, 15, 7)])
def test_a_dense_region_goes_with_its_rim_and_leaves_what_is_connected(to, lung, finding, click):
    masks, hu = chest()
    after = relabelled(masks, hu, SPACING, click, to)
    assert not after.opacities[2:8, 9:23, 9:20].any() and (after.lungs[AORTA] == lung).all()
    assert (after.opacities[HAZE] == 1).all() and (after.opacities[FAR_CONSOLIDATION] == 2).all()
    assert after.other_findings is None if not finding else (after.other_findings[AORTA] == finding).all()
    assert (after.lungs is masks.lungs) == bool(lung) and masks.opacities[AORTA].all()


def test_normal_lung_takes_the_whole_opacity_from_within_3_mm():
    masks, hu = chest()
    assert not relabelled(masks, hu, SPACING, (4, 15, 6.6), Relabel.NORMAL_LUNG).opacities.any()
    with pytest.raises(Refusal, match="no opacity"):
        relabelled(masks, hu, SPACING, (4, 15, 6.4), Relabel.NORMAL_LUNG)


def test_a_finding_can_be_pneumonia_after_all():
    masks, hu = chest()
    fluid = relabelled(masks, hu, SPACING, (4, 15, 15), Relabel.EFFUSION)
    again = relabelled(fluid, hu, SPACING, (4, 15, 15), Relabel.PNEUMONIA)
    assert np.array_equal(again.lungs, masks.lungs) and np.array_equal(again.opacities, masks.opacities)
    assert not again.other_findings.any()


@pytest.mark.parametrize("painted", [["lungs"], ["opacities"], ["other_findings"], ["opacities", "other_findings"]])
def test_no_overlap_is_left_and_the_painted_mask_keeps_its_findings(painted):
    random = np.random.default_rng(0)
    masks = Masks(**{name: random.integers(0, top, (6, 6, 6), np.uint8) for name, top in TOPS.items()})
    after = without_overlaps(masks, painted)
    assert not (after.other_findings * after.opacities).any()
    assert not after.lungs[np.isin(after.other_findings, (1, 2, 4))].any()
    first = painted[0]
    kept = masks[first] != 4
    assert np.array_equal(after[first][kept], masks[first][kept])
    again = without_overlaps(after, painted)
    assert all(again[name] is labels for name, labels in after.items())


def test_a_nodule_in_thick_slices_leaves_no_halo_behind():
    opacities = np.zeros((5, 30, 30), np.uint8)
    opacities[1, 10:18, 10:18] = opacities[2, 12:16, 22:27] = 1
    opacities[2:4, 8:22, 8:22] = 2
    masks = Masks(np.ones_like(opacities), opacities)
    after = relabelled(masks, np.zeros(opacities.shape, np.int16), (5, 1.4, 1.4), (2, 14, 14), Relabel.NODULE)
    assert not after.opacities.any() and np.array_equal(after.other_findings == 3, opacities > 0)

"""What a method says of other findings is drawn and measured, and so is the tissue that withholds a grade."""

from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import analyze_scan
from CovidScreenLib.core.vocabulary import OtherFinding
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.segmenting import Methods
from Testing.phantoms import UNSUPERVISED, analyzed, ball, dice, filled, phantom, positions_mm

CLEAR = phantom(0, 0, spacing=(8, 3, 3))
VOXEL_ML = 0.072


def test_a_methods_nodule_is_no_pneumonia_and_its_pleural_air_is_no_lung():
    lump, air = ball(CLEAR, (20, 30, -80), 11), (CLEAR.lungs == 2) & (positions_mm(CLEAR)[1] < -40)

    class Finder(GivenOpacities):
        def opacities(self, chest, lungs):
            found = {OtherFinding.NODULE: lump, OtherFinding.PLEURAL_AIR: air}
            shares = {finding: chest.volume.share_of(mask) for finding, mask in found.items()}
            return replace(super().opacities(chest, lungs), other_findings=shares)

    methods = Methods(GivenLungs(CLEAR.lungs * ~air), Finder(lump * np.uint8(2)))
    result = analyze_scan(Inputs(CLEAR.scan, methods, Options()))
    assert (result.grade, result.involvement_percent["total"], result.effusion_ml) == ("NOR", 0, None)
    assert result.pneumothorax_ml == {"right": 0, "left": pytest.approx(air.sum() * VOXEL_ML, rel=0.02)}
    (nodule,) = result.nodules
    assert (nodule["kind"], nodule["lung"], nodule["diameter_mm"]) == ("nodule", "right", pytest.approx(22, abs=3))
    assert nodule["position_lps_mm"] == pytest.approx([-80, 30, 20], abs=5)


def test_tissue_that_withholds_the_grade_is_drawn_until_the_reader_says_what_it_is():
    z, y, _ = positions_mm(CLEAR)
    non_aerated = (CLEAR.lungs == 1) & (0.8 * y - 0.6 * z > 22)
    result = analyzed(filled(CLEAR, non_aerated, 35), **UNSUPERVISED)
    drawn = result.other_findings == OtherFinding.POSSIBLE_LUNG
    assert result.to_dict()["not_graded_notice"]["code"] == "possible_lung"
    assert dice(drawn, non_aerated) > 0.7 and not result.lungs[drawn].any()
    assert sum(result.possible_lung_ml.values()) == pytest.approx(drawn.sum() * VOXEL_ML, abs=1)

    inside = np.argwhere(drawn & non_aerated)
    ill = result.relabel(result.scan.grid.position(inside[len(inside) // 2]), "pneumonia")
    assert ill.grade in ("MoNCP", "SeNCP") and (ill.opacities[drawn & non_aerated] == 2).mean() > 0.95
    denied = result.correct(other_findings=0 * result.other_findings)
    assert denied.correct(opacities=denied.opacities).possible_lung_ml is None
    assert result.correct(opacities=result.opacities).possible_lung_ml is not None
    with_given_opacities = replace(result, methods=result.methods | {"opacities": "user"})
    assert with_given_opacities.correct(missing_lobes=["left upper"]).not_graded_because.code == "possible_lung"

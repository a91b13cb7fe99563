from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.analysis.grader_channels import grader_input, reversed_axes
from CovidScreenLib.core.installation import SHIPPED_GRADER, SHIPPED_SEGMENTER
from CovidScreenLib.core.vocabulary import Side
from CovidScreenLib.networks.attention import grader_attention
from CovidScreenLib.networks.grader.spec import Channel
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.segmenter.spec import Output
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.anatomy import coarse
from CovidScreenLib.segmentation.given import Corrected, GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.segmenting import Methods, segment
from CovidScreenLib.training.grader.progressive import GraderSettings
from Testing.phantoms import cropped, phantom, positions_mm, true_masks

CHEST = phantom(20, 4, spacing=(10, 4, 4))


def percents(masks, channel):
    """Of the right and the left lung."""
    sums = grader_input(GraderSettings().spec(), CHEST.scan, masks).sum((2, 3, 4))
    return (100 * sums[channel] / sums[Channel.LUNG]).tolist()


def test_an_opacity_that_a_reader_deleted_takes_its_probability_with_it():
    learned = Learned(read_model(SHIPPED_SEGMENTER, "segmenter"))
    kept = CHEST.opacities * (CHEST.lungs == Side.RIGHT)
    corrected = Corrected((GivenLungs(CHEST.lungs), GivenOpacities(kept)), (learned, learned), learned.accuracy)
    masks = segment(CHEST.scan, Methods(corrected, corrected), "cpu")
    right, left = percents(masks, Channel.OPACITY)
    assert right == pytest.approx(20, abs=2)
    assert left < 0.2


@pytest.mark.parametrize(("limit", "expected"), [(19, [20, 4]), (21, [0, 0])])
def test_a_method_without_chances_is_believed_only_above_its_detection_limit(limit, expected):
    masks = replace(true_masks(CHEST), accuracy=Accuracy(detection_limit_percent=limit))
    assert percents(masks, Channel.OPACITY) == pytest.approx(expected, abs=1.5)


def test_lung_that_the_mask_left_out_is_shown():
    whole, (z, y, _) = true_masks(CHEST), positions_mm(CHEST)
    lost = (CHEST.lungs == Side.RIGHT) & (y - z > 40)
    masks = true_masks(replace(CHEST, lungs=CHEST.lungs * ~lost, opacities=0 * CHEST.opacities))
    chances = replace(masks.probabilities, anatomy=coarse(whole.probabilities.lung, whole.probabilities.volume))
    right, left = percents(replace(masks, probabilities=replace(chances, judged=chances.lung)), Channel.MISSED)
    assert right == pytest.approx(100 * lost.sum() / np.sum(masks.lungs == Side.RIGHT), rel=0.2)
    assert left < right / 10
    for judged_by_a_reader in (None, whole.probabilities.lung):
        assert percents(replace(masks, probabilities=replace(chances, judged=judged_by_a_reader)), Channel.MISSED) == [
            0,
            0,
        ]


def test_a_chest_that_lies_upside_down_is_read_upright_and_its_heat_put_back():
    grader = TrainedGrader(read_model(SHIPPED_GRADER, "grader"))
    flipped = cropped(CHEST, np.s_[::-1])
    masks = replace(true_masks(flipped), orientation_flags=(Output.UPSIDE_DOWN,))
    upright, turned = (
        grader_input(grader.spec, CHEST.scan, true_masks(CHEST)),
        grader_input(grader.spec, flipped.scan, masks),
    )
    assert np.abs(upright.astype(int) - turned).max() <= 1
    heat = grader_attention(grader, turned, flipped.lungs, "cpu", reversed_axes(grader.spec, masks))
    assert heat[::-1] == pytest.approx(grader_attention(grader, upright, CHEST.lungs, "cpu"), abs=0.02)

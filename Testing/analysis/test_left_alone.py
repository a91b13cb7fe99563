"""What a reader leaves alone is as sure, or as unsure, as it was."""

from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.analysis import grader_channels
from CovidScreenLib.analysis.corrections import Correction
from CovidScreenLib.core.vocabulary import OtherFinding
from CovidScreenLib.gui.jobs.analysis import restored
from CovidScreenLib.gui.jobs.scans import data_of
from CovidScreenLib.gui.protocol.contents import SceneCase
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.storage.results import findings_as_json
from Testing.phantoms import analyzed, ball, phantom

SPACING = (10, 4, 4)
CLEAR, ILL = phantom(0, 0, spacing=SPACING), phantom(4, 3, spacing=SPACING)
SPOT = ball(CLEAR, (20, 30, -80), 12)


def with_a_3d_cnn_that_says(pneumonia, monkeypatch):
    class Deciding(grader_channels.TrainedGrader):
        def __init__(self, model):
            super().__init__(model)
            self.decides = True

        def by_class(self, *_):
            return {"NOR": 1 - pneumonia, "MiNCP": pneumonia, "MoNCP": 0, "SeNCP": 0}

    monkeypatch.setattr(grader_channels, "TrainedGrader", Deciding)


def test_an_indeterminate_chest_stays_so_until_the_reader_has_settled_it(monkeypatch):
    with_a_3d_cnn_that_says(0.4, monkeypatch)
    first = analyzed(ILL)
    declared = first.correct(missing_lobes=["right middle"])
    one_less = declared.relabel(first.lesions[0]["position_lps_mm"], "normal lung")
    for result in (first, declared, one_less):
        assert (result.grade, result.possible_grades) == ("NOR", ["NOR", "MiNCP"])
        assert result.impression[0].startswith("Indeterminate")
    assert (declared.decided_by_network, one_less.decided_by_network) == (True, False)
    confirmed = first.apply(Correction(confirmed_lps_mm=[first.lesions[0]["position_lps_mm"]]))  # As the panel does.
    assert (confirmed.possible_grades, confirmed.corrected, confirmed.has_readers_work) == (
        ["MiNCP"],
        ["opacities"],
        True,
    )
    assert first.correct(opacities=0 * first.opacities).possible_grades == ["NOR"]


def test_a_plain_nor_scores_nothing_whatever_is_marked(monkeypatch):
    with_a_3d_cnn_that_says(0.05, monkeypatch)
    result = analyzed(ILL)
    assert result.lesions and (result.possible_grades, result.lobes["severity_score_range"]) == (["NOR"], [0, 0])


def test_the_panel_exports_a_corrected_mirrored_scan_with_its_true_sides(of_another_segmenter):
    mirrored = of_another_segmenter.masks.map(lambda labels: labels[..., ::-1])
    case = SceneCase(data_of(CLEAR.scan), mirrored, findings_as_json(of_another_segmenter))
    assert np.array_equal(restored(case).lungs, mirrored.lungs)


@pytest.fixture(scope="module")
def of_another_segmenter():
    """As 712be70 stored it: NOR, with an uncertain opacity that today's segmenter does not mark."""
    result = analyzed(CLEAR).correct(opacities=SPOT)
    return replace(
        result,
        lesions=[result.lesions[0] | {"confidence": 0.4, "confident": False}],
        confident_from=0.7,
        models=result.models | {"segmenter": "gone"},
        mask_names=["lungs", "opacities"],
        nodules=None,
        masks=replace(result.masks, other_findings=None),
    )


def test_what_an_earlier_segmenter_marked_is_not_taken_for_the_readers(of_another_segmenter):
    now = of_another_segmenter.correct(lungs=of_another_segmenter.lungs)
    assert (now.grade, now.lesions[0]["confidence"], now.models["segmenter"]) == ("NOR", 0.4, "gone")
    assert now.correct(opacities=ball(CLEAR, (20, 30, -80), 18)).grade == "MiNCP"


def test_no_nodule_is_drawn_around_one_that_an_earlier_segmenter_marked_as_opacity(of_another_segmenter, monkeypatch):
    def with_a_nodule(self, chest, lungs, opacities=Learned.opacities):
        nodule = chest.volume.share_of(ball(CLEAR, (20, 30, -80), 16))
        return replace(opacities(self, chest, lungs), other_findings={OtherFinding.NODULE: nodule})

    monkeypatch.setattr(Learned, "opacities", with_a_nodule)
    now = of_another_segmenter.correct(lungs=of_another_segmenter.lungs)
    assert now.nodules is None and not now.other_findings.any() and np.array_equal(now.opacities > 0, SPOT)

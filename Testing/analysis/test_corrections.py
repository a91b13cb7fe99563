"""What a result says of masks that a reader has changed."""

from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib import Refusal, api
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.revisiting import revisit
from CovidScreenLib.analysis.wording import corrections_in_words
from CovidScreenLib.core.masks import LOBE_SEGMENTS, SEGMENTS, algorithm_type
from CovidScreenLib.core.progress import silent
from CovidScreenLib.core.vocabulary import Lobe, Side
from CovidScreenLib.segmentation.lobes import finding
from CovidScreenLib.storage.results import read_findings
from Testing.phantoms import UNSUPERVISED
from Testing.released.stored import STORED
from Testing.scans.chest import PHANTOM, image_of


@pytest.fixture(scope="module")
def drawn():
    return api.analyze(PHANTOM.image, **UNSUPERVISED)


def inputs_for(earlier, corrected, **changed):
    masks = {"lungs": earlier.lungs, "opacities": earlier.opacities} | changed
    images = {name: image_of(mask) for name, mask in masks.items()}
    return api.read(PHANTOM.image, Options(edited_from="spcnn", corrected=corrected, **images), silent, earlier)


@pytest.fixture(scope="module")
def cleared(drawn):
    return api.analyze_inputs(inputs_for(drawn, ("opacities",), opacities=0 * drawn.opacities), (), silent)


def test_the_corrected_mask_is_named_and_the_methods_remain(drawn, cleared):
    assert (drawn.edited, drawn.corrected, corrections_in_words(drawn)) == (False, [], None)
    assert (cleared.edited, cleared.corrected, cleared.methods) == (True, ["opacities"], UNSUPERVISED)
    assert corrections_in_words(cleared) == "The opacities were corrected by hand."
    types = [algorithm_type(segment, cleared) for segment in (*SEGMENTS, LOBE_SEGMENTS[0])]
    assert types == ["AUTOMATIC", "AUTOMATIC", "SEMIAUTOMATIC", "SEMIAUTOMATIC", "AUTOMATIC"]
    assert (cleared.lobes["severity_score"] or 0) == 0 < drawn.lobes["severity_score"]


def test_corrected_lobes_are_measured_without_grading_again_and_can_be_given_up(drawn):
    swapped = np.arange(6, dtype=np.uint8)
    swapped[[Lobe.RIGHT_MIDDLE, Lobe.RIGHT_LOWER]] = Lobe.RIGHT_LOWER, Lobe.RIGHT_MIDDLE
    now = revisit(drawn, inputs_for(drawn, ("lobes",), lobes=swapped[drawn.lobe_labels]))
    assert (now.grade, now.edited, now.corrected, now.models) == (drawn.grade, True, ["lobes"], drawn.models)
    assert (now.lobes["method"], now.lobes["fissures"]) == ("learned", None)
    assert now.lobes["by_lobe"][1]["density"] == drawn.lobes["by_lobe"][2]["density"]
    other = {"right middle": "right lower", "right lower": "right middle"}
    assert [own["lobe"] for own in now.lesions] == [other.get(own["lobe"], own["lobe"]) for own in drawn.lesions]

    again = revisit(now, inputs_for(now, ()))
    assert (again.edited, again.corrected, again.lobes, again.lesions) == (False, [], drawn.lobes, drawn.lesions)


def test_a_lung_that_has_lost_a_lobe_names_none_and_the_other_can_be_corrected(drawn, monkeypatch):
    monkeypatch.setattr(finding, "lost_lobes", lambda *_: {Side.RIGHT: "It has lost one."})
    lost = revisit(replace(drawn, lobes=None), inputs_for(drawn, ()))
    assert (lost.lobes["severity_score"], lost.lobes["not_scored_because"]) == (None, "It has lost one.")
    assert np.array_equal(lost.lobe_labels > 0, drawn.lungs == Side.LEFT)
    assert {lesion["lobe"] for lesion in lost.lesions if lesion["lung"] == "right"} == {None}
    assert list(lost.lobes["fissures"]) == ["left oblique"]
    corrected = revisit(lost, inputs_for(lost, ("lobes",), lobes=lost.lobe_labels))
    for result in (lost, corrected):
        assert [row["lobe"] for row in result.lobes["by_lobe"]] == ["left upper", "left lower"]


def test_corrections_add_up(cleared):
    inputs = inputs_for(cleared, ("lobes", "lungs"), lobes=cleared.lobe_labels)
    assert inputs.corrected == ["lungs", "opacities", "lobes"]
    assert replace(inputs, options=replace(inputs.options, corrected=())).corrected == ["opacities"]


def test_the_first_release_did_not_record_which_and_no_later_correction_pretends_to(drawn):
    old = read_findings(STORED / "results/corrected")
    assert corrections_in_words(old) == "The masks were corrected by hand."
    inputs = replace(inputs_for(drawn, ("lobes",), lobes=drawn.lobe_labels), earlier=old)
    assert (inputs.edited, inputs.corrected) == (True, [])


def test_an_unknown_mask_is_refused(drawn):
    with pytest.raises(Refusal, match="lungs, opacities, lobes"):
        inputs_for(drawn, "lungs")

from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.wording import summary
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.storage.results import findings_as_json
from Testing.phantoms import ball, with_true_masks
from Testing.scans.chest import lobes_of

CLEAR = make_phantom(0, 0, spacing=(7.5, 4.0, 4.0))
LOW_RIGHT = ball(CLEAR, (-50, 40, -75), 20)
NODULE = {"kind": "nodule", "lung": "right", "lobe": "right upper", "diameter_mm": 18}
NOTHING_LOOKED_FOR = {"effusion_ml": None, "pneumothorax_ml": None, "nodules": None}


def with_opacities(labels):
    chest = replace(CLEAR, opacities=(labels * (CLEAR.lungs > 0)).astype(np.uint8))
    return replace(with_true_masks(chest, lobes=CLEAR.grid.image(lobes_of(CLEAR.lungs))), **NOTHING_LOOKED_FOR)


@pytest.fixture(scope="module")
def clear():
    return with_opacities(0)


@pytest.fixture(scope="module")
def focal():
    return with_opacities(2 * LOW_RIGHT)


def test_subpleural_patches_in_both_lungs():
    result = with_opacities(make_phantom(11, 11, consolidation_share=0, spacing=CLEAR.spacing).opacities)
    assert result.impression == [
        "Bilateral multifocal peripheral ground-glass opacity, 11% of the lungs; mild (MiNCP); "
        f"CT severity score {result.severity_score} of 25."
    ]
    assert findings_as_json(result)["impression"] == result.impression == summary(result).splitlines()[:1]


def test_one_opacity_has_a_place_and_no_predominance(focal):
    assert focal.impression[0].startswith("Focal consolidation in the right lower lobe, 0.")


def test_the_worse_lung_is_named_where_it_explains_the_grade():
    (sentence,) = with_opacities(CLEAR.lungs == 2).impression
    assert sentence.startswith("Diffuse ground-glass opacity in the left ")
    assert "% of the lungs and 100.0% of the left lung; severe (SeNCP); CT severity score 10 of 25." in sentence


def test_nor_hides_nothing(clear, focal):
    assert replace(clear, nodules=[NODULE]).impression == [
        "No pattern of pneumonia (NOR).",
        "Solitary 18 mm nodule in the right upper lobe.",
    ]
    _, marked = replace(focal, grade=Grade.NOR, possible_grades=[Grade.NOR]).impression
    assert marked.startswith("Marked, but not as pneumonia: focal consolidation in the right lower lobe")
    specks = with_opacities(ball(CLEAR, (20, 30, -80), 7) | ball(CLEAR, (20, 30, 80), 7))
    _, marked = replace(specks, grade=Grade.NOR, possible_grades=[Grade.NOR]).impression
    assert marked.startswith("Marked, but not as pneumonia: 2 small opacities, ")


@pytest.mark.parametrize("grade", [Grade.NOR, Grade.MILD])
def test_near_the_operating_point_it_is_indeterminate_on_either_side(focal, grade):
    verdict, opacity = replace(focal, grade=grade, possible_grades=[Grade.NOR, Grade.MILD]).impression
    assert verdict.startswith("Indeterminate for pneumonia") and "NOR" in verdict and "MiNCP" in verdict
    assert opacity.startswith("Focal consolidation")
    (bordering,) = replace(focal, possible_grades=[Grade.MILD, Grade.MODERATE]).impression
    assert "; mild (MiNCP), bordering on moderate (MoNCP);" in bordering


def test_only_what_was_looked_for_is_denied(clear):
    none, left = {"right": 0, "left": 0}, {"right": 0, "left": 343}
    assert replace(clear, effusion_ml=none, nodules=[]).impression[1:] == ["No pleural effusion detected."]
    assert replace(clear, effusion_ml=left, pneumothorax_ml=none).impression[1:] == [
        "Left pleural effusion, about 340 mL.",
        "No pneumothorax detected.",
    ]


@pytest.mark.parametrize(("percent", "is_named"), [(22.4, True), (9, False), (None, False)])
def test_marked_emphysema_is_named_unless_its_figure_is_withheld(clear, percent, is_named):
    density = {"total": clear.density["total"] | {"below_950_percent": percent}}
    assert ("emphysema: 22% of the lung" in replace(clear, density=density).impression[-1]) == is_named


def test_a_lost_lobe_is_a_finding(clear):
    suspected = replace(clear, lobes=clear.lobes | {"lobe_loss_suspected": ["left"]}, missing_lobes=["right upper"])
    declared, suspicion = suspected.impression[1:]
    assert "right upper lobe has been removed" in declared and "left lung may have lost a lobe" in suspicion


def test_the_reader_has_the_last_word_and_no_category_is_guessed(focal):
    words = {"grade": "NOR", "reason": "Round atelectasis", "comment": "Stable\nsince 2019.", "co_rads": 1}
    verdict, marked, *theirs = assessed(focal, Assessment("Dr Ode", **words, rsna="negative")).impression
    assert verdict == "No pattern of pneumonia (NOR)." and "focal consolidation" in marked
    assert theirs == [
        "The grade is the reader's (CovidScreen gave MiNCP): Round atelectasis.",
        "The reader's category is CO-RADS 1 (very low suspicion).",
        "The reader's RSNA category is negative for pneumonia.",
        "The reader's comment: Stable since 2019.",
    ]
    assert assessed(focal, Assessment("Dr Ode")).impression == focal.impression

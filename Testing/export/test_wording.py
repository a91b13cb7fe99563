from dataclasses import fields, replace

import numpy as np
import pytest

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.vocabulary import Grade, Opacity
from CovidScreenLib.export.wording import (
    findings_lines,
    findings_paragraph,
    lesion_in_words,
    masks_in_words,
    review_in_words,
)
from CovidScreenLib.scans.phantom import make_phantom
from Testing.phantoms import ball, with_true_masks
from Testing.scans.chest import lobes_of

CLEAR = make_phantom(0, 0, spacing=(7.5, 4.0, 4.0))


@pytest.fixture(scope="module")
def two_patches():
    low_right, high_left = ball(CLEAR, (-50, 40, -75), 20), ball(CLEAR, (50, 10, 65), 13)
    opacities = (low_right * Opacity.CONSOLIDATION + high_left * Opacity.GROUND_GLASS) * (CLEAR.lungs > 0)
    return with_true_masks(
        replace(CLEAR, opacities=opacities.astype(np.uint8)), lobes=CLEAR.grid.image(lobes_of(CLEAR.lungs))
    )


def lesion(ml, confident=True, **others):
    plain = {"lung": "left", "lobe": None, "other_lobes": [], "type": None, "diameter_mm": None}
    return plain | {"volume_ml": ml, "confident": confident, "confidence": None if confident else 0.3} | others


def without_scan(analysis, **changes):
    return Findings(**{field.name: getattr(analysis, field.name) for field in fields(Findings)} | changes)


def test_opacities_are_named_largest_first_with_type_lobe_size_and_slice(two_patches):
    _, first, second, _ = findings_lines(two_patches)
    assert first.startswith("(1) Consolidation in the right lower lobe, ")
    assert second.startswith("(2) Ground-glass opacity in the left upper lobe, ")
    for line, radius_mm, label in ((first, 20, Opacity.CONSOLIDATION), (second, 13, Opacity.GROUND_GLASS)):
        _, diameter, volume, place = line.removesuffix(".").split(", ")
        assert float(diameter.removesuffix(" mm across")) == pytest.approx(2 * radius_mm, abs=4)
        assert float(volume.removesuffix(" mL")) == pytest.approx(4.19 * radius_mm**3 / 1000, rel=0.1)
        assert (two_patches.opacities[int(place.removeprefix("slice ")) - 1] == label).any()


def test_an_opacity_across_a_fissure_names_both_lobes():
    spanning = lesion(120.4, lobe="right lower", other_lobes=["right middle"], type="mixed", diameter_mm=88)
    assert lesion_in_words(spanning) == (
        "Ground-glass opacity and consolidation in the right lower and middle lobes, 88 mm across, 120 mL"
    )


@pytest.mark.parametrize("grade", [Grade.NOR, None])
@pytest.mark.parametrize("limit", [0, 5])
@pytest.mark.parametrize("lesions", [[lesion(9, confident=False)], []], ids=["doubtful", "specks"])
def test_what_is_coloured_is_never_denied(two_patches, grade, limit, lesions):
    findings = without_scan(two_patches, grade=grade, detection_limit_percent=limit, lesions=lesions)
    words = findings_paragraph(findings)
    assert "There is no " not in words and "consolidation" in " ".join(findings.impression)
    assert ("Opacity in the left lung, 9 mL; may not be pneumonia" if lesions else "Specks") in words


@pytest.mark.parametrize(
    ("confident", "doubtful", "expected"),
    [
        ([3, 2, 1], [9], ["9", "3", "2"]),
        ([1], [9, 8, 7], ["9", "8", "1"]),
    ],
)
def test_the_largest_are_named_with_one_that_the_grade_rests_on(two_patches, confident, doubtful, expected):
    lesions = [*map(lesion, confident), *(lesion(ml, confident=False) for ml in doubtful)]
    opening, *named, _ = findings_lines(without_scan(two_patches, lesions=lesions))
    assert "Of 4 opacities" in opening
    assert [line.partition(" mL")[0].split()[-1] for line in named] == expected


@pytest.mark.parametrize(("unsure_ml", "spread"), [(1, "focal"), (30, "multifocal")])
def test_the_impression_leaves_out_an_unsure_opacity_only_if_it_is_the_smaller(two_patches, unsure_ml, spread):
    lesions, percent = [lesion(3), lesion(unsure_ml, confident=False)], {"right": 0, "left": 2, "total": 1}
    findings = without_scan(two_patches, lesions=lesions, involvement_percent=percent)
    assert findings.impression[0].lower().startswith(spread)


def test_it_says_which_masks_were_corrected(two_patches):
    methods = {"lungs": "learned", "opacities": "learned"}
    corrected = replace(two_patches, methods=methods, edited=True, corrected=["opacities"])
    assert "The opacities were corrected by hand." in review_in_words(corrected)
    assert masks_in_words(corrected).startswith("Lungs: neural network. Opacities: neural network, corrected by hand.")
    assert masks_in_words(replace(two_patches, edited=True)) == "The masks were corrected by hand."


def test_it_names_where_the_disease_lies():
    z, y, _ = np.indices(CLEAR.lungs.shape)
    low_and_behind = (CLEAR.lungs > 0) & (z < 14) & (y > 42)
    words = findings_paragraph(with_true_masks(replace(CLEAR, opacities=low_and_behind * np.uint8(2))))
    assert "with no ground glass and " in words and "posterior and lower-zone predominance" in words
    one_side = replace(CLEAR, opacities=(low_and_behind & (CLEAR.lungs == 1)) * np.uint8(2))
    assert "predominance" not in findings_paragraph(with_true_masks(one_side))

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from CovidScreenLib import analyze
from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.analysis.measurements import MEASUREMENTS, Group
from CovidScreenLib.core.masks import OTHER_SEGMENTS
from CovidScreenLib.core.vocabulary import RESEARCH_NOTICE, Opacity, OtherFinding, Side
from CovidScreenLib.export.overlays import LUNG_COLOURS, OPACITY_COLOURS, Overlay, Plane, colour_of
from CovidScreenLib.export.pdf.key_images import axial_slices
from CovidScreenLib.export.pdf.report import write_report
from CovidScreenLib.export.wording import findings_paragraph
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.storage.results import read_findings, read_masks
from Testing.dicom_writer import dicom_slices, save_slices, write_dicom_series
from Testing.pdf_reading import fonts_left_to_the_viewer, pages_of
from Testing.phantoms import ball
from Testing.released.stored import CHEST, STORED
from Testing.scans.chest import lobes_of

SPACING = (7.5, 4.0, 4.0)


def measured(phantom, scan=None, slices=np.s_[:], **options):
    hu, lungs, opacities = (
        phantom.grid.image(array)[:, :, slices] for array in (phantom.hu, phantom.lungs, phantom.opacities)
    )
    return analyze(scan or hu, lungs=lungs, opacities=opacities, **options)


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(60, 10, consolidation_share=0.1, spacing=SPACING)


@pytest.fixture(scope="module")
def severe(phantom):
    return measured(phantom, lobes=phantom.grid.image(lobes_of(phantom.lungs)))


@pytest.fixture
def page(tmp_path):
    def both_pages(analysis, **options):
        write_report(analysis, tmp_path / "report.pdf", **options)
        first, second = pages_of(tmp_path / "report.pdf")
        assert RESEARCH_NOTICE in first and "Signature" in first
        assert all(sentence in first for sentence in analysis.impression)
        assert not re.search(r"SHA-256|probabilities|Lung weight", first)
        words = f"{first} {second}"
        assert not re.search(r"% sure|(?i:front half|hyperinflated)|\+\d+ HU|Coronal, A", words)
        assert fonts_left_to_the_viewer(tmp_path / "report.pdf") == set()
        return words

    return both_pages


def test_a_severe_scan(severe, page):
    shown = replace(severe, probabilities={"NOR": 0.03, "SeNCP": 0.97}, probabilities_provenance="Simulated.")
    words = page(shown)
    for expected in ("severe (SeNCP)", "Involvement, % 60.0 10.0", "97%", "Simulated.", "not its cause"):
        assert expected in words
    assert words.count("novel coronavirus pneumonia") == 1
    assert findings_paragraph(shown) in words
    assert "60.0% of the right lung and 10.0% of the left lung" in words
    assert words.count("Soft-tissue window") == words.count(", lung window") == 3


def test_the_table_has_each_lung_and_lobe_with_the_score_and_density(severe, page):
    fissures = {"right oblique": "seen", "horizontal": "estimated", "left oblique": "seen"}
    acquisition = severe.acquisition | {"kernel": "B70f", "slice_thickness_mm": 1.25}
    words = page(replace(severe, lobes=severe.lobes | {"fissures": fissures}, acquisition=acquisition))
    lobes = severe.lobes["by_lobe"]
    assert "Right Left Both RUL RML RLL LUL LLL" in words
    assert f"Lobe score {' '.join(str(row['score']) for row in lobes)}" in words
    assert f"{severe.lobes['severity_score']} of 25" in words
    densities = [*severe.density.values(), *(row["density"] for row in lobes)]
    assert f"Lung weight, g {' '.join(format(own['weight_g'], '.0f') for own in densities)}" in words
    assert all(own.title in words for own in MEASUREMENTS if own.headline or own.group is Group.DENSITY)
    for expected in ("horizontal fissure was estimated", "kernel B70f", "1.25 mm slices"):
        assert expected in words


def test_a_marked_lobe_that_scores_nothing_is_explained(severe, page):
    first, *others = severe.lobes["by_lobe"]
    doubtful = replace(severe, lobes=severe.lobes | {"by_lobe": [first | {"score": 0}, *others]})
    assert "lobe scores 0 if" in page(doubtful) and "scores 0" not in page(severe)


def test_a_range_is_printed_only_where_its_ends_differ(severe, page):
    ranges = {"right": [55.0, 65.0], "left": [0.0, 0.04], "total": [0.2, 0.4]}
    assert "range 55.0\u201365.0 0.2\u20130.4 " in page(replace(severe, involvement_range_percent=ranges))


@pytest.mark.parametrize("name", ["learned", "lobes", "corrected"])
def test_a_result_of_the_first_release_gives_a_report_without_what_it_lacks(name, page):
    folder, scan = STORED / "results" / name, read_scan(CHEST)
    result = Analysis(**vars(read_findings(folder)), scan=scan, masks=read_masks(folder, scan))
    words = page(result)
    assert f"Involvement, % {result.involvement_percent['right']:.1f}" in words
    assert ("of 25" in words, "corrected by hand" in words) == (name == "lobes", name == "corrected")
    assert not any(absent in words for absent in ("None", "Lung weight", "emphysema"))


def test_a_normal_scan_gives_its_detection_limit(page):
    normal = replace(measured(make_phantom(0, 0, spacing=SPACING)), detection_limit_percent=0.4)
    assert "no ground-glass opacity or consolidation in either lung above the detection limit of 0.4%." in page(normal)


@pytest.mark.parametrize("slices", [np.s_[18:23], np.s_[20:21]], ids=["slab", "one slice"])
def test_an_ungraded_scan_says_why_and_names_no_grade_or_zone(phantom, page, slices):
    slab = measured(phantom, slices=slices)
    words = page(slab)
    assert "Not graded" in words
    assert slab.not_graded_because in words
    assert "NCP" not in words
    assert "predominance" not in words


def test_points_are_not_printed_without_their_sum(severe, page):
    unscored = replace(severe, lobes=severe.lobes | {"severity_score": None, "not_scored_because": "Cut off."})
    words = page(unscored)
    assert "No CT severity score. Cut off." in words and not re.search("Lobe score| of 5", words)


def test_other_findings_are_each_pictured_and_the_reader_is_named(phantom, severe, page):
    other = np.zeros_like(phantom.lungs)
    levels = dict(zip(OtherFinding, (8, 14, 26, 32), strict=True))
    for label, z in levels.items():
        other[z, 38:43, 22:27] = label
    position = phantom.grid.position(np.array([levels[OtherFinding.NODULE], 40, 24])).tolist()
    nodule = {
        "kind": "nodule",
        "lung": "right",
        "lobe": None,
        "diameter_mm": 18,
        "volume_ml": 3,
        "position_lps_mm": position,
    }
    result = replace(severe, masks=replace(severe.masks, other_findings=other), nodules=[nodule])
    result = assessed(result, Assessment("Dr Ode", "2021-02-03T14:05:00+01:00", comment="<b>Known</b>"))
    overlay = Overlay.of(result)
    assert set(levels.values()) <= set(axial_slices(result, overlay))
    for segment in OTHER_SEGMENTS:
        assert (np.asarray(overlay.draw(Plane.AXIAL, levels[segment.label])) == colour_of(segment)).all(axis=2).any()
    words = page(result)
    assert all(segment.name in words for segment in OTHER_SEGMENTS)
    assert "(4) Nodule in the right lung, 18 mm across, 3 mL, slice 27" in words
    assert "Reviewed by Dr Ode on 2021-02-03 at 14:05." in words


def test_an_opacity_is_not_pointed_at_in_the_nodule_that_it_touches(phantom):
    opacities, other = np.zeros((2, *phantom.lungs.shape), np.uint8)
    opacities[19, 38:43, 22:27], other[20, 38:43, 22:27] = Opacity.GROUND_GLASS, OtherFinding.NODULE
    result = measured(replace(phantom, opacities=opacities))
    nodule = {"position_lps_mm": phantom.grid.position(np.array([20, 40, 24]))}
    result = replace(result, masks=replace(result.masks, other_findings=other), nodules=[nodule])
    shown = axial_slices(result, Overlay.of(result))
    assert (list(shown[19]), list(shown[20])) == ([1], [2])


def test_a_scan_without_lungs_is_not_called_clear(phantom, page):
    belly = phantom.grid.image(np.repeat(phantom.hu[:1], len(phantom.hu), axis=0))
    words = page(analyze(belly, lungs="unsupervised", opacities="spcnn"))
    assert "No lung was found" in words
    assert "0.0%" not in words


def test_many_warnings_keep_to_their_page_and_are_counted(severe, page):
    words = page(replace(severe, warnings=[f"Warning {number}. " + "long " * 40 for number in range(200)]))
    assert all(f"Warning {number}. " in words for number in range(10))
    assert f"{200 - words.count('Warning ')} more: see result.json" in words


def test_identifiers_appear_only_when_asked_for_and_stay_text(phantom, page, tmp_path):
    others = {"AccessionNumber": "ACC-93", "PatientAge": "050Y", "SeriesDescription": "for Dr Ode"}
    write_dicom_series(
        phantom.image, tmp_path / "study", PatientName="Müller<b>^张三&amp;", PatientID="ID-4711", **others
    )
    result = measured(phantom, tmp_path / "study")
    anonymous = page(result)
    assert not any(
        identifier in anonymous for identifier in ("Müller", "4711", "1970", "2020-03-05", "ACC-93", "years", "Ode")
    )
    named = page(result, identify=True)
    assert "Name: Müller<b>, 张三&amp; | ID: ID-4711 | Birth date: 1970-01-02 | Age: 50 years | Sex: F" in named
    assert "Accession number: ACC-93" in named


def test_the_findings_and_the_key_image_give_the_scanners_image_number(phantom, page, tmp_path):
    slices = dicom_slices(phantom.image)
    for z, dataset in enumerate(slices):
        dataset.InstanceNumber = 500 - 3 * z
    save_slices(slices, tmp_path / "study")
    opacities = (ball(phantom, (0, 20, -75), 20) & (phantom.lungs > 0)).astype(np.uint8)
    opacities[np.arange(len(opacities)) != 20] = 0
    words = page(measured(replace(phantom, opacities=opacities), tmp_path / "study"))
    assert re.search(r"\(1\) Ground-glass opacity in the right [^(]*, image 440\.", words)
    assert "Image 440, lung window Overlay, with (1)" in words


@pytest.mark.parametrize("seed", range(20))
def test_key_slices_lie_apart_and_show_lung_wherever_the_marks_are(phantom, seed):
    marks = np.zeros_like(phantom.lungs)
    voxel = np.random.default_rng(seed).choice(np.argwhere(phantom.lungs))
    marks[tuple(slice(index - 1, index + 2) for index in voxel)] = Opacity.GROUND_GLASS
    overlay = Overlay(phantom.hu, phantom.lungs, marks * (phantom.lungs > 0), SPACING)
    for plane in (Plane.AXIAL, Plane.CORONAL):
        areas = np.count_nonzero(np.moveaxis(phantom.lungs, plane, 0), axis=(1, 2))
        chosen = overlay.key_slices(plane, 3)
        assert len(chosen) == 3 and areas[chosen].min() >= areas.max() / 4
        assert min(abs(a - b) for a, b in pairwise(chosen)) * SPACING[plane] >= 15


def test_opacities_on_neighbouring_slices_share_a_key_image(phantom):
    right, left = ball(phantom, (4, 20, -75), 18), ball(phantom, (-4, 20, 75), 16)
    result = measured(replace(phantom, opacities=((right | left) & (phantom.lungs > 0)).astype(np.uint8)))
    assert result.lesions[0]["position_lps_mm"][2] != result.lesions[1]["position_lps_mm"][2]
    assert [list(shown) for shown in axial_slices(result, Overlay.of(result)).values()] == [[1, 2], [], []]


@pytest.mark.parametrize("plane", [Plane.AXIAL, Plane.CORONAL])
def test_pictures_have_the_right_on_the_left_and_the_head_or_front_on_top(phantom, plane):
    z, y, _ = np.indices(phantom.lungs.shape)
    marks = ((phantom.lungs == Side.RIGHT) & (z > 24) & (y < 34)) * np.uint8(Opacity.CONSOLIDATION)
    overlay = Overlay(phantom.hu, phantom.lungs, marks, SPACING)
    (index,) = overlay.key_slices(plane, 1)
    pixels = np.asarray(overlay.draw(plane, index))

    def centre(colour):
        return np.argwhere((pixels == colour).all(axis=2)).mean(axis=0) / pixels.shape[:2]

    assert (centre(OPACITY_COLOURS[Opacity.CONSOLIDATION]) < 0.5).all()
    marked = np.argwhere(marks)
    x, y = overlay.point_of(plane, marked[marked[:, plane] == index].mean(axis=0))
    assert centre(OPACITY_COLOURS[Opacity.CONSOLIDATION]) == pytest.approx((y / 480, x / 640), abs=0.03)
    assert centre(LUNG_COLOURS[Side.RIGHT])[1] < 0.5 < centre(LUNG_COLOURS[Side.LEFT])[1]


def test_a_sagittal_picture_has_the_front_on_the_left_and_the_fissures_drawn(phantom):
    z, y, x = np.indices(phantom.lungs.shape)
    marks = ((phantom.lungs > 0) & (z > 24) & (y < 34)) * np.uint8(Opacity.CONSOLIDATION)
    overlay, index = Overlay(phantom.hu, phantom.lungs, marks, SPACING), int(x[phantom.lungs == Side.RIGHT].mean())
    plain = np.asarray(overlay.draw(Plane.SAGITTAL, index))
    assert (np.argwhere((plain == OPACITY_COLOURS[2]).all(axis=2)).mean(axis=0) / plain.shape[:2] < 0.5).all()
    divided = np.asarray(replace(overlay, lobes=lobes_of(phantom.lungs)).draw(Plane.SAGITTAL, index))
    rows_with_a_line = np.flatnonzero((divided != plain).any(axis=2).sum(axis=1) > 50)
    assert np.count_nonzero(np.diff(rows_with_a_line) > 1) + 1 == 2


def test_the_letters_of_a_mirrored_scan_give_the_true_sides(phantom, monkeypatch):
    letters = []
    monkeypatch.setattr("CovidScreenLib.export.overlays.write_on", lambda _, place, words, *__: letters.append(words))
    for lungs in (phantom.lungs, phantom.lungs[..., ::-1]):
        Overlay(phantom.hu, lungs, 0 * lungs, SPACING).plain(Plane.AXIAL, 20, 64)
    assert "".join(letters) == "RLLR"

import json
import re
import shutil
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib import Refusal, analyze, compare
from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.cli.main import main
from CovidScreenLib.core.vocabulary import Lobe
from CovidScreenLib.follow_up.changes import measure_changes
from CovidScreenLib.follow_up.compare import ORDER_UNKNOWN, compare_visits
from CovidScreenLib.follow_up.legend import NOT_CHECKED, Change
from CovidScreenLib.follow_up.registration import Registration, register
from CovidScreenLib.follow_up.report import matching_slice
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.scans.dicom.identity import interval_between, shifted_time
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.scan import Grid
from Testing.dicom_writer import write_dicom_series
from Testing.follow_up.visits import another_day, dice, save_visit, true_changes
from Testing.pdf_reading import pages_of
from Testing.scans.chest import lobes_of

SPACING = (4.0, 3.0, 3.0)


@pytest.fixture(scope="module")
def first():
    return make_phantom(10, 20, spacing=SPACING)


@pytest.fixture(scope="module")
def earlier(first, tmp_path_factory):
    return save_visit(tmp_path_factory.mktemp("earlier"), first.grid.image, first)


def test_a_known_change_is_found_under_another_breath_position_and_storage_order(first, earlier, tmp_path):
    second, moved = make_phantom(30, 6, spacing=SPACING), another_day(first.grid)

    def show(array):
        return sitk.DICOMOrient(moved(array), "RIA")

    later = save_visit(tmp_path / "later", show, second)
    outcome = CliRunner().invoke(main, ["compare", str(earlier), str(later), "--out", str(tmp_path / "out")])
    assert outcome.exit_code == 0, outcome.output
    stored = json.loads((tmp_path / "out/comparison.json").read_text())
    assert stored["format"] == 3
    assert (stored["trend"]["right"], stored["trend"]["left"]) == ("increased", "decreased")
    assert [stored["change_points"][lung] for lung in ("right", "left")] == pytest.approx([20, -14], abs=2)
    assert stored["summary"].startswith("Opacity has increased in the right lung and decreased in the left lung.")
    assert (stored["interval_days"], "scans were not found" in pages_of(tmp_path / "out/comparison.pdf")[0]) == (
        None,
        True,
    )
    assert "from MiNCP to MoNCP" in stored["summary"]
    assert stored["summary"] in outcome.stdout
    assert stored["summary"] in pages_of(tmp_path / "out/comparison.pdf")[0]
    assert "New: opacity at the later visit only" in pages_of(tmp_path / "out/comparison.pdf")[0]
    assert any("breath" in warning for warning in stored["warnings"])
    assert len((tmp_path / "out/comparison.csv").read_text().splitlines()) == 1 + len(stored["regions"]) + len(
        stored["lobes"]
    )

    truth = show(true_changes(first, second))
    found = sitk.ReadImage(tmp_path / "out/change.nii.gz")
    assert Grid.of(found) == Grid.of(sitk.ReadImage(later / "lungs.nii.gz"))
    for change in Change:
        marked, true = (sitk.GetArrayFromImage(image) == change for image in (found, truth))
        assert dice(marked, true) > 0.75
        assert stored["opacity_ml"][change.name.lower()] == pytest.approx(true.sum() * np.prod(SPACING) / 1000, rel=0.2)


def test_another_breath_alone_is_within_error_in_every_region(first, earlier, tmp_path):
    comparison = compare(earlier, save_visit(tmp_path, another_day(first.grid, -10, 15), first), tmp_path / "out")
    assert {row["trend"] for row in comparison.regions} == {"within error"}
    assert comparison.opacity_ml["persisting"] > 5 * max(
        comparison.opacity_ml["new"], comparison.opacity_ml["resolved"]
    )


def test_two_kernels_of_one_scan_differ_within_error(shared_data, tmp_path):
    for kernel in ("first", "second"):
        analyze(shared_data / f"chests/tumour_a0001_{kernel}.nii.gz").save(tmp_path / kernel, report=False)
    comparison = compare(tmp_path / "first", tmp_path / "second", tmp_path / "out")
    assert {row["trend"] for row in comparison.regions} == {"within error"}
    assert comparison.lung_dice > 0.98


@pytest.mark.parametrize(
    ("before", "limit", "reach", "trend"),
    [
        (9.6, 0, None, "within error"),
        (8, 0, None, "increased"),
        (8, 3, None, "within error"),
        (6, 0, 3, "within error"),
        (5, 0, 3, "increased"),
        (15, 0, 3, "decreased"),
    ],
)
def test_the_error_comes_from_both_ranges_and_the_detection_limit(earlier, before, limit, reach, trend):
    def stated(findings, percent):
        return replace(
            findings,
            regions=[region | {"involvement_percent": percent} for region in findings.regions],
            involvement_percent=dict.fromkeys(findings.involvement_percent, percent),
            involvement_range_percent=reach
            and {lung: [percent - reach, percent + reach] for lung in findings.lung_volume_ml},
            detection_limit_percent=limit,
        )

    visit = read_visit(earlier)
    change_map, right = np.zeros_like(visit.lungs), np.flatnonzero(visit.lungs == 1)
    change_map.flat[right[: round(len(right) * before / 100)]] = Change.PERSISTING
    later = replace(visit, findings=stated(visit.findings, 10))
    assert measure_changes(stated(visit.findings, before), later, change_map, comparable=True)[0]["trend"] == trend


def test_other_methods_are_warned_of_and_an_ungraded_visit_gets_no_verdict(earlier):
    visit = read_visit(earlier)
    findings = replace(visit.findings, models={"segmenter": "a"})
    other = replace(findings, methods=findings.methods | {"opacities": "spcnn"}, models={"segmenter": "b"})
    other = replace(other, grade=None, not_graded_because="The bases are missing.")
    other = assessed(other, Assessment("Lee", grade="MiNCP", reason="What is in view"))
    comparison, _ = compare_visits(replace(visit, findings=findings), replace(visit, findings=other))
    assert set(comparison.trend.values()) == {"not comparable"}
    for words in ("later visit was not graded", "The bases are missing.", "user, then SPCNN)", "different models"):
        assert words in " ".join(comparison.warnings)


def test_the_score_is_compared_and_another_reconstruction_is_warned_of(earlier, monkeypatch):
    visit = read_visit(earlier)
    monkeypatch.setattr("CovidScreenLib.follow_up.compare.register", lambda *_: Registration(0 * visit.lungs, 1, {}))

    def stated(score, kernel, thickness, **others):
        lobes = visit.findings.lobes | {"severity_score": score}
        acquisition = visit.findings.acquisition | {"kernel": kernel, "slice_thickness_mm": thickness}
        return replace(visit, findings=replace(visit.findings, lobes=lobes, acquisition=acquisition, **others))

    other, _ = compare_visits(stated(7, "B30f", 5), stated(12, "B70f", 1))
    assert "The CT severity score went from 7 to 12 of 25." in other.summary
    assert "kernel (B30f, then B70f) and slice thickness (5 mm, then 1 mm)" in " ".join(other.warnings)
    alike, _ = compare_visits(stated(7, "B30f", 1.25), stated(None, "B30f", 1, edited=True, corrected=["lobes"]))
    assert "score" not in alike.summary
    assert alike.warnings == [NOT_CHECKED, ORDER_UNKNOWN]


@pytest.mark.parametrize("kept", [np.s_[38:39], np.s_[:, :, :55]], ids=["one slice", "one lung"])
def test_lungs_that_do_not_match_get_no_verdict(earlier, kept):
    visit = read_visit(earlier)
    lungs = np.zeros_like(visit.lungs)
    lungs[kept] = visit.lungs[kept]
    comparison, _ = compare_visits(visit, replace(visit, lungs=lungs, opacities=visit.opacities * (lungs > 0)))
    assert set(comparison.trend.values()) == {"not comparable"}
    assert "do not match" in comparison.warnings[0]


@pytest.fixture(scope="module")
def visits_of(small_phantoms, tmp_path_factory):
    """Result folders of one chest from DICOM, by the patient that it names."""
    chest, root = small_phantoms["right"], tmp_path_factory.mktemp("patients")
    masks = {"lungs": chest.grid.image(chest.lungs), "opacities": chest.grid.image(chest.opacities)}
    patients = {
        "ann": ("H-4471", "Lee^Ann", "20200225"),
        "married": ("H-4471", "Roe^Ann", "20200310"),
        "bob": ("H-9", "Ray^Bob", "20200310"),
        "none": ("", "", "20200310"),
    }
    for visit, (number, name, day) in patients.items():
        write_dicom_series(chest.image, root / "dicom" / visit, PatientID=number, PatientName=name, StudyDate=day)
        analyze(root / "dicom" / visit, **masks).save(root / visit, report=False)
    analyze(chest.image, **masks).save(root / "image", report=False)
    return root


def test_two_patients_are_refused_and_nothing_says_who_they_are(visits_of, tmp_path):
    with pytest.raises(Refusal, match="different patients"):
        compare(visits_of / "ann", visits_of / "bob", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    stored = (visits_of / "ann/result.json").read_text()
    assert len(json.loads(stored)["source"]["patient_check"]) == 3
    assert "H-4471" not in stored and "Lee" not in stored and not re.search(r"2020-?02-?25", stored)


@pytest.mark.parametrize(("later", "checked"), [("married", True), ("none", False), ("image", False)])
def test_the_pdf_says_when_identity_was_not_checked(visits_of, tmp_path, later, checked):
    assert compare(visits_of / "ann", visits_of / later, tmp_path).identity_checked == checked
    assert ("identity was not checked" in pages_of(tmp_path / "comparison.pdf")[0]) != checked


def run_compare(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)


def test_visits_know_their_order_and_interval_and_show_their_scans_but_no_date(visits_of, tmp_path):
    first, second = visits_of / "ann", visits_of / "married"
    refused = run_compare(second, first, "--out", tmp_path)
    assert refused.exit_code == 2 and "wrong order" in refused.stderr and "14 days after" in refused.stderr
    assert "The visits are 14 days apart." in run_compare(first, second, "--out", tmp_path).stdout
    pages = " ".join(pages_of(tmp_path / "comparison.pdf"))
    matches = re.findall(r"Earlier\. Image (\d+) Later\. Image (\d+)", pages)
    assert len(matches) == 3 and all(then == now for then, now in matches)
    assert not re.search(r"2020-?0[23]|Ann|H-4471", pages + (tmp_path / "comparison.json").read_text())
    assert compare(second, first, tmp_path, ignore_dates=True).interval_days is None


def test_a_follow_up_for_the_archive_names_the_patient_and_belongs_to_the_later_study(visits_of, tmp_path, monkeypatch):
    moved = [shutil.copytree(visits_of / name, tmp_path / name) for name in ("ann", "married")]
    scans, out = [visits_of / "dicom" / folder.name for folder in moved], tmp_path / "out"
    assert "--scans" in run_compare(*moved, "--out", out, "--dicom").stderr
    assert run_compare(*moved, "--out", out, "--scans", *scans[::-1]).exit_code == 2
    assert run_compare(*moved, "--out", out, "--dicom", "--identify", "--scans", *scans).exit_code == 0
    page = pages_of(out / "comparison.pdf")[0]
    assert "Name: Roe, Ann | ID: H-4471" in page and re.search(
        "Earlier study: 2020-02-25.*Later study: 2020-03-10", page
    )
    document, image = pydicom.dcmread(out / "comparison.dcm"), pydicom.dcmread(next(scans[1].iterdir()))
    assert document.EncapsulatedDocument.startswith((out / "comparison.pdf").read_bytes())
    assert (document.StudyInstanceUID, document.BurnedInAnnotation) == (image.StudyInstanceUID, "YES")
    monkeypatch.setattr("CovidScreenLib.export.dicom.series.build_document", None)
    assert run_compare(*moved, "--out", out, "--dicom", "--scans", *scans).exit_code == 3
    assert not (out / "comparison.dcm").exists()


def test_shifted_times_give_the_interval_for_any_patient_and_dates():
    random = np.random.default_rng(0)
    for patient in range(1, 300):
        first = datetime(2000, 1, 1) + timedelta(minutes=int(random.integers(1e7)))
        second = first + timedelta(minutes=int(random.choice([-1, 1]) * 10 ** random.uniform(0, 7)))
        times = (shifted_time(f"P{patient}", "", f"{own:%Y%m%d}", f"{own:%H%M%S}") for own in (first, second))
        days, minutes = interval_between(*times)
        assert (days, timedelta(days, minutes=minutes)) == ((second.date() - first.date()).days, second - first)
    assert len({shifted_time(f"P{patient}", "", "20200305", "") for patient in range(1, 9)}) == 8
    assert {shifted_time("P1", "", day, "") for day in ("", "00000000", "19000101", "ANON")} == {None}


def test_lobes_and_types_of_opacity_are_compared(small_phantoms, tmp_path):
    chest = small_phantoms["right"]
    lobes = lobes_of(chest.lungs)
    for name, lobe, label in (("earlier", Lobe.RIGHT_LOWER, 1), ("later", Lobe.LEFT_UPPER, 2)):
        masks = {"lungs": chest.lungs, "lobes": lobes, "opacities": (lobes == lobe) * np.uint8(label)}
        images = {key: chest.grid.image(labels) for key, labels in masks.items()}
        analyze(chest.image, **images).save(tmp_path / name, report=False)
    comparison = compare(tmp_path / "earlier", tmp_path / "later", tmp_path / "out")
    rows = {f"{row['lung']} {row['region']}": row for row in comparison.lobes}
    cleared, filled = rows.pop("right lower lobe"), rows.pop("left upper lobe")
    cleared_ml, filled_ml = (
        np.sum(lobes == lobe) * np.prod(chest.spacing) / 1000 for lobe in (Lobe.RIGHT_LOWER, Lobe.LEFT_UPPER)
    )
    assert (cleared["trend"], cleared["earlier_score"], cleared["later_score"]) == ("decreased", 5, 0)
    assert [cleared["earlier_ground_glass_ml"], cleared["resolved_ml"]] == pytest.approx([cleared_ml] * 2, rel=0.02)
    assert [filled["later_consolidation_ml"], filled["new_ml"]] == pytest.approx([filled_ml] * 2, rel=0.02)
    assert [row["trend"] for row in rows.values()] == ["within error"] * 3
    assert f"Consolidation went from 0 mL to {filled_ml:.0f} mL." in comparison.summary


def test_the_earlier_slice_is_the_one_through_the_same_lung(earlier):
    visit = read_visit(earlier)
    lower = replace(visit, lungs=np.roll(visit.lungs, -3, 0), opacities=np.roll(visit.opacities, -3, 0))
    registration = register(visit, lower)
    assert [matching_slice(visit, lower, registration, z) for z in (25, 45)] == [28, 48]


def erase(path):
    sitk.WriteImage(sitk.ReadImage(path) * 0, path)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("result.json", lambda path: path.unlink(), "not a complete result folder"),
        ("lungs.nii.gz", lambda path: path.unlink(), "lungs.nii.gz cannot be read"),
        ("lungs.nii.gz", lambda path: path.write_bytes(path.read_bytes()[:2000]), "cut off"),
        ("lungs.nii.gz", erase, "has no lungs"),
        ("opacities.nii.gz", erase, "not those that its result.json measures"),
    ],
)
def test_a_damaged_result_is_refused(earlier, tmp_path, name, damage, cause):
    damage(shutil.copytree(earlier, tmp_path / "later") / name)
    with pytest.raises(Refusal, match=cause):
        compare(earlier, tmp_path / "later", tmp_path / "out")
    assert not (tmp_path / "out").exists()

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from CovidScreenLib import analyze
from CovidScreenLib.analysis.measurements import BY_KEY, LOBES, MEASUREMENTS, Group, Part, in_group, parts_of
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.cohort.table.rows import analysed_row, columns_of, dictionary_rows, refused_row
from CovidScreenLib.segmentation.lobes.fissures import Fissure
from CovidScreenLib.storage.results import read_findings
from Testing.released.stored import STORED
from Testing.scans.chest import PHANTOM, image_of, lobes_of

IDENTITY_COLUMNS = ["patient_id", "accession_number", "study_date", "age_years", "sex"]


@pytest.fixture(scope="module")
def result():
    masks = {"lungs": PHANTOM.lungs, "opacities": PHANTOM.opacities, "lobes": lobes_of(PHANTOM.lungs)}
    return analyze(PHANTOM.image, **{name: image_of(mask) for name, mask in masks.items()})


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    result.save(folder, report=False)
    return folder


def test_no_two_measurements_share_a_key_a_label_or_a_code():
    for name in ("key", "label", "code"):
        assert len({getattr(measurement, name) for measurement in MEASUREMENTS}) == len(MEASUREMENTS)
    assert all(len(own.code.value) <= 16 and len(own.code.meaning) <= 64 for own in MEASUREMENTS)


def test_the_json_holds_what_the_table_lists(folder):
    stored = json.loads((folder / "result.json").read_text())
    extent, density = ([own.key for own in in_group(group)] for group in (Group.EXTENT, Group.DENSITY))
    assert list(stored["regions"][0]) == ["lung", "region", *extent]
    assert list(stored["density"]) == ["right", "left", "total"] and list(stored["density"]["total"]) == density
    for row in stored["lobes"]["by_lobe"]:
        assert set(extent) < row.keys() and list(row["density"]) == density
    weights = [BY_KEY["weight_g"].value(read_findings(folder), part) for part in LOBES]
    assert sum(weights) == pytest.approx(stored["density"]["total"]["weight_g"], abs=0.3)


def test_values_in_words(result):
    involvement = BY_KEY["involvement_percent"]
    assert (involvement.text(result, Part.RIGHT), involvement.text(result, "left", unit=False)) == ("15.0%", "0.0")
    assert (BY_KEY["mean_hu"].format(-0.2), BY_KEY["score"].text(result, Part.BOTH)) == ("0 HU", "-")
    speck = replace(result, regions=[region | {"involvement_percent": 0.03} for region in result.regions])
    assert involvement.text(speck, Part.LEFT) == "<0.1%"
    ranged = replace(result, involvement_range_percent={"right": [12.04, 18], "left": [0, 0.04]})
    assert [involvement.range_text(ranged, part) for part in ("right", "left")] == ["12.0 to 18.0%", None]


def test_the_caveat_gives_kernel_and_thickness_or_says_that_they_are_unknown(result):
    assert density_caveat(result).endswith("an unknown kernel and slices 10 mm apart, of unknown thickness.")
    known = replace(result, acquisition=result.acquisition | {"kernel": "B70f", "slice_thickness_mm": 1.25})
    assert density_caveat(known).endswith("kernel B70f and 1.25 mm slices.")


def test_each_fissure_is_said_to_be_seen_or_estimated(result):
    fissures = {"right oblique": "seen", "horizontal": "estimated", "left oblique": "seen"}
    assert fissures_in_words(result) is None
    assert fissures_in_words(replace(result, lobes=result.lobes | {"fissures": fissures})) == (
        "The right oblique and left oblique fissures were seen. "
        "The horizontal fissure was estimated from the lungs' shape."
    )


def test_the_exported_histogram_is_that_of_the_scans_own_voxels(result, folder):
    with (folder / "histogram.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["hu", *(f"{part.in_columns}_ml" for part in parts_of(result))]
    values, counts = np.unique(PHANTOM.hu[PHANTOM.lungs == 2], return_counts=True)
    found = {int(row["hu"]): float(row["left_ml"]) for row in rows if float(row["left_ml"])}
    assert found == pytest.approx(dict(zip(values.tolist(), counts * 0.2, strict=True)))


def test_a_cohorts_row_has_the_results_figures(result):
    row = analysed_row("a", "a.nii", result, [])
    assert (row["worse_lung_percent"], row["left_percent"]) == (result.involvement_percent["right"], 0)
    assert row["total_perc15_hu"] == result.density["total"]["perc15_hu"]
    assert row["right_lower_lobe_percent"] == result.lobes["by_lobe"][2]["involvement_percent"]
    assert row["severity_score"] == sum(row[f"{part.in_columns}_score"] for part in LOBES) > 0
    assert (row["slice_thickness_mm"], row["slice_spacing_mm"], row["grader_sha256"]) == (
        None,
        10,
        result.models["grader"],
    )


def test_the_patients_columns_come_only_on_request_and_hold_no_name(result):
    identity = {"Name": "Doe, Jane", "ID": "007", "Birth date": "1970-01-02", "Age": "18 months", "Sex": "F"}
    plain, named = (analysed_row("a", "a", result, [], own) for own in (None, identity))
    assert [name for name in columns_of([named]) if name not in columns_of([plain])] == IDENTITY_COLUMNS
    assert [named[name] for name in IDENTITY_COLUMNS] == ["007", None, None, 1, "F"]
    assert "Doe" not in str(named) and "1970" not in named.values()


def test_every_column_is_described_and_those_of_the_first_release_remain(result):
    two_classes = replace(result, probabilities={"NOR": 0.1, "NCP": 0.9})
    rows = [analysed_row("a", "a", two_classes, [], {}), refused_row("b", "b", "No.")]
    columns = columns_of(rows)
    described = {entry["column"]: entry for entry in dictionary_rows(columns)}
    assert list(described) == columns and all(entry["description"] for entry in described.values())
    assert {f"{fissure.replace(' ', '_')}_fissure" for fissure in Fissure} < set(columns)
    types = {"text": str, "number": (int, float), "boolean": bool}
    assert all(
        isinstance(value, types[described[name]["type"]]) for name, value in rows[0].items() if value is not None
    )
    with (STORED / "batch/cohort.csv").open(encoding="utf-8-sig") as file:
        assert set(next(csv.reader(file))) < set(columns)

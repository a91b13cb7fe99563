import numpy as np
import pytest
from pydicom import uid

from CovidScreenLib import Refusal
from CovidScreenLib.scans.dicom.content import names_a_projection
from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import as_enhanced, dicom_slices, save_slices, write_dicom_series
from Testing.scans.chest import PHANTOM, assert_is_phantom, in_the_shell

SLAB = PHANTOM.image[:, :, 14:16]


def derived(term, **tags):
    return {"ImageType": ["DERIVED", "SECONDARY", "AXIAL", term], **tags}


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        (derived("MAT_SPECIFIC"), "dual-energy"),
        (derived("EFF_ATOMIC_NUM"), "dual-energy"),
        (derived("ELECTRON_DENSITY"), "dual-energy"),
        (derived("MPR", SeriesDescription="Iodine 70keV"), "dual-energy"),
        ({"SeriesDescription": "Liver VNC Iodine_Map"}, "dual-energy"),
        ({"RescaleType": "mg/ml"}, "dual-energy"),
        (derived("PERFUSION"), "perfusion"),
        ({"SeriesDescription": "DE #PP Lung PBV"}, "perfusion"),
        ({"RescaleType": "ml/100ml/min"}, "perfusion"),
        ({"RescaleType": "PCT"}, "parametric"),
        ({"SOPClassUID": uid.ParametricMapStorage}, "parametric"),
    ],
    ids=str,
)
def test_a_map_is_refused_as_one_even_if_it_looks_like_hounsfield_units(tags, kind, tmp_path):
    write_dicom_series(SLAB, tmp_path, **tags)
    with pytest.raises(Refusal, match=f"no CT volume, only a {kind} map"):
        read_scan(tmp_path)


def test_enhanced_ct_gives_its_units_with_each_frame(tmp_path):
    dataset = as_enhanced(dicom_slices(SLAB))
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        groups.PixelValueTransformationSequence[0].RescaleType = "Z_EFF"
    with pytest.raises(Refusal, match="dual-energy map"):
        read_scan(*save_slices([dataset], tmp_path))


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        (derived("VMI"), "monoenergetic"),
        (derived("ME70KEV"), "monoenergetic"),
        ({"SeriesDescription": "MonoE 55keV[HU]"}, "monoenergetic"),
        (derived("MAT_REMOVED", SeriesDescription="Iodine removed", RescaleType="HU_MOD"), "non-contrast"),
        ({"SeriesDescription": "Thorax_VNC"}, "non-contrast"),
    ],
    ids=str,
)
def test_a_virtual_image_gets_a_warning(tags, kind, tmp_path):
    write_dicom_series(SLAB, tmp_path, **tags)
    scan = read_scan(tmp_path)
    assert [f"virtual {kind}" in warning for warning in scan.warnings] == [True]
    assert scan.defects == ()


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesDescription": "Chest non contrast", "RescaleType": "HU"},
        {"SeriesDescription": "Lung perfusion protocol, iodine 350", "RescaleType": "US"},
        derived("MPR", SeriesDescription="Chest with iodine contrast"),
    ],
    ids=str,
)
def test_a_plain_scan_is_not_taken_for_either(tags, tmp_path):
    write_dicom_series(SLAB, tmp_path, **tags)
    assert read_scan(tmp_path).warnings == ()


def test_the_conventional_series_of_a_dual_energy_study_is_chosen(tmp_path):
    write_dicom_series(PHANTOM.image + 5, tmp_path / "map", SeriesNumber=1, SeriesDescription="Iodine map")
    write_dicom_series(PHANTOM.image + 9, tmp_path / "virtual", SeriesNumber=2, SeriesDescription="70 keV")
    write_dicom_series(PHANTOM.image, tmp_path / "plain", SeriesNumber=3)
    assert_is_phantom(read_scan(tmp_path))
    chosen = read_scan(tmp_path, "2")
    np.testing.assert_array_equal(chosen.hu, PHANTOM.hu + 9)
    assert chosen.source.series_option == "2"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "AX LUNG MIPS",
            "MIPs",
            "MIP10",
            "10mmMIP",
            "ThinMIP",
            "MIPax",
            "MinIP",
            "MinIPs",
            "Min-IP",
            "M.I.P.",
            "MaxIP",
        ),
        *("MAX_IP", "Maximum intensity projection", "min. intensity", r"DERIVED\PRIMARY\VOLUME\MAXIMUM"),
    ],
)
def test_a_projection_is_known_however_it_is_spelt(text):
    assert names_a_projection(text)


@pytest.mark.parametrize(
    "text", ["Chest and hemipelvis", "Semiprone", "MIPAV export", "Maximum inspiration", "Philips"]
)
def test_other_words_are_no_projection(text):
    assert not names_a_projection(text)


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesDescription": "AX LUNG MIPS"},
        {"SeriesDescription": "Roe MIP", "PatientName": "Roe^Ann"},
        {"DerivationDescription": "Minimum intensity projection"},
        {"VolumeBasedCalculationTechnique": "MAX_IP"},
    ],
    ids=str,
)
def test_a_projection_is_not_graded_whichever_field_says_so(tags, tmp_path):
    write_dicom_series(SLAB, tmp_path, **tags)
    assert [defect.code for defect in read_scan(tmp_path).defects] == ["projection"]


@pytest.mark.parametrize(
    ("age", "defects", "is_minor"),
    [("003Y", ["child"], True), ("030M", ["child"], True), ("001D", [], True), ("015Y", [], True), ("000Y", [], False)],
)
def test_a_small_child_is_known_by_its_age_and_a_placeholder_is_not(age, defects, is_minor, tmp_path):
    write_dicom_series(SLAB, tmp_path, PatientAge=age, PatientBirthDate="")
    scan = read_scan(tmp_path)
    assert ([defect.code for defect in scan.defects], scan.source.is_of_a_minor) == (defects, is_minor)


def test_a_reader_never_sees_a_series_description(tmp_path):
    write_dicom_series(PHANTOM.image, tmp_path / "a", SeriesNumber=1, SeriesDescription="Zyxwort soft")
    write_dicom_series(SLAB, tmp_path / "b", SeriesNumber=2, SeriesDescription="Zyxwort sharp")
    (warning,) = read_scan(tmp_path).warnings
    assert warning == "Analysed series 1, 30 slices. The input also holds series 2, 2 slices."
    assert "Zyxwort" not in str(warning.as_json())
    assert 'series 2 "Zyxwort sharp"' in in_the_shell([warning])[0]

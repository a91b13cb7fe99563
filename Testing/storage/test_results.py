import json
import resource
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from CovidScreenLib import Refusal, api
from CovidScreenLib.storage.results import FORMAT, Outputs, findings_as_json, promised_files, read_findings
from Testing.phantoms import phantom, with_true_masks


@pytest.fixture(scope="module")
def mild():
    return with_true_masks(phantom())


@pytest.fixture(scope="module")
def moderate():
    return with_true_masks(phantom(30, 5))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_folder_has_the_documented_files_and_reads_back(mild, tmp_path):
    mild.save(tmp_path / "a" / "case")
    folder = tmp_path / "a" / "case"
    assert set(contents(folder)) == {
        "result.json",
        "lungs.nii.gz",
        "opacities.nii.gz",
        "segmentation.seg.nrrd",
        "lobes.nii.gz",
        "other_findings.nii.gz",
        "histogram.csv",
        "report.pdf",
        ".covidscreen.json",
        ".covidscreen.lock",
    }
    saved = json.loads((folder / "result.json").read_text())
    assert (saved["format"], saved["grade"], saved["involvement_percent"]["right"]) == (FORMAT, "MiNCP", 12)
    assert findings_as_json(read_findings(folder)) == findings_as_json(mild)
    layers = sitk.GetArrayFromImage(sitk.ReadImage(folder / "segmentation.seg.nrrd"))
    for layer, name in enumerate(("lungs", "opacities")):
        image = sitk.ReadImage(folder / f"{name}.nii.gz")
        assert image.GetOrigin() == pytest.approx(phantom().image.GetOrigin())
        assert np.array_equal(sitk.GetArrayFromImage(image), getattr(phantom(), name))
        assert np.array_equal(layers[..., layer], getattr(phantom(), name))


def test_a_saved_result_opens_with_its_masks_but_only_on_its_own_scan(mild, moderate, tmp_path):
    mild.save(tmp_path, report=False)
    opened = api.open_result(tmp_path, mild.scan)
    assert findings_as_json(opened) == findings_as_json(mild)
    for name in ("lungs", "opacities", "lobe_labels"):
        assert np.array_equal(getattr(opened, name), getattr(mild, name))
    assert {*promised_files(opened, Outputs(report=False)), "result.json"} == {
        n for n in contents(tmp_path) if n[0] != "."
    }
    with pytest.raises(Refusal, match="another scan"):
        api.open_result(tmp_path, moderate.scan)


def test_a_result_without_lobes_leaves_none_of_an_earlier_one(mild, tmp_path):
    mild.save(tmp_path, report=False)
    replace(
        mild,
        masks=replace(mild.masks, lobes=None),
        mask_names=["lungs", "opacities", "other_findings"],
        lobes=mild.lobes | {"by_lobe": []},
    ).save(tmp_path, report=False)
    assert "lobes.nii.gz" not in contents(tmp_path) and api.open_result(tmp_path, mild.scan).lobe_labels is None


def test_a_new_result_leaves_no_file_of_the_old_one_and_every_file_of_the_users(mild, moderate, tmp_path):
    mild.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    moderate.save(tmp_path, report=False)
    assert read_findings(tmp_path).grade == "MoNCP"
    assert "report.pdf" not in contents(tmp_path) and contents(tmp_path)["notes.txt"] == b"mine"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("room", [0, 5_000, 30_000])
def test_a_full_disk_is_named_and_the_earlier_result_is_intact(mild, moderate, tmp_path, room):
    mild.save(tmp_path)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(Refusal, match=r"cannot be written.*File too large"):
            moderate.save(tmp_path, report=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents(tmp_path) == before


def test_a_file_in_the_folders_place_is_named(mild, tmp_path):
    (tmp_path / "out").write_text("")
    with pytest.raises(Refusal, match=r"out cannot be written: out is not a folder\.$"):
        mild.save(tmp_path / "out")


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ('{"format": 99}', "newer"), ("[]", "damaged")])
def test_a_foreign_result_is_refused(tmp_path, text, cause):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(Refusal, match=cause):
        read_findings(tmp_path)

"""The library as a notebook's user meets it."""

import base64
import io
import json
import re

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import CovidScreenLib
from Testing.released.stored import CHEST, STORED_2, copy_of


@pytest.fixture(scope="module")
def opened():
    return CovidScreenLib.open_result(STORED_2 / "results/learned", CHEST)


def test_dir_lists_the_api():
    assert {"analyze", "open_result", "run_batch", "Refusal"} <= set(dir(CovidScreenLib)) == set(CovidScreenLib.__all__)


def test_a_result_prints_in_a_few_lines_and_is_a_plain_dictionary(opened):
    assert len(str(opened).splitlines()) <= 10 and len(repr([opened])) < 1000
    assert "MoNCP" in str(opened) and f"{opened.severity_score} of 25" in str(opened)
    assert opened.to_dict()["lobes"]["severity_score"] == opened.severity_score > 0
    assert type(opened.to_dict()["grade"]) is str


def test_jupyter_gets_each_key_image_plain_and_tinted_and_a_readers_words_as_text(opened):
    page = opened.assess("Lee", grade="SeNCP", reason="<script>")._repr_html_()
    pictures = [np.array(Image.open(io.BytesIO(base64.b64decode(own)))) for own in re.findall('base64,(.*?)"', page)]
    assert [bool(np.ptp(picture, axis=2).any()) for picture in pictures] == [False] * 3 + [True] * 3
    assert "<script>" not in page and "SeNCP" in page


def test_a_saved_result_finds_its_scan_and_model_and_takes_arrays_on_its_own_grid(tmp_path):
    model = copy_of("models", tmp_path / "models", STORED_2) / "lobes.safetensors"
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(CHEST), "RAI"), tmp_path / "ct.nii")
    masks = {name: STORED_2 / f"results/corrected/{name}.nii.gz" for name in ("lungs", "opacities")}
    result = CovidScreenLib.analyze(tmp_path / "ct.nii", model=model, **masks)
    result.save(tmp_path / "out", report=False)
    again = CovidScreenLib.open_result(tmp_path / "out")
    assert again.to_dict() == result.to_dict() == json.loads((tmp_path / "out/result.json").read_bytes())

    again.correct(opacities=again.opacities * (again.lungs == 2)).save(tmp_path / "out", report=False)
    corrected = CovidScreenLib.open_result(tmp_path / "out")
    assert corrected.involvement_percent["right"] == 0 and corrected.models["lobes"] == result.models["lobes"]
    assert corrected.involvement_percent["left"] == result.involvement_percent["left"] > 0

    model.unlink()
    with pytest.raises(CovidScreenLib.Refusal, match="model="):
        CovidScreenLib.open_result(tmp_path / "out").correct(lungs=again.lungs)
    (tmp_path / "ct.nii").unlink()
    with pytest.raises(CovidScreenLib.Refusal, match="second argument"):
        CovidScreenLib.open_result(tmp_path / "out")

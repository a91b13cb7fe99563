import json
import subprocess
import sys

import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib.cli.main import main
from Testing.phantoms import cropped, phantom


def covidscreen(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.fixture
def scan(tmp_path):
    sitk.WriteImage(phantom().image, tmp_path / "chest.nii")
    return tmp_path / "chest.nii"


def test_the_demo_recovers_its_known_extent_with_the_learned_defaults(tmp_path):
    outcome = covidscreen("demo", "--out", tmp_path)
    result = result_in(tmp_path)
    assert outcome.exit_code == 0 and "Grade: MiNCP" in outcome.stdout
    assert (result["involvement_percent"]["right"], result["involvement_percent"]["left"]) == pytest.approx(
        (18, 6), abs=1.5
    )
    assert result["methods"] == {"lungs": "learned", "opacities": "learned"}
    assert max(result["probabilities"], key=result["probabilities"].get) == "MiNCP"
    assert set(result["models"]) == {"segmenter", "grader", "lobes"}
    assert f"CT severity score: {result['lobes']['severity_score']} of 25" in outcome.stdout


def test_a_refusal_exits_2_with_a_sentence_and_keeps_the_earlier_result(scan, tmp_path):
    assert covidscreen("analyze", scan, "--out", tmp_path / "out", "--no-report").exit_code == 0
    earlier = result_in(tmp_path / "out")
    scan.write_bytes(scan.read_bytes()[:5000])
    outcome = subprocess.run(
        [sys.executable, "-m", "CovidScreenLib", "analyze", scan, "--out", tmp_path / "out"],
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 2 and "chest.nii" in outcome.stderr and "Traceback" not in outcome.stderr
    assert result_in(tmp_path / "out") == earlier


def test_part_of_a_chest_exits_0_and_says_why_there_is_no_grade(tmp_path):
    sitk.WriteImage(cropped(phantom(), slice(25, 35)).image, tmp_path / "slab.mha")
    outcome = covidscreen(
        "analyze", tmp_path / "slab.mha", "--out", tmp_path, "--lungs", "paper", "--opacities", "spcnn"
    )
    assert outcome.exit_code == 0 and "Not graded. Only part of the chest" in outcome.stdout
    assert (result_in(tmp_path)["grade"], result_in(tmp_path)["probabilities"]) == (None, None)


def test_without_torch_a_gpu_is_missed_once_and_the_result_is_the_same(scan, tmp_path, monkeypatch):
    covidscreen("analyze", scan, "--out", tmp_path / "with", "--no-report")
    monkeypatch.setitem(sys.modules, "torch", None)
    covidscreen("analyze", scan, "--out", tmp_path / "without", "--no-report", "--device", "cuda")
    expected, result = result_in(tmp_path / "with"), result_in(tmp_path / "without")
    assert "The CPU was used" in result["warnings"].pop(0)
    assert result["notices"].pop(0)["code"] == "gpu_needs_torch"
    assert result == expected and result["methods"] == {"lungs": "learned", "opacities": "learned"}


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, CovidScreenLib; print({'numpy', 'torch', 'SimpleITK', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

import json

import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib import open_result, open_review
from CovidScreenLib.cli.main import main


def test_a_declared_lobectomy_is_graded_and_not_scored(small_phantoms, tmp_path):
    sitk.WriteImage(small_phantoms["right"].image, tmp_path / "ct.nrrd")
    command = ["analyze", str(tmp_path / "ct.nrrd"), "--out", str(tmp_path / "out"), "--no-report", "--missing-lobe"]
    mistyped = CliRunner().invoke(main, [*command, "left middle"])
    assert mistyped.exit_code == 2 and "left upper" in mistyped.stderr
    assert "left upper lobe is missing" in CliRunner().invoke(main, [*command, "LUL"]).stdout
    result = json.loads((tmp_path / "out/result.json").read_text(encoding="utf-8"))
    assert result["grade"] == "MiNCP"
    assert (result["missing_lobes"], result["lobes"]["severity_score"]) == (["left upper"], None)

    open_review(tmp_path / "out").correct("out", opacities=0 * open_result(tmp_path / "out").opacities)
    assert CliRunner().invoke(main, [*command, "RML", "--overwrite"]).exit_code == 0
    corrected = open_result(tmp_path / "out")
    assert (corrected.missing_lobes, corrected.opacities.any()) == (["right middle"], False)

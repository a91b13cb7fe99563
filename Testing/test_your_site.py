"""docs/your-site.md, run from top to bottom on small phantoms."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from CovidScreenLib import open_review
from CovidScreenLib.cli.main import main
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.data import training_set
from CovidScreenLib.training.data.cases import find_cases, has_seen
from CovidScreenLib.training.segmenter import fitting
from Testing.phantoms import phantom

PAGE = Path(__file__).resolve().parents[1] / "docs/your-site.md"
SPACING = (7.5, 4.0, 4.0)


def write(image, name):
    Path(name).parent.mkdir(exist_ok=True)
    sitk.WriteImage(image, name)


def run_page():
    """Returns what its commands printed."""
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            exec(block, {})
        elif language == "csv":
            Path("readings.csv").write_text(block)
        else:
            program, *arguments = shlex.split(block)
            done = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert (program, done.exit_code) == ("covidscreen", 0), done.output
            printed += done.output
    return printed


def test_the_whole_path(tmp_path, monkeypatch, small_phantoms):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "BATCHES_AN_EPOCH", dict.fromkeys(fitting.BATCHES_AN_EPOCH, 1))
    monkeypatch.setattr(fitting, "PATCHES_A_BATCH", 2)
    monkeypatch.setattr(training_set, "PHANTOMS", 0)
    chests = [small_phantoms["right"], small_phantoms["left"], phantom(0, 0, spacing=SPACING)]
    for number, chest in enumerate(chests, 1):
        write(chest.image, f"scans/p0{number}.nii.gz")
    write(chests[1].grid.image(chests[1].opacities), "corrections/p02.nii.gz")
    write(phantom(8, 8, spacing=SPACING).image, "new_scans/p04.nii.gz")

    printed = run_page()

    with Path("results/cohort.csv").open(encoding="utf-8-sig") as file:
        corrected = next(row for row in csv.DictReader(file) if row["case"] == "p02")
    assert float(corrected["left_percent"]) == pytest.approx(38, abs=4)
    assert {case.name: case.state for case in open_review("results").cases()} == {
        "p01": "accepted",
        "p02": "corrected",
        "p03": "rejected",
    }
    agreement = json.loads(Path("agreement/agreement.json").read_bytes())
    assert [reader["cases"] for reader in agreement["readers"].values()] == [3, 3, 3]
    assert agreement["corrected"] == ["p02"]
    assert (
        f"p02,Reader A total %,percent,20.0,{corrected['total_percent']}," in Path("agreement/compared.csv").read_text()
    )
    assert "p03" in [case.name for case in open_review("agreement").cases()]  # Its readers differ.

    of_the_base = read_model(SHIPPED_SEGMENTER, "segmenter").provenance.get("trained_on", ())
    tuned = read_model("tuned/model.safetensors", "segmenter")
    assert len(set(tuned.provenance["trained_on"]) - set(of_the_base)) == 2
    assert [has_seen(tuned, case) for case in find_cases(Path("results"))] == [True, True]
    assert re.search(r"Opacity Dice: \S+ before, \S+ after", printed)
    assert json.loads(Path("new_results/p04/result.json").read_bytes())["models"]["segmenter"] == tuned.sha256
    assert Path("new_results/methods.txt").is_file()

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def test_a_wheel_built_from_the_source_distribution_runs_outside_the_checkout(tmp_path):
    def python(*arguments, **settings):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True, **settings)

    python("-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("dist/*.whl"))
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    resources = python("-c", "from CovidScreenLib.core.installation import RESOURCES; print(RESOURCES)", env=installed)
    assert Path(resources.strip()) == tmp_path / "site/CovidScreenLib/Resources"
    python("-m", "CovidScreenLib", "demo", "--out", "out", env=installed)
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert result["grade"] == "MiNCP" and set(result["models"]) == {"segmenter", "lobes", "grader"}


@pytest.mark.parametrize("kind", ["segmenter", "grader", "slices"])
def test_each_shipped_model_is_small_and_has_a_card(kind):
    assert (ROOT / f"Resources/Models/{kind}.safetensors").stat().st_size <= 5_000_000
    assert "CC BY-NC-SA" in (ROOT / f"Resources/Models/{kind}.md").read_text(encoding="utf-8")

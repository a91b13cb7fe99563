import json
import os
import subprocess
import sys

from Testing.dicom_writer import write_dicom_series


def test_redirected_output_keeps_any_name_and_a_damaged_slice_is_named_only_there(small_phantoms, tmp_path):
    first = write_dicom_series(small_phantoms["right"].image[:, :, 18:22], tmp_path / "study")[0]
    first.with_name("张三.dcm").write_bytes(first.read_bytes()[:400])
    command = [
        sys.executable,
        "-m",
        "CovidScreenLib",
        "analyze",
        first.parent,
        "--out",
        tmp_path / "out",
        "--no-report",
    ]
    as_on_windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "张三.dcm is cut off" in subprocess.check_output(command, env=as_on_windows).decode()
    result = json.loads((tmp_path / "out/result.json").read_text(encoding="utf-8"))
    assert result["not_graded_because"].startswith("A file is cut off")

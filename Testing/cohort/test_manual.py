"""The joins in docs/cohorts.md, run as they stand."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from CovidScreenLib.cohort.table.rows import DICTIONARY_COLUMNS, columns_of, dictionary_rows
from CovidScreenLib.export.tables import write_table

PAGE = Path(__file__).resolve().parents[2] / "docs/cohorts.md"
IDS = ["007", "7", "NA", "1e5", "3-4", "肺 é", 'O\'Neil, "a" #1', "-5", "T"]


def example(language, containing):
    examples = re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (found,) = (example for example in examples if containing in example)
    return found


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    others = {"sex": "F", "contrast": True, "total_percent": 1.5, "review_note": "two\nlines"}
    rows = [{"case": name, "patient_id": name, "grade": "MiNCP"} | others for name in IDS]
    rows.append({"case": "nameless"} | others)
    write_table(Path("results/cohort.csv"), columns_of(rows), rows)
    write_table(Path("results/data_dictionary.csv"), DICTIONARY_COLUMNS, dictionary_rows(columns_of(rows)))
    lines = [f"{json.dumps(name, ensure_ascii=False)},{crp},M" for crp, name in enumerate([*IDS, ""])]
    Path("clinical.csv").write_text("\n".join(["patient_id,crp,sex", *lines]).replace('\\"', '""'), "utf-8-sig")


def test_pandas_keeps_identifiers_as_text_and_matches_no_empty_one():
    exec(example("python", "pandas"), names := {})
    assert names["joined"].set_index("patient_id")["crp"].dropna().to_dict() == {name: IDS.index(name) for name in IDS}
    assert (len(names["joined"]), len(names["graded"])) == (len(IDS) + 1, len(IDS))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_so_does_r_and_it_keeps_every_row_and_type(locale):
    shown = "with(joined, writeLines(paste(patient_id, crp, sex, !contrast, total_percent * 2), useBytes = TRUE))"
    Path("join.R").write_text(example("r", "merge") + shown)
    printed = subprocess.check_output(["Rscript", "join.R"], env=os.environ | {"LC_ALL": locale}, encoding="utf-8")
    expected = [f"{name} {crp} F FALSE 3" for crp, name in enumerate(IDS)]
    assert sorted(printed.splitlines()) == sorted([*expected, "NA NA F FALSE 3"])

import ast
import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import CovidScreenLib
from CovidScreenLib.core.notices import Audience, Notice, Private, Refusal, joined

FILE = Path("/home/Ann Lee/{ct}.nii")


def refusal():
    advice = {"shell": "Give --series {uid}.", "panel": "Load one."}
    return Refusal("several", "{file} holds {count} series.", file=FILE, count=2, uid=Private("1.2.3"), **advice)


def test_each_audience_gets_its_own_wording():
    notice = refusal().notice
    assert notice == notice.worded(Audience.READER) == "The file holds 2 series."
    assert str(refusal()) == f"{FILE} holds 2 series. Give --series 1.2.3."
    assert notice.worded(Audience.PANEL) == f"{FILE} holds 2 series. Load one."


@pytest.mark.parametrize(
    "value", [FILE, Private("Ann"), [Private("Ann"), "Bob"], KeyError("Ann"), OSError(2, "Gone", "Ann"), refusal()]
)
def test_no_name_is_stored_however_deep_it_lies(value):
    notice = joined([Notice("first", "First."), Notice("second", "Because of {cause}.", cause=value)])
    assert "Ann" in notice.worded(Audience.SHELL)
    assert "Ann" not in json.dumps([notice, notice.as_json()])


def test_a_notice_is_stored_with_its_code_and_values():
    notice = Notice("gap", "A gap of {gap_mm:.0f} mm in {{braces}}.", gap_mm=np.float32(12.25))
    stored = json.loads(json.dumps(notice.as_json()))
    assert stored == {"code": "gap", "gap_mm": 12.25, "text": "A gap of 12 mm in {braces}."}
    assert Notice.from_json(stored).as_json() == stored
    assert Notice.from_json("Of an {old} release.").as_json() == {"code": "uncoded", "text": "Of an {old} release."}


@pytest.mark.parametrize("again", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_refusal_reaches_another_process_whole(again):
    passed_on = again(refusal())
    assert (passed_on.code, str(passed_on), passed_on.notice) == ("several", str(refusal()), refusal().notice)


def test_no_sentence_of_the_library_has_a_value_written_into_it():
    def is_uncoded(call, sentences):
        made_here = [own for own in call.args if isinstance(own, ast.Constant | ast.JoinedStr)]
        has_values = any(isinstance(own, ast.JoinedStr) or getattr(own, "id", "") in sentences for own in call.args)
        return has_values or (len(call.args) == 1 and bool(made_here))

    faults = []
    for path in Path(CovidScreenLib.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            nodes = list(ast.walk(function)) if isinstance(function, ast.FunctionDef) else []
            filled = [own for own in nodes if isinstance(own, ast.Assign) and isinstance(own.value, ast.JoinedStr)]
            sentences = {ast.unparse(own.targets[0]) for own in filled}
            calls = [
                own for own in nodes if isinstance(own, ast.Call) and ast.unparse(own.func) in ("Notice", "Refusal")
            ]
            faults += [f"{path.name}:{call.lineno}" for call in calls if is_uncoded(call, sentences)]
    assert faults == []

"""The module as Slicer loads it, its packaging and its manual."""

import ast
import json
import re
import shutil
import subprocess
import sys

import SimpleITK as sitk
import slicer
from PySide6 import QtWidgets

from CovidScreenLib.core.masks import OTHER_SEGMENTS, OWN_CONTEXT, SEGMENTS
from CovidScreenLib.gui.actions.results import change_segments
from CovidScreenLib.gui.scene.segmentations import load_terminology
from Testing.gui.scenes import phantom, true_result
from Testing.slicer_harness.common import CHECKOUT, MODULE
from Testing.slicer_harness.qt_adapter import unwrap
from Testing.slicer_harness.scripted_module import ModuleDescription

FIRST_SESSION = """
import sys, tempfile
from pathlib import Path
from Testing.slicer_harness import application

sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != application.MODULE.parents[1]]
application.MODULE = Path(sys.argv[1]) / "CovidScreen.py"
sys.path.insert(0, sys.argv[1])
app = application.Application(Path(sys.argv[2]))
not_bundled = {"torch", "onnxruntime", "safetensors", "threadpoolctl", "reportlab", "font_source_sans_pro"}
not_bundled |= {"filelock", "nibabel", "openpyxl"}
assert not {"SimpleITK", "scipy", *not_bundled} & set(sys.modules), "a heavy start-up"
assert sys.modules["CovidScreenLib"].__file__.startswith(sys.argv[1])
app.new_session().answers.append(True)  # To the one question of a first use.
widget = app.open_panel()
assert sys.modules["slicer"].mrmlScene.ReadFromMRB(sys.argv[3], True)
app.processEvents()
assert (widget.ui.gradeLabel.text, widget.ui.comparisonLabel.text[:5]) == ("MoNCP", "Since")
app.module.CovidScreenTest().runTest()
app.processEvents()
assert widget.ui.gradeLabel.text == "MiNCP"
assert not not_bundled & set(sys.modules), "imported by the application itself"
app.close_panel(widget)
"""
IN_SLICER_5_10 = """
import sys
from pathlib import Path
from PySide6.QtWidgets import QLabel
from Testing.slicer_harness import application, qt_adapter, scripted_module

app = application.Application(Path(sys.argv[1]), version=(5, 10))
print(app.module.CovidScreen(scripted_module.ModuleDescription()).parent.helpText)
widget = app.open_panel()
print(*(label.text() for label in qt_adapter.unwrap(widget.parent).findChildren(QLabel) if label.isVisible()))
try:
    app.module.CovidScreenLogic()
except Exception as error:
    print(error)
app.close_panel(widget)
print(*sorted(name for name in sys.modules if name.startswith("CovidScreenLib.")))
"""


def test_installed_the_module_starts_light_and_passes_its_self_test_without_importing_torch(tmp_path):
    installed = tmp_path / "qt-scripted-modules"
    for folder, place in (("CovidScreen", ""), ("CovidScreenLib", "CovidScreenLib"), ("Resources", "Resources")):
        shutil.copytree(CHECKOUT / folder, installed / place, dirs_exist_ok=True)
    command = [sys.executable, "-c", FIRST_SESSION, installed, tmp_path, CHECKOUT / "Testing/released/0.1.0/scene.mrb"]
    session = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert session.returncode == 0, session.stderr


def test_an_older_slicer_is_told_which_version_is_needed(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", IN_SLICER_5_10, tmp_path], cwd=CHECKOUT, text=True)
    *told, imported = printed.splitlines()
    assert told == 3 * ["CovidScreen needs 3D Slicer 5.12 or newer, and this is 5.10."]
    assert imported == ""
    ast.parse(MODULE.read_text(), feature_version=(3, 9))  # Slicer 5.8's Python.


def test_the_module_describes_itself_as_the_catalog_does(app):
    module = app.module.CovidScreen(ModuleDescription())
    entry = json.loads((CHECKOUT / "CovidScreen.json").read_text())
    assert module.parent.categories == [entry["category"]]
    cmake = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (CHECKOUT / "CMakeLists.txt").read_text()))
    assert (entry["build_dependencies"], cmake["DEPENDS"], cmake["RECOMMENDS"]) == ([], "NA", "PyTorch")
    assert entry["scm_url"] == f"{cmake['HOMEPAGE']}.git"
    for picture in (cmake["ICONURL"], *cmake["SCREENSHOTURLS"].split()):
        assert (CHECKOUT / picture.partition("/main/")[2]).is_file()
    assert list(MODULE.parent.glob("*.py")) == [MODULE]


def test_the_form_sets_no_unknown_property_and_shows_no_markup_from_results(panel):
    widgets = unwrap(panel.ui.CovidScreen).findChildren(QtWidgets.QWidget)
    unknown = [bytes(name) for widget in widgets for name in widget.dynamicPropertyNames()]
    assert [name for name in unknown if not name.startswith(b"_")] == []
    labels = [widget for widget in widgets if isinstance(widget, QtWidgets.QLabel)]
    assert {label.objectName() for label in labels if label.textFormat().name != "PlainText"} == {
        f"{name}Label" for name in ("legend", "changeLegend", "extent", "lobes", "density", "curve")
    }


def test_segments_are_coded_in_terms_that_slicer_can_look_up(logic):
    assert load_terminology() == OWN_CONTEXT
    terminologies, segmentation = (
        slicer.modules.terminologies.logic(),
        true_result(logic).segmentation.GetSegmentation(),
    )
    assert [segmentation.GetSegment(each.id).GetTerminology() for each in SEGMENTS] == [
        each.terminology for each in SEGMENTS
    ]
    category, kind, known = slicer.vtkSlicerTerminologyCategory(), slicer.vtkSlicerTerminologyType(), set()
    assert terminologies.GetNthCategoryInTerminology(OWN_CONTEXT, 0, category)
    for index in range(terminologies.GetNumberOfTypesInTerminologyCategory(OWN_CONTEXT, category)):
        terminologies.GetNthTypeInTerminologyCategory(OWN_CONTEXT, category, index, kind)
        known.add((kind.GetCodingSchemeDesignator(), kind.GetCodeValue(), kind.GetCodeMeaning()))
    assert known == {each.type for each in (*SEGMENTS, *OTHER_SEGMENTS, *change_segments()) if not each.is_lung}


def test_the_manual_s_examples_run(logic, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    sitk.WriteImage(phantom(40.0).image, tmp_path / "scans" / "first.nii.gz")
    namespace = {"slicer": slicer}
    for example in re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / "slicer.md").read_text(), re.DOTALL):
        exec(example, namespace)
    printed = capsys.readouterr().out
    assert "MiNCP {'right':" in printed
    assert "first MoNCP" in printed
    assert json.loads((tmp_path / "demo-result" / "result.json").read_text())["edited"]

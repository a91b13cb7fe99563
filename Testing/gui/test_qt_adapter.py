"""The panel's tests mean something only while the adapter refuses what PythonQt would."""

import pytest
from PySide6 import QtWidgets

from Testing.slicer_harness import qt_adapter


@pytest.fixture
def box(user):
    return qt_adapter.wrap(QtWidgets.QCheckBox("label"))


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("box.text()", TypeError),
        ("box.chekced = True", AttributeError),
        ("box.width = 3", AttributeError),
        ("box.connect('clicked(int)', print)", AttributeError),
        ("box.resize(w=1, h=1)", TypeError),
        ("import qt; qt.QTextCodec", AttributeError),
    ],
)
def test_what_would_fail_or_be_ignored_in_slicer_raises(box, code, error):
    with pytest.raises(error):
        exec(code)


def test_slots_get_the_arguments_that_they_declare_and_their_errors_are_kept(box):
    calls = []
    box.connect("clicked(bool)", lambda checked="default": calls.append(checked))
    box.connect("clicked()", lambda checked="default": calls.append(checked))
    box.clicked.connect(lambda *all_of_them: calls.append(all_of_them))
    box.clicked.connect(lambda: 1 / 0)
    box.click()
    assert calls == [True, "default", (True,)]
    assert box.checkState() == 2
    assert isinstance(qt_adapter.errors_in_slots.pop(), ZeroDivisionError)

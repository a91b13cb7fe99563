from pathlib import Path
from unittest import mock

import pytest

from Testing.slicer_harness import qt_adapter
from Testing.slicer_harness.application import Application

# isort: split
from CovidScreenLib.gui.child_process import CHILD
from Testing.gui.driver import Driver


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker("slicer")


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    yield Application(tmp_path_factory.mktemp("slicer"))
    CHILD.stop()


@pytest.fixture
def user(app):
    """A fresh scene. Whatever the application would only print, or an error that the test did not read, fails it."""
    user = app.new_session()
    yield user
    app.processEvents()
    failures, qt_adapter.errors_in_slots[:] = list(qt_adapter.errors_in_slots), []
    if failures:
        raise failures[0]
    assert (user.errors, user.answers, app.take_vtk_complaints()) == ([], [], "")


@pytest.fixture
def logic(app, user):
    return app.module.CovidScreenLogic()


@pytest.fixture
def panel(app, user):
    driver = Driver(app, user, app.open_panel())
    yield driver
    driver.widget.panel.session.cancel()
    with mock.patch.object(CHILD, "stop"):  # The tests share one child process, as a day's cases do.
        app.close_panel(driver.widget)

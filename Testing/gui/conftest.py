"""The tests run in the harness. Those that are marked `desktop` also run in Slicer itself: see Testing/desktop."""

import sys
from pathlib import Path
from unittest import mock

import pytest
import slicer

IN_DESKTOP = "PythonQt" in sys.modules
if IN_DESKTOP:
    from Testing.desktop.application import Application
else:
    from Testing.slicer_harness.application import Application

# isort: split
from CovidScreenLib.gui import packages  # noqa: E402
from CovidScreenLib.gui.child_process import CHILD  # noqa: E402
from Testing.gui.driver import Driver  # noqa: E402


def pytest_ignore_collect(collection_path):
    """The other files import what Slicer does not have."""
    if IN_DESKTOP and collection_path.is_file() and b"mark.desktop" not in collection_path.read_bytes():
        return True
    return None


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
    with mock.patch.object(slicer.util, "confirmOkCancelDisplay", return_value=True):
        packages.ensure_for_job()
    yield user
    app.processEvents()
    failures, app.errors_in_slots[:] = list(app.errors_in_slots), []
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

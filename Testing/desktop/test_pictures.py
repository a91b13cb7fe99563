"""The manual's screenshots, all of phantoms. `make test-desktop SLICER=... PICTURES=docs/images` keeps them."""

import os
from pathlib import Path

import pytest
import SimpleITK as sitk
import slicer
from PIL import Image

from CovidScreenLib.scans.phantom import make_phantom
from Testing.gui.driver import cut_off
from Testing.gui.scenes import add_image

pytestmark = pytest.mark.desktop

SPACING_MM = 3.0, 1.2, 1.2


@pytest.fixture
def take(panel, tmp_path):
    def take(name, *in_view):
        segments = panel.result.segmentation.GetSegmentation()
        panel.app.wait_until(lambda: segments.ContainsRepresentation("Closed surface"))
        assert cut_off(panel, "noticeLabel", *in_view) == []
        slicer.util.mainWindow().statusBar().hide()  # It shows the errors of earlier tests.
        panel.app.window.save_picture(tmp_path / name)
        Image.open(tmp_path / name).convert("RGB").save(
            Path(os.environ.get("PICTURES", tmp_path)) / name, optimize=True
        )
        slicer.util.mainWindow().statusBar().show()

    return take


def test_a_case(panel, take):
    panel.click("loadDemoButton")
    panel.click("analyzeButton")
    take("panel.png", "patientLabel", "gradeLabel", "extentLabel", "probabilitySeNCPBar")


def test_a_follow_up(panel, logic, take):
    earlier = add_image(make_phantom(35.0, 6.0, spacing=SPACING_MM).image, "Phantom in March")
    logic.analyze(earlier)
    logic.analyze(add_image(make_phantom(14.0, 12.0, spacing=SPACING_MM).image, "Phantom in April"))
    panel.select("earlier", earlier)
    panel.click("compareButton")
    take("panel-follow-up.png", "patientLabel", "changeLegendLabel")


def test_a_review(panel, logic, take, tmp_path):
    (tmp_path / "scans").mkdir()
    for number, involvement in enumerate([(33.0, 8.0), (9.0, 0.0)], 1):
        sitk.WriteImage(make_phantom(*involvement, spacing=SPACING_MM).image, tmp_path / f"scans/phantom-{number}.nrrd")
    logic.analyze_folder(tmp_path / "scans", tmp_path / "results", report=False)
    panel.click("openResultsButton", tmp_path / "results")
    take("panel-review.png", "gradeLabel", "acceptButton", "rejectButton")

"""The shipped CT slice classifier or the user's own, on the X-ray or CT on screen."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import analysing
from CovidScreenLib.gui.panel.session import Session, say, show_rich_text
from CovidScreenLib.gui.panel.start import offer_torch_for_gpu
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Role, find, read_record
from CovidScreenLib.gui.tasks import Steps


class ClassifierSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._declined_torch = False
        session.on_click_run(ui.classifyButton, self._classify)
        session.on_click(ui.classifierOverlayCheckBox, self._toggle_overlay)
        session.on_click(ui.suspiciousSliceButton, self._jump)
        self._drawn: list[float] | None = None
        ui.curveSlider.maximumWidth = WIDTH
        ui.curveSlider.connect("valueChanged(int)", self._go_to_slice)

    @property
    def _is_picture(self) -> bool:
        voxels = self._session.volume and self._session.volume.GetImageData()
        return bool(voxels and voxels.GetDimensions()[2] == 1)

    def refresh(self) -> None:
        ui, overlay = self._session.ui, find(self._session.volume, Role.CLASSIFIER)
        record = read_record(overlay)
        ui.classifyButton.enabled = self._session.idle and self._session.volume is not None
        ui.pictureIsCtCheckBox.visible = self._is_picture
        say(ui.classesLabel, _classes(record) if record else "")
        say(ui.classifierNotesLabel, "\n\n".join([*record["warnings"], record["provenance"]]) if record else "")
        self._draw(record)
        ui.classifierViewBox.visible = bool(record)
        ui.classifierOverlayCheckBox.checked = views.is_heat_map_shown(overlay)
        ui.suspiciousSliceButton.visible = bool(record.get("most_suspicious_lps_mm"))

    def _classify(self) -> Steps[None]:
        settings = self._session.settings
        offer_torch_for_gpu(self._session)
        model, options = settings["classifierModel"] or None, {"device": settings["device"]}
        if model:
            self._declined_torch = self._declined_torch or not packages.offer_torch("The classifier's heat map")
        if settings["pictureIsCt"] and self._is_picture:
            options["modality"] = "ct"
        yield from analysing.classify(self._session.volume, model, options)
        self._session.turn_to(self._session.ui.startPage)

    def _toggle_overlay(self) -> None:
        shown = self._session.ui.classifierOverlayCheckBox.checked
        overlay = find(self._session.volume, Role.CLASSIFIER)
        views.show_heat_map(overlay if shown else None)

    def _jump(self) -> None:
        record = read_record(find(self._session.volume, Role.CLASSIFIER))
        self._mark_most_suspicious(record.get("curve", []))
        views.jump_to(self._session.volume, record["most_suspicious_lps_mm"])

    def _draw(self, record: dict[str, Any]) -> None:
        ui, curve = self._session.ui, record.get("curve", [])  # Scenes of format 1 have none.
        ui.curveBox.visible = len(curve) > 1
        if curve != self._drawn:
            self._drawn = curve
            show_rich_text(ui.curveLabel, curve_markup(curve) if len(curve) > 1 else "")
            self._mark_most_suspicious(curve)

    def _mark_most_suspicious(self, curve: list[float]) -> None:
        """Without moving the views."""
        if curve:
            slider = self._session.ui.curveSlider
            slider.blockSignals(True)
            slider.maximum, slider.value = len(curve) - 1, curve.index(max(curve))
            slider.blockSignals(False)
            self._describe_slice(slider.value, curve)

    def _go_to_slice(self, place: int) -> None:
        record = read_record(find(self._session.volume, Role.CLASSIFIER))
        self._describe_slice(place, record["curve"])
        views.jump_to(self._session.volume, record["curve_lps_mm"][place])

    def _describe_slice(self, place: int, curve: list[float]) -> None:
        say(self._session.ui.curveSliceLabel, f"Lung slice {place + 1} of {len(curve)}: {curve[place]:.0%} suspicious")


def _classes(record: dict[str, Any]) -> str:
    ranked = sorted(record["probabilities"].items(), key=lambda entry: -entry[1])
    return "\n".join(f"{name}: {probability:.0%}" for name, probability in ranked)


WIDTH, HEIGHT, CAPTION = 320, 96, 16
HANDLE = 6
"""Half the width of a slider's handle, so that the one beneath lines up with the bars."""
CALLED, UNCALLED, INK = (214, 64, 190), (140, 150, 160), (128, 128, 128)
"""The overlay's magenta, and greys that show in Slicer's light and dark themes."""


def curve_picture(suspicions: Sequence[float]) -> Image.Image:
    """A bar for each slice, from the feet to the head, coloured above the line at a half."""
    picture = Image.new("RGBA", (WIDTH, HEIGHT))
    pen, font, floor = ImageDraw.Draw(picture), ImageFont.load_default(), HEIGHT - CAPTION
    left, right = HANDLE, WIDTH - 1 - HANDLE
    step = (right - left) / (len(suspicions) - 1)
    # Where slices share a pixel, the most suspicious is drawn last.
    for place, suspicion in sorted(enumerate(suspicions), key=lambda entry: entry[1]):
        start, stop = max(left, left + (place - 0.5) * step), min(right, left + (place + 0.5) * step)
        pen.rectangle((start, floor * (1 - suspicion), stop, floor), CALLED if suspicion > 0.5 else UNCALLED)
    pen.rectangle((left, 0, right, floor), outline=INK)
    pen.line((left, floor / 2, right, floor / 2), INK)
    for text, share in (("Feet", 0), ("Suspicion, 0 to 100%", 0.5), ("Head", 1)):
        pen.text((left + share * (right - left - pen.textlength(text, font)), floor + 2), text, INK, font)
    return picture


def curve_markup(suspicions: Sequence[float]) -> str:
    file = io.BytesIO()
    curve_picture(suspicions).save(file, "PNG")
    return f'<img src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">'

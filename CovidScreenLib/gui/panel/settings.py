"""The panel's settings. They live in the module's parameter node, so they are saved with the scene, and in widgets."""

import json
from collections.abc import Callable
from typing import Any

import ctk
import slicer

from CovidScreenLib.analysis.options import Options
from CovidScreenLib.gui.scene import patient
from CovidScreenLib.gui.scene.belongings import Node, Role, all_with, drawn_on, find, owner_of

DEFAULTS: dict[str, Any] = {
    "lungs": "learned",
    "opacities": "learned",
    "device": Options.device,
    "groundGlass": int(Options.ground_glass_hu),
    "consolidation": int(Options.consolidation_hu),
    "threeD": True,
    "showLobes": False,
    "pictureIsCt": False,
    **dict.fromkeys(("exportReport", "batchReport"), True),
    **dict.fromkeys(("exportIdentify", "exportDicom", "exportDatabase", "batchIdentify", "batchDicom"), False),
    **dict.fromkeys(("model", "classifierModel", "batchInput", "batchOutput", "earlierFolder", "comparisonFolder"), ""),
}
RECORDS: dict[str, Any] = {"batch": {}, "newModel": {}}
"""Kept like settings, but set by no widget."""
NODES = ("volume", "ownLungs", "lobes", "earlier")
"""`volume` only says whose the settings `OF_ONE_PATIENT` are. Who is on screen is for `scene.patient` to say."""
OUTLAST_A_SCENE = ("batch", "batchInput", "batchOutput", "batchReport", "batchDicom", "newModel", "model")
"""Closing one patient's scene keeps the list of cases, and does not go back to the shipped model unasked."""
OF_ONE_PATIENT = ("ownLungs", "lobes", "earlier", "earlierFolder", "comparisonFolder", "pictureIsCt")


class Settings:
    def __init__(self, parameter_node: Callable[[], Node]) -> None:
        self.parameter_node = parameter_node
        self._defaults = DEFAULTS | RECORDS

    def __getitem__(self, name: str) -> Any:
        if name in NODES:
            return self.parameter_node().GetNodeReference(name)
        text = self.parameter_node().GetParameter(name)
        return json.loads(text) if text else self._defaults[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "volume" and value is not self["volume"]:
            for other in OF_ONE_PATIENT:
                self[other] = DEFAULTS.get(other)
        if name in NODES:
            self.parameter_node().SetNodeReferenceID(name, value.GetID() if value else None)
        else:
            self.parameter_node().SetParameter(name, json.dumps(value))
        if name in OUTLAST_A_SCENE:
            self._defaults[name] = value

    def options(self) -> dict[str, Any]:
        """For `analyze`, without the masks of the scene. `learned` is its default."""
        return {
            **{name: None if self[name] == "learned" else self[name] for name in ("lungs", "opacities")},
            "ground_glass_hu": self["groundGlass"],
            "consolidation_hu": self["consolidation"],
            "model": self["model"] or None,
            "device": self["device"],
        }

    def outputs(self, section: str) -> dict[str, bool]:
        """For `Result.save`, from the export or the batch section."""
        return {name: self[section + name.capitalize()] for name in ("report", "identify", "dicom")}


CHOICES = {
    "lungs": {"learned": "Learned", "unsupervised": "Unsupervised", "paper": "The paper's thresholds"},
    "opacities": {"learned": "Learned", "spcnn": "SPCNN (unsupervised)"},
    "device": {"auto": "Automatic", "cpu": "CPU", "cuda": "NVIDIA GPU (CUDA)", "mps": "Apple GPU (MPS)"},
}
MODEL_FILES = ("model", "classifierModel")
SCENE_EVENTS = (
    "NodeAddedEvent",
    "NodeAboutToBeRemovedEvent",
    "NodeRemovedEvent",
    "EndImportEvent",
    "EndCloseEvent",
    "EndBatchProcessEvent",
)
BEFORE_THE_SELECTORS = 100.0


class Controls(slicer.util.VTKObservationMixin):
    """Keeps the widgets and the settings in step."""

    def __init__(self, ui: Any, settings: Settings) -> None:
        super().__init__()
        self.is_listening = False
        self._settings, self._scene_events = settings, 0
        # While the scene tells of a change, a selector may jump to another node. That is not the user's choice.
        for name in SCENE_EVENTS:
            event = getattr(slicer.mrmlScene, name)
            self.addObserver(slicer.mrmlScene, event, self._before_scene_event, priority=BEFORE_THE_SELECTORS)
            self.addObserver(slicer.mrmlScene, event, self._after_scene_event, priority=-BEFORE_THE_SELECTORS)
        self._updates: list[Callable[[], None]] = []
        self._updating = False
        for name in NODES:
            self._bind_node(name, getattr(ui, f"{name}Selector"))
        for name, default in DEFAULTS.items():
            if name in CHOICES:
                self._bind_choice(name, getattr(ui, f"{name}ComboBox"))
            elif isinstance(default, bool):
                self._bind(name, getattr(ui, f"{name}CheckBox"), "checked", "toggled(bool)")
            elif isinstance(default, int):
                self._bind(name, getattr(ui, f"{name}SpinBox"), "value", "valueChanged(int)")
            else:
                self._bind_path(name, getattr(ui, f"{name}Path"))

    def update(self) -> None:
        self._updating = True
        try:
            for update in self._updates:
                update()
        finally:
            self._updating = False

    def _store(self, name: str, value: Any) -> None:
        if self._updating or self._scene_events or not self.is_listening or slicer.mrmlScene.IsBatchProcessing():
            return
        if name != "volume":
            self._settings[name] = value
        elif patient.is_scan(value):
            patient.show(value)

    def _before_scene_event(self, *_: object) -> None:
        self._scene_events += 1

    def _after_scene_event(self, *_: object) -> None:
        self._scene_events -= 1

    def _bind(self, name: str, widget: Any, qt_property: str, signal: str) -> None:
        def update() -> None:
            if getattr(widget, qt_property) != self._settings[name]:
                setattr(widget, qt_property, self._settings[name])

        widget.connect(signal, lambda value: self._store(name, value))
        self._updates.append(update)

    def _bind_path(self, name: str, widget: Any) -> None:
        widget.filters = ctk.ctkPathLineEdit.Files if name in MODEL_FILES else ctk.ctkPathLineEdit.Dirs
        self._bind(name, widget, "currentPath", "currentPathChanged(QString)")
        # To CTK an empty field is invalid, and it says only that.
        widget.connect("validInputChanged(bool)", lambda: self._store(name, widget.currentPath))

    def _bind_choice(self, name: str, box: Any) -> None:
        for value, text in CHOICES[name].items():
            box.addItem(text, value)
        box.connect("currentIndexChanged(int)", lambda index: self._store(name, box.itemData(index)))
        self._updates.append(lambda: box.setCurrentIndex(box.findData(self._settings[name])))

    def _bind_node(self, name: str, selector: Any) -> None:
        def update() -> None:
            choices, hidden = selector.sortFilterProxyModel(), _not_offered_as(name, self._settings["volume"])
            if list(choices.hiddenNodeIDs) != hidden:
                choices.hiddenNodeIDs = hidden
            selector.setCurrentNode(self._settings[name])

        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: self._store(name, node))
        self._updates.append(update)


def _not_offered_as(name: str, volume: Node | None) -> list[str]:
    """A heat map is no CT, and what was drawn on one patient is no mask of another."""
    nodes = [*all_with(Role.ATTENTION), *all_with(Role.CLASSIFIER)]
    nodes += [node for node in drawn_on(None) if owner_of(node) is not volume]
    if name == "earlier":
        scans = filter(patient.is_scan, slicer.util.getNodesByClass("vtkMRMLVolumeNode"))
        nodes += [scan for scan in scans if scan is volume or not find(scan, Role.RESULT)]
    return [node.GetID() for node in nodes]

"""Stand-ins for the CTK and qMRML widgets that the panel uses. Each has only what the real one has."""

import slicer
from PySide6 import QtCore, QtGui, QtWidgets


def _stored(kind, name, default=None):
    """A Qt property that only keeps its value."""
    key = f"_{name}"
    return QtCore.Property(kind, lambda self: getattr(self, key, default), lambda self, new: setattr(self, key, new))


class qMRMLWidget(QtWidgets.QWidget):
    def setMRMLScene(self, scene):
        self._scene = scene


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    isEntered = _stored(bool, "isEntered", False)


class ctkDICOMIndexer:
    def addListOfFiles(self, database, files, copy=False):
        self._pending = database, files

    def waitForImportFinished(self):
        database, files = self._pending
        for file in files:
            database.insert(file)


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    collapsedHeight = _stored(int, "collapsedHeight", 10)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._text, self._collapsed = "", False

    def _set_text(self, text):
        self._text = text
        self._draw()

    def _set_collapsed(self, collapsed):
        self._collapsed = collapsed
        self._draw()

    def _draw(self):
        self.setTitle(f"{'▸' if self._collapsed else '▾'} {self._text}")
        self.setFlat(self._collapsed)
        self.setMaximumHeight(18 if self._collapsed else 100_000)

    text = QtCore.Property(str, lambda self: self._text, _set_text)
    collapsed = QtCore.Property(bool, lambda self: self._collapsed, _set_collapsed)


class ctkPathLineEdit(QtWidgets.QWidget):
    """Like the real one, it holds a line edit, takes an empty one for invalid, and signals only valid paths."""

    Dirs, Files = 1, 2
    currentPathChanged = QtCore.Signal(str)
    validInputChanged = QtCore.Signal(bool)
    currentPath = QtCore.Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))
    filters = _stored(int, "filters", 0)
    showHistoryButton = _stored(bool, "showHistoryButton", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit, self._is_valid = QtWidgets.QLineEdit(self), False
        self._edit.setValidator(QtGui.QRegularExpressionValidator(QtCore.QRegularExpression(".+"), self))
        self._edit.textChanged.connect(self._update_validity)
        QtWidgets.QHBoxLayout(self).addWidget(self._edit)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def _update_validity(self):
        was_valid, self._is_valid = self._is_valid, self._edit.hasAcceptableInput()
        if self._is_valid:
            self.currentPathChanged.emit(self._edit.text())
        if self._is_valid != was_valid:
            self.validInputChanged.emit(self._is_valid)


class qMRMLSortFilterProxyModel(QtCore.QObject):
    changed = QtCore.Signal()

    def _hide(self, ids):
        self._hidden = list(ids)
        self.changed.emit()

    hiddenNodeIDs = QtCore.Property("QStringList", lambda self: getattr(self, "_hidden", []), _hide)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it takes the first node that appears, and moves to a neighbour when its own is removed."""

    currentNodeChanged = QtCore.Signal(object)
    nodeTypes = _stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled = _stored(bool, "noneEnabled", False)
    noneDisplay = _stored(str, "noneDisplay", "None")
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._observers = None, []
        self._box, self._filter = QtWidgets.QComboBox(self), qMRMLSortFilterProxyModel(self)
        self._filter.changed.connect(self._follow_scene)
        QtWidgets.QHBoxLayout(self).addWidget(self._box)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self._box.currentIndexChanged.connect(lambda _: self.currentNodeChanged.emit(self.currentNode()))

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene, self._observers = scene, []
        if scene is None:
            return
        if self.noneEnabled:
            self._box.addItem(self.noneDisplay, "")
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self._observers.append(scene.AddObserver(event, lambda *_: self._follow_scene()))
        self._observers.append(scene.AddObserver(scene.EndImportEvent, lambda *_: self._jump_to_first()))
        self._follow_scene()

    def sortFilterProxyModel(self):
        return self._filter

    def currentNode(self):
        return self._scene.GetNodeByID(self._box.currentData()) if self._scene and self._box.currentData() else None

    def setCurrentNode(self, node):
        self._box.setCurrentIndex(self._box.findData(node.GetID() if node else ""))

    def _jump_to_first(self):
        """The application changes the subject hierarchy as an import ends, which rebuilds every selector's list."""
        self._follow_scene()
        self._box.setCurrentIndex(0)

    def _follow_scene(self):
        names = {
            node.GetID(): node.GetName()
            for kind in self.nodeTypes
            for node in slicer.util.getNodesByClass(kind)
            if not node.GetHideFromEditors() and (self.showChildNodeTypes or node.GetClassName() == kind)
            if node.GetID() not in self._filter.property("hiddenNodeIDs")
        }
        for row in reversed(range(self.noneEnabled, self._box.count())):
            if self._box.itemData(row) not in names:
                self._box.removeItem(row)
        for node_id, name in names.items():
            if self._box.findData(node_id) < 0:
                self._box.addItem(name, node_id)

"""The main window, as far as it holds a module's panel and passes keys on."""

from PySide6 import QtCore, QtTest, QtWidgets

WIDTH, HEIGHT = 455, 490
"""What a 1366 x 768 screen leaves a module, above the Data Probe."""
NESTING_OF_LAYOUTS = 8
"""A change of size climbs one layout with each round of events."""


class _Contents(QtWidgets.QVBoxLayout):
    knows_wrapped_heights = True

    def hasHeightForWidth(self):
        return self.knows_wrapped_heights and super().hasHeightForWidth()


class _Panel(QtWidgets.QScrollArea):
    def minimumSizeHint(self):
        return QtCore.QSize(self.widget().minimumSizeHint().width(), 0)

    def eventFilter(self, watched, event):
        if event.type() in (QtCore.QEvent.Type.Resize, QtCore.QEvent.Type.LayoutRequest):
            self.updateGeometry()
        return super().eventFilter(watched, event)


class MainWindow(QtWidgets.QWidget):
    """Like Slicer's module panel, it scrolls up and down, and grows as wide as the module demands."""

    def __init__(self):
        super().__init__()
        self.panel = _Panel()
        contents = QtWidgets.QWidget()
        self._contents = _Contents(contents)
        self._contents.setContentsMargins(0, 0, 0, 0)
        self.panel.setWidget(contents)
        self.panel.setWidgetResizable(True)
        self.panel.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
        self.panel.setHorizontalScrollBarPolicy(QtCore.Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        QtWidgets.QVBoxLayout(self).addWidget(self.panel)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def show_module(self, widget):
        widget.layout().setContentsMargins(0, 0, 0, 0)
        self._contents.knows_wrapped_heights = True
        self._contents.addWidget(widget)
        widget.show()
        self.layout().activate()
        self.resize(WIDTH, HEIGHT)
        self.show()
        self.activateWindow()
        self.panel.setFocus()

    def remove_module(self, widget):
        widget.setParent(None)
        self.settle()

    def forget_wrapped_heights(self):
        """After a change of module, the application no longer makes room for the lines of word-wrapped labels."""
        self._contents.knows_wrapped_heights = False
        self._contents.invalidate()

    def settle(self):
        for _ in range(NESTING_OF_LAYOUTS):
            QtWidgets.QApplication.processEvents()

    def press(self, keys):
        """To whichever widget has the focus, unless a shortcut takes them."""
        self.settle()
        QtTest.QTest.keySequence(self.focusWidget() or self, keys)

"""Works the panel as a user does."""

from CovidScreenLib.gui.scene.drawings import Drawing
from Testing.slicer_harness.qt_adapter import unwrap


class Driver:
    def __init__(self, app, user, widget):
        self.app, self.user, self.widget, self.ui = app, user, widget, widget.ui

    @property
    def volume(self):
        return self.ui.volumeSelector.currentNode()

    @property
    def result(self):
        return Drawing.of(self.volume)

    def press(self, name, *answers):
        """Click, and do not wait. `answers` are for the dialogs that follow."""
        self.app.processEvents()
        button = getattr(self.ui, name)
        assert button.enabled, f"{name} is disabled"
        assert button.visible, f"{name} is hidden"
        self.user.answers += answers
        button.click()

    def click(self, name, *answers):
        self.press(name, *answers)
        self.wait()

    def wait(self):
        self.app.wait_until(lambda: self.widget.panel.session.idle)
        self.app.processEvents()

    def choose(self, name, text):
        box = getattr(self.ui, f"{name}ComboBox")
        assert box.findText(text) >= 0
        box.currentText = text
        self.app.processEvents()

    def select(self, name, node):
        self.app.processEvents()
        getattr(self.ui, f"{name}Selector").setCurrentNode(node)
        self.app.processEvents()

    def double_click_row(self, row):
        unwrap(self.ui.batchTable).cellActivated.emit(row, 0)
        self.wait()

    def use_unsupervised_methods(self):
        self.choose("lungs", "Unsupervised")
        self.choose("opacities", "SPCNN (unsupervised)")

    def analyze(self, *answers):
        self.use_unsupervised_methods()
        self.click("analyzeButton", *answers)
        return self.result

    def error(self):
        (sentence,) = self.user.errors
        self.user.errors.clear()
        assert "Traceback" not in sentence
        return sentence

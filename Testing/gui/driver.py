"""Works the panel as a user does."""

import html
import re

import slicer

from CovidScreenLib.gui.scene.drawings import Drawing


class Driver:
    def __init__(self, app, user, widget):
        self.app, self.user, self.widget, self.ui = app, user, widget, widget.ui

    @property
    def volume(self):
        return self.ui.volumeSelector.currentNode()

    @property
    def result(self):
        return Drawing.of(self.volume)

    def offers(self, name):
        """Whether the widget shows, once the user has opened the tabs and sections that hold it."""
        widget = inner = getattr(self.ui, name)
        while outer := inner.parentWidget():
            if outer.inherits("QStackedWidget") and inner.enabled:
                outer.parentWidget().setCurrentWidget(inner)
            elif outer.inherits("ctkCollapsibleButton"):
                outer.collapsed = False
            inner = outer
        return widget.visible

    def press(self, name, *answers):
        """Click, and do not wait. `answers` are for the dialogs that follow."""
        self.come_back()
        button = getattr(self.ui, name)
        assert button.enabled, f"{name} is disabled"
        assert self.offers(name), f"{name} is hidden"
        self.user.answers += answers
        button.click()

    def click(self, name, *answers):
        self.press(name, *answers)
        self.wait()

    def key(self, keys):
        self.app.window.press(keys)
        self.wait()

    def come_back(self):
        """From the Segment Editor, if that is where the user is."""
        if self.app.segment_editor.selected:
            slicer.util.selectModule("CovidScreen")
            self.wait()
        self.app.processEvents()

    def table(self, name):
        """The cells of a table of measurements, by row and column."""
        rows = re.findall(r"<tr>(.*?)</tr>", getattr(self.ui, f"{name}Label").text)
        (_, *columns), *body = ([_plain(cell) for cell in re.findall(r"<t[dh].*?</t[dh]>", row)] for row in rows)
        return {caption: dict(zip(columns, cells, strict=True)) for caption, *cells in body}

    def wait(self):
        self.app.wait_until(lambda: self.widget.panel.session.idle)
        self.app.processEvents()

    def choose(self, name, text):
        self.come_back()
        box = getattr(self.ui, f"{name}ComboBox")
        assert box.findText(text) >= 0
        box.currentText = text
        self.app.processEvents()

    def select(self, name, node):
        self.come_back()
        getattr(self.ui, f"{name}Selector").setCurrentNode(node)
        self.app.processEvents()

    def double_click_row(self, row):
        self.ui.reviewTable.cellActivated(row, 0)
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


def cut_off(panel, *names):
    """Those that the user would have to scroll to, or cannot read in full."""
    panel.app.window.settle()
    widgets = {name: getattr(panel.ui, name) for name in names}
    return [
        name
        for name, widget in widgets.items()
        if widget.visibleRegion().boundingRect() != widget.rect or widget.heightForWidth(widget.width) > widget.height
    ]


def _plain(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).strip()

"""The Report tab: the export."""

import qt
import slicer

from CovidScreenLib.gui.actions import results
from CovidScreenLib.gui.panel.messages import confirm
from CovidScreenLib.gui.panel.session import Session
from CovidScreenLib.gui.tasks import Steps


class ReportSection:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_click_run(session.ui.exportButton, self._export)

    def refresh(self) -> None:
        self._session.ui.exportButton.enabled = self._session.idle

    def _export(self) -> Steps[None]:
        folder = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Export the result to")
        if folder:
            outputs = self._session.settings.outputs("export")
            self._session.say((yield from results.export_after_asking(self._session.volume, folder, outputs, confirm)))

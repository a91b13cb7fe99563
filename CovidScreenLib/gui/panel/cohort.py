"""A folder of cases analysed and handed to the review, and the segmenter taught the reviewed ones."""

import qt
import slicer

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import reviewing
from CovidScreenLib.gui.panel.case_list import CaseList
from CovidScreenLib.gui.panel.review import save_open_cases
from CovidScreenLib.gui.panel.session import Session, confirm, say
from CovidScreenLib.gui.panel.start import offer_torch_for_gpu
from CovidScreenLib.gui.tasks import Steps


class BatchSection:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_click_run(session.ui.batchButton, self._run)

    def refresh(self) -> None:
        self._session.ui.batchButton.enabled = self._session.idle

    def _run(self) -> Steps[None]:
        session, settings = self._session, self._session.settings
        folder, out = settings["batchInput"], settings["batchOutput"]
        if not (folder and out):
            raise Refusal("no_folders", "Choose a folder of scans and a folder for the results first.")
        offer_torch_for_gpu(session)
        if not (yield from save_open_cases(session)):
            return
        options = settings.options()
        table = yield from reviewing.analyze_folder(folder, out, options | settings.outputs("batch"))
        CaseList.start(settings, (yield from reviewing.list_cases(out, folder)), options, table.passed_over)


class FineTuningSection:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_click_run(session.ui.fineTuneButton, self._fine_tune)
        session.on_click(session.ui.useModelButton, self._use_model)

    def refresh(self) -> None:
        session, ui, listed = self._session, self._session.ui, CaseList(self._session.settings)
        ui.fineTuneButton.enabled = session.idle and bool(listed.batch)
        invitation = "Open a batch under Cohort, and accept or correct its cases."
        say(
            ui.fineTuningLabel,
            f"Learns the accepted and corrected cases of {listed.batch}" if listed.batch else invitation,
        )
        made = session.settings["newModel"]
        in_use = bool(made) and made["model"] == session.settings["model"]
        say(
            ui.verdictLabel,
            f"{made['verdict']}\n\n{'In use' if in_use else 'Saved as'}: {made['model']}" if made else "",
        )
        ui.useModelButton.visible, ui.useModelButton.enabled = bool(made) and not in_use, session.idle

    def _fine_tune(self) -> Steps[None]:
        session, settings, batch = self._session, self._session.settings, CaseList(self._session.settings).batch
        if not (batch and packages.offer_torch("Fine-tuning")):
            return
        out = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Choose an empty folder for the new model")
        if out and (yield from save_open_cases(session)):
            made = yield from reviewing.fine_tune(batch, out, settings["model"] or None, settings["device"])
            settings["newModel"] = vars(made)

    def _use_model(self) -> None:
        settings = self._session.settings
        made = settings["newModel"]
        if made["helped"] or confirm("Fine-tuning did not help. Use the new model anyway?"):
            settings["model"], settings["opacities"] = made["model"], "learned"

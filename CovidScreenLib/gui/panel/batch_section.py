"""A folder of cases analysed, and handed to the review."""

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.actions import cohorts, reviewing
from CovidScreenLib.gui.panel.analysis_section import offer_torch_for_gpu
from CovidScreenLib.gui.panel.case_list import CaseList
from CovidScreenLib.gui.panel.review_section import save_open_cases
from CovidScreenLib.gui.panel.session import Session
from CovidScreenLib.gui.tasks import Steps


class BatchSection:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_click_run(session.ui.batchButton, self._run, "batch")

    def refresh(self) -> None:
        self._session.ui.batchButton.enabled = self._session.idle

    def _run(self) -> Steps[None]:
        session, settings = self._session, self._session.settings
        folder, out = settings["batchInput"], settings["batchOutput"]
        if not (folder and out):
            raise Refusal("Choose an input folder and an output folder first.")
        offer_torch_for_gpu(session)
        if not (yield from save_open_cases(session)):
            return
        options = settings.options()
        table = yield from cohorts.analyze_folder(folder, out, options | settings.outputs("batch"))
        CaseList.start(settings, (yield from reviewing.list_cases(out, folder)), options, table.passed_over)
        session.ui.reviewSection.collapsed = False

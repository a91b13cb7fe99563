"""Hands each request to its job."""

from typing import Any

from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs import analysis, cohort, review, scans
from CovidScreenLib.gui.protocol import requests
from CovidScreenLib.gui.protocol.mailbox import Answer, Request

JOBS: dict[type[Request[Any]], Any] = {
    requests.LoadScan: scans.load,
    requests.MakePhantom: scans.phantom,
    requests.CheckFiles: scans.check_files,
    requests.Analyze: analysis.analyze,
    requests.Recompute: analysis.measure,
    requests.MapAttention: analysis.attention,
    requests.InspectFolder: analysis.inspect,
    requests.Export: analysis.write,
    requests.RunBatch: cohort.batch,
    requests.ListCases: review.list_cases,
    requests.OpenCase: review.open_case,
    requests.CorrectCase: review.correct,
    requests.AssessCase: review.assess,
    requests.MarkCase: review.mark,
    requests.UndoStep: review.undo,
    requests.UpdateTables: review.update_tables,
    requests.FineTune: cohort.fine_tune,
    requests.Compare: cohort.compare,
    requests.Classify: analysis.classify,
}


def answer(request: Request[Answer], progress: Progress) -> Answer:
    return JOBS[type(request)](request, progress)

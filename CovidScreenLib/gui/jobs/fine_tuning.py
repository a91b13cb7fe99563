"""The job that fine-tunes the segmenter."""

from CovidScreenLib.core.installation import trouble_with_torch
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.protocol.contents import NewModel
from CovidScreenLib.gui.protocol.requests import FineTune
from CovidScreenLib.networks.weights import read_model


def fine_tune(request: FineTune, progress: Progress) -> NewModel:
    progress(0, "Loading PyTorch")
    if trouble := trouble_with_torch():
        raise Refusal(f"Fine-tuning needs PyTorch, but {trouble}.")
    from CovidScreenLib.training.segmenter.fine_tuning import fine_tune_segmenter

    own = read_model(request.model, "grader", "segmenter") if request.model else None
    start = own.path if own and own.kind == "segmenter" else "shipped"
    notices: list[str] = []
    tuned = fine_tune_segmenter(
        request.batch, request.out, start_from=start, device=request.device, progress=progress, notify=notices.append
    )
    return NewModel(str(tuned.model), tuned.helped, "\n".join(dict.fromkeys([*notices, tuned.verdict])))

"""Studies through the analysis into the cache: the network's input, and the measured grade to compare it with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from CovidScreenLib import api
from CovidScreenLib.analysis.grader_channels import grader_input
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import measure
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER, require
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.segmentation.segmenting import Masks, segment
from CovidScreenLib.training.data.cache import Entry, Example, Notify, Prepared, digest, prepare_all
from CovidScreenLib.training.data.listing import list_studies
from CovidScreenLib.training.engine.process_group import ProcessGroup


def prepare_studies(
    data: Path,
    spec: InputSpec,
    preparation: dict[str, object],
    methods: dict[str, Any],
    cache: Path,
    group: ProcessGroup,
    workers: int | None,
    progress: Progress,
    notify: Notify,
) -> list[Entry]:
    """`preparation` is what the cache depends on of `spec`. `methods` are `analyze`'s lungs and opacities."""
    require("train", "Preparing studies")

    def prepare(example: Example) -> Prepared:
        inputs = api.read(example.path, Options(device=group.device.type, **methods), silent)
        masks = segment(inputs.scan, inputs.methods, group.device.type)
        if not masks.lungs.any():
            raise Refusal(f"{example.path} shows no lung.")
        arrays, facts = prepared_study(spec, inputs, masks)
        patient = patient_identity(inputs.scan.source).get("ID", "")
        return arrays, facts | {"patient": digest(patient) if patient else ""}

    segmenter = read_model(SHIPPED_SEGMENTER, "segmenter").sha256
    settings = [segmenter, methods, preparation]
    entries = prepare_all(list_studies(data, notify), prepare, settings, cache, group, workers, progress, notify)
    if ungraded := [entry.facts["not_graded_because"] for entry in entries if entry.facts["grade"] is None]:
        notify(
            f"The analysis would not grade {len(ungraded)} of the {len(entries)} studies. Of one it says: {ungraded[0]}"
        )
    return entries


def prepared_study(spec: InputSpec, inputs: Inputs, masks: Masks) -> Prepared:
    result = measure(replace(inputs, grader=None, wants_lobes=False), masks)
    worse = max(result.involvement_percent["right"], result.involvement_percent["left"])
    return {"input": grader_input(spec, inputs.scan, masks)}, {
        "fingerprint": digest(inputs.scan.hu),
        "grade": result.grade,
        "not_graded_because": result.not_graded_because,
        "worse_percent": worse,
        "detection_limit_percent": result.detection_limit_percent,
    }

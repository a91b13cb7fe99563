"""Studies through the analysis into the cache: the network's input, and the measured grade to compare it with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from CovidScreenLib import api
from CovidScreenLib.analysis.grader_channels import grader_input
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.analysis.pipeline import measure
from CovidScreenLib.core.fingerprints import fingerprint
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER, require
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import silent
from CovidScreenLib.networks.grader.spec import InputSpec
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.segmentation.segmenting import Segmentation, segment
from CovidScreenLib.training.data.cache import Entry, Example, Prepared, prepare_all
from CovidScreenLib.training.data.listing import list_studies, with_dicom_patients
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.grader.studies import preparation_of


def prepare_studies(
    data: Path, spec: InputSpec, methods: dict[str, Any], cache: Path, run: Run, workers: int | None
) -> list[Entry]:
    """`methods` are `analyze`'s lungs and opacities."""
    require("train", "Preparing studies")

    def prepare(example: Example) -> Prepared:
        inputs = api.read(example.path, Options(device=run.device, **methods), silent)
        masks = segment(inputs.scan, inputs.methods, run.device)
        if not masks.lungs.any():
            raise Refusal("no_lung", "{scan} shows no lung.", scan=example.path)
        return prepared_study(spec, inputs, masks)

    settings = [read_model(SHIPPED_SEGMENTER, "segmenter").sha256, methods, preparation_of(spec)]
    entries = prepare_all(with_dicom_patients(list_studies(data, run.notify)), prepare, settings, cache, run, workers)
    if ungraded := [entry.facts["not_graded_because"] for entry in entries if entry.facts["grade"] is None]:
        run.notify(
            f"The analysis would not grade {len(ungraded)} of the {len(entries)} studies. Of one it says: {ungraded[0]}"
        )
    return entries


def prepared_study(spec: InputSpec, inputs: Inputs, masks: Segmentation) -> Prepared:
    result = measure(replace(inputs, grader=None, lobe_model=None), masks)
    worse = max(result.involvement_percent["right"], result.involvement_percent["left"])
    return {"input": grader_input(spec, inputs.scan, masks)}, {
        "fingerprint": fingerprint(inputs.scan.hu),
        "grade": result.grade,
        "not_graded_because": result.not_graded_because,
        "worse_percent": worse,
        "detection_limit_percent": result.detection_limit_percent,
    }

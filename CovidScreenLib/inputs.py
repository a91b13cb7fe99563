"""Turns `analyze`'s arguments into what the pipeline needs. All of an analysis's reading happens here."""

from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk

from CovidScreenLib import extras
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import DEVICES, LUNG_METHODS, OPACITY_METHODS, MaskSource, Options
from CovidScreenLib.errors import Refusal
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.progress import Progress
from CovidScreenLib.resources import SHIPPED_GRADER, SHIPPED_SEGMENTER
from CovidScreenLib.scans.masks import read_lobes, read_lung_mask, read_opacity_mask
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.vocabulary import Labels


def read_inputs(source: str | Path | sitk.Image, options: Options, progress: Progress) -> Inputs:
    if options.device not in DEVICES:
        raise Refusal(f"There is no device '{options.device}'. Choose one of {', '.join(DEVICES)}.")
    no_torch = extras.missing_from("learned")
    lungs = _checked(options.lungs, LUNG_METHODS, "unsupervised" if no_torch else "learned")
    opacities = _checked(options.opacities, OPACITY_METHODS, "spcnn" if no_torch else "learned")
    methods = [choice for choice in (lungs, opacities) if _is_method(choice)]
    models = _own_models(options)
    warnings: tuple[str, ...] = ()
    if no_torch:
        if "learned" in methods or models:
            raise Refusal(
                f"The trained models cannot run: {no_torch}. Install CovidScreen with its 'learned' extra, "
                "or choose the unsupervised methods (--lungs unsupervised --opacities spcnn)."
            )
        if options.lungs is None or options.opacities is None:
            warnings = (f"The less accurate unsupervised methods were used, because {no_torch}.",)
    else:
        if "learned" in methods or options.edited_from == "learned":
            models.setdefault("segmenter", read_model(SHIPPED_SEGMENTER, "segmenter"))
        elif "segmenter" in models:
            raise Refusal(f"{models['segmenter'].path} is a segmenter, but neither lungs nor opacities are 'learned'.")
        if "grader" not in models:
            models["grader"] = read_model(SHIPPED_GRADER, "grader")

    scan = read_scan(source, options.series, progress)
    return Inputs(
        scan,
        _method_or_mask(lungs, read_lung_mask, scan),
        _method_or_mask(opacities, read_opacity_mask, scan),
        options,
        models.get("segmenter"),
        models.get("grader"),
        None if options.lobes is None else read_lobes(options.lobes, scan),
        warnings,
    )


def _is_method(choice: MaskSource) -> bool:
    return isinstance(choice, str) and choice in LUNG_METHODS + OPACITY_METHODS


def _checked(choice: MaskSource | None, methods: tuple[str, ...], default: str) -> MaskSource:
    if choice is None:
        return default
    if isinstance(choice, sitk.Image) or choice in methods or (Path(choice).exists() and not _is_method(choice)):
        return choice
    raise Refusal(f"'{choice}' is neither a mask file nor one of the methods {', '.join(methods)}.")


def _method_or_mask(choice: MaskSource, read: Callable[[MaskSource, Scan], Labels], scan: Scan) -> str | Labels:
    return str(choice) if _is_method(choice) else read(choice, scan)


def _own_models(options: Options) -> dict[str, ModelFile]:
    paths = [options.model] if isinstance(options.model, str | Path) else options.model or ()
    models: dict[str, ModelFile] = {}
    for path in paths:
        model = read_model(path, "grader", "segmenter")
        if models.setdefault(model.kind, model) is not model:
            raise Refusal(f"{models[model.kind].path} and {model.path} are both {model.kind}s. Give one.")
    return models

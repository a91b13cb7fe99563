"""Turns `analyze`'s arguments into what the pipeline needs. All of an analysis's reading happens here."""

from functools import cache
from importlib import import_module
from pathlib import Path

import SimpleITK as sitk

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import CORRECTABLE, LUNG_METHODS, OPACITY_METHODS, MaskSource, Options
from CovidScreenLib.core.installation import SHIPPED_GRADER, SHIPPED_SEGMENTER
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.core.threads import threads
from CovidScreenLib.core.vocabulary import DEVICES
from CovidScreenLib.networks.runtimes import CPU, loaded
from CovidScreenLib.networks.segmenter_spec import Network, has_network
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.masks import read_lobes, read_lung_mask, read_opacity_mask
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.volume import READING_VOXELS, require_path_or_image
from CovidScreenLib.segmentation.accuracy import Accuracy
from CovidScreenLib.segmentation.classical.methods import Paper, Spcnn, Unsupervised
from CovidScreenLib.segmentation.given import Corrected, GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.protocol import LungMethod, OpacityMethod
from CovidScreenLib.segmentation.segmenting import Methods, with_anatomy

_CLASSICAL_LUNGS: dict[object, LungMethod] = {method.name: method for method in (Unsupervised(), Paper())}
_LUNGS_OF = {"learned": "learned", "spcnn": "unsupervised"}
"""The lungs that an opacity method is rerun with, to learn what a reader changed."""


def read_inputs(
    source: str | Path | sitk.Image, options: Options, progress: Progress, earlier: Findings | None = None
) -> Inputs:
    """`earlier` is the result whose masks were corrected."""
    accuracy = Accuracy.of(earlier.accuracy) if earlier else None
    if not set(options.corrected or ()) <= set(CORRECTABLE):
        raise Refusal(f"What was corrected must be a list out of {', '.join(CORRECTABLE)}.")
    if options.device not in DEVICES:
        raise Refusal(f"There is no device '{options.device}'. Choose one of {', '.join(DEVICES)}.")
    lungs, opacities = _checked(options.lungs, LUNG_METHODS), _checked(options.opacities, OPACITY_METHODS)
    learned = "learned" in [choice for choice in (lungs, opacities) if _is_method(choice)]
    models = _own_models(options)
    if "segmenter" not in models and (learned or options.edited_from == "learned"):
        models["segmenter"] = read_model(SHIPPED_SEGMENTER, "segmenter")
    elif "segmenter" in models and not (learned or options.edited_from == "learned"):
        raise Refusal(f"{models['segmenter'].path} is a segmenter, but neither lungs nor opacities are 'learned'.")
    grader = models.get("grader") or read_model(SHIPPED_GRADER, "grader")

    segmenter = models.get("segmenter")
    anatomy = with_anatomy(segmenter)
    scan = _read_while_loading(source, options.series, anatomy, progress)

    def methods_for(lungs: MaskSource, opacities: MaskSource) -> tuple[LungMethod, OpacityMethod]:
        return _lung_method(lungs, segmenter, scan), _opacity_method(opacities, segmenter, scan, options)

    chosen = methods_for(lungs, opacities)
    if options.edited_from == "spcnn" or (options.edited_from == "learned" and segmenter):
        drawn_by = methods_for(_LUNGS_OF[options.edited_from], options.edited_from)
        chosen = (Corrected(chosen, drawn_by, accuracy),) * 2
    methods = Methods(*chosen, anatomy=anatomy)
    lobes = None if options.lobes is None else read_lobes(options.lobes, scan, surely_lobes=earlier is not None)
    return Inputs(scan, methods, options, segmenter, grader, lobes, earlier)


def _read_while_loading(
    source: str | Path | sitk.Image, series: str | None, segmenter: ModelFile, progress: Progress
) -> Scan:
    """Loading holds Python's lock, as parsing headers does, so it waits until the voxels are being decoded."""

    def load() -> None:  # Should this fail, it fails again where the same is needed.
        for part in Network:
            if has_network(segmenter, part):
                loaded(segmenter, CPU, part)
        import_module("scipy.ndimage")  # The analysis imports only `scipy`, which leaves this until first use.

    def on_progress(fraction: float, step: str) -> None:
        if step == READING_VOXELS:
            start_loading()
        progress(fraction, step)

    with threads() as pool:
        start_loading = cache(lambda: pool.submit(load))
        return read_scan(source, series, on_progress)


def _lung_method(choice: MaskSource, segmenter: ModelFile | None, scan: Scan) -> LungMethod:
    if not _is_method(choice):
        return GivenLungs(read_lung_mask(choice, scan))
    return Learned(segmenter) if segmenter and choice == Learned.name else _CLASSICAL_LUNGS[choice]


def _opacity_method(choice: MaskSource, segmenter: ModelFile | None, scan: Scan, options: Options) -> OpacityMethod:
    if not _is_method(choice):
        return GivenOpacities(read_opacity_mask(choice, scan), options.consolidation_hu)
    if segmenter and choice == Learned.name:
        return Learned(segmenter)
    return Spcnn(options.ground_glass_hu, options.consolidation_hu)


def _is_method(choice: MaskSource) -> bool:
    return isinstance(choice, str) and choice in LUNG_METHODS + OPACITY_METHODS


def _checked(choice: MaskSource | None, methods: tuple[str, ...]) -> MaskSource:
    if choice is None:
        return Learned.name
    if not isinstance(choice, str):
        require_path_or_image(choice, "A mask")
    if isinstance(choice, sitk.Image) or choice in methods or (Path(choice).exists() and not _is_method(choice)):
        return choice
    raise Refusal(f"'{choice}' is neither a mask file nor one of the methods {', '.join(methods)}.")


def _own_models(options: Options) -> dict[str, ModelFile]:
    paths = [options.model] if isinstance(options.model, str | Path) else options.model or ()
    models: dict[str, ModelFile] = {}
    for path in paths:
        model = read_model(path, "grader", "segmenter")
        if models.setdefault(model.kind, model) is not model:
            raise Refusal(f"{models[model.kind].path} and {model.path} are both {model.kind}s. Give one.")
    return models

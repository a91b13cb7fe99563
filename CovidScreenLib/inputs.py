"""Turns `analyze`'s arguments into what the pipeline needs. All of an analysis's reading happens here."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.analysis.corrections import Correction
from CovidScreenLib.analysis.inputs import Inputs
from CovidScreenLib.analysis.options import LUNG_METHODS, OPACITY_METHODS, MaskSource, Options
from CovidScreenLib.core.masks import MASK_NAMED
from CovidScreenLib.core.notices import Notice, Private, Refusal, choice_among
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.core.threads import threads
from CovidScreenLib.core.vocabulary import DEVICES, Labels, Lobe
from CovidScreenLib.networks.models import Models, with_anatomy
from CovidScreenLib.networks.runtimes import CPU, loaded
from CovidScreenLib.networks.segmenter.spec import Network, has_network
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.masks import read_lobes, read_lung_mask, read_mask, read_opacity_mask
from CovidScreenLib.scans.masks.reading import UNTYPED_OPACITY, lobe_named
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.volume import READING_VOXELS, require_path_or_image
from CovidScreenLib.segmentation.classical.methods import CLASSICAL_LUNGS, Spcnn
from CovidScreenLib.segmentation.given import GivenOpacities, OtherToolsLungs
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.protocol import LungMethod, OpacityMethod
from CovidScreenLib.segmentation.segmenting import Methods


def read_inputs(source: str | Path | sitk.Image, options: Options, progress: Progress) -> Inputs:
    require_device(options.device)
    lungs, opacities = _checked(options.lungs, LUNG_METHODS), _checked(options.opacities, OPACITY_METHODS)
    models = Models.read(options.model)
    segmenter = models.segmenter if Learned.name in [own for own in (lungs, opacities) if _is_method(own)] else None
    if segmenter is None and models.segmenter in models.own:
        sentence = "{model} is a segmenter, but neither lungs nor opacities are 'learned'."
        raise Refusal("unused_segmenter", sentence, model=models.segmenter.path)

    scan = _read_while_loading(source, options.series, models.anatomy, progress)
    warnings: list[Notice] = []
    opacity_method = _opacity_method(opacities, segmenter, scan, options, warnings)
    given_opacities = opacity_method.labels if isinstance(opacity_method, GivenOpacities) else None
    methods = _lung_method(lungs, segmenter, scan, given_opacities, warnings), opacity_method
    scan = replace(scan, warnings=(*scan.warnings, *warnings))
    lobes = None if options.lobes is None else read_lobes(options.lobes, scan)
    return Inputs(scan, Methods(*methods, models.anatomy), options, segmenter, models.grader, models.lobes, lobes)


def learned_methods(segmenter: ModelFile) -> Methods:
    """As an analysis runs it by default."""
    return Methods(Learned(segmenter), Learned(segmenter), with_anatomy(segmenter))


def require_device(device: str) -> None:
    if device not in DEVICES:
        sentence = "There is no device '{device}'. Choose one of {devices}."
        raise Refusal("unknown_device", sentence, device=str(device), devices=DEVICES)


def read_correction(
    masks: Mapping[str, MaskSource | NDArray | None], missing_lobes: Iterable[str] | None, scan: Scan
) -> Correction:
    given = {choice_among(MASK_NAMED, name, "mask"): mask for name, mask in masks.items() if mask is not None}
    if not given and missing_lobes is None:
        raise Refusal("no_correction", "A correction needs a mask: {masks}.", masks=list(MASK_NAMED))
    missing = None if missing_lobes is None else lobes_named(missing_lobes)
    return Correction({name: _corrected_mask(name, mask, scan) for name, mask in given.items()}, missing)


def lobes_named(names: Iterable[str]) -> list[Lobe]:
    lobes = {lobe.words: lobe for lobe in Lobe}
    listed = [names] if isinstance(names, str) else names
    return [lobe_named(name) or lobes[choice_among(lobes, name, "lobe")] for name in listed]


def _corrected_mask(name: str, mask: MaskSource | NDArray, scan: Scan) -> Labels:
    """One of a result's masks as a reader gives it back: an array on the result's own grid, an image or a file."""
    kind = MASK_NAMED[name]
    if not isinstance(mask, np.ndarray):
        if name == "lungs":
            return read_lung_mask(mask, scan)
        if name == "opacities":
            return read_opacity_mask(mask, scan)
        mask = read_lobes(mask, scan, surely_lobes=True) if name == "lobes" else read_mask(mask, scan)
    if mask.dtype == bool and name == "opacities":
        return mask * np.uint8(UNTYPED_OPACITY)
    highest = UNTYPED_OPACITY if name == "opacities" else max(kind.labels)
    labels = mask.astype(np.uint8) if mask.dtype.kind in "biu" else np.nan_to_num(mask).clip(0, 255).astype(np.uint8)
    if labels.max(initial=0) > highest or not np.array_equal(labels, mask):
        sentence = "The {mask} may hold only whole numbers from 0 to {highest:d}."
        raise Refusal("mask_labels", sentence, mask=name.replace("_", " "), highest=highest)
    return labels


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


def _lung_method(
    choice: MaskSource, segmenter: ModelFile | None, scan: Scan, opacities: Labels | None, warnings: list[Notice]
) -> LungMethod:
    if not _is_method(choice):
        return OtherToolsLungs(read_lung_mask(choice, scan, warnings), opacities)
    return Learned(segmenter) if segmenter and choice == Learned.name else CLASSICAL_LUNGS[str(choice)]


def _opacity_method(
    choice: MaskSource, segmenter: ModelFile | None, scan: Scan, options: Options, warnings: list[Notice]
) -> OpacityMethod:
    if not _is_method(choice):
        return GivenOpacities(read_opacity_mask(choice, scan, warnings), options.consolidation_hu)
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
    sentence = "'{choice}' is neither a mask file nor one of the methods {methods}."
    raise Refusal("unknown_method", sentence, choice=Private(choice), methods=methods)

"""A case and whatever labels it has, turned into targets. What is missing is model-labelled or left unknown."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.options import Options
from CovidScreenLib.lungs import morphology
from CovidScreenLib.lungs.body import find_body
from CovidScreenLib.lungs.unsupervised import unsupervised_lungs
from CovidScreenLib.opacities.unsupervised import spcnn_opacities
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import PIXEL_MM, WorkingVolume
from CovidScreenLib.training.cache import Prepared, digest, store
from CovidScreenLib.training.lesion_textures import cut_tiles
from CovidScreenLib.training.segmenter.cases import Case, has_unrelated_slices, slice_patient
from CovidScreenLib.training.segmenter.stacks import Layer, Stack
from CovidScreenLib.version import __version__
from CovidScreenLib.vocabulary import Labels, Opacity

MARGIN_PIXELS = 12
MODEL_LABELLED_WEIGHT = 0.4
MOST_MARKED_ON_A_CLEAR_SLICE = 0.03
TILES_A_SLICE = 12
THINNEST_CONTINUOUS_MM = 2
COARSE_PIXEL_MM = 1.5 * PIXEL_MM
COARSE_WORTH = 0.4
UNRELATED_SLICE_WORTH = 0.06
MOST_WORTH = 5
HEALTHY_WORTH = 1.5
PHANTOMS = 6
PHANTOM_WORTH = 0.15


def prepare_case(case: Case, cache: Path) -> Stack:
    paths = [path for path in (case.ct, case.lungs, case.opacities) if path]
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    signature = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    file = cache / f"{digest([__version__, case.collection, case.healthy, signature])}.safetensors"
    return _stack(file, case.collection, case.patient, store(file, lambda: _prepared(*case.read(), case.healthy)))


def prepare_phantom(seed: int, cache: Path) -> Stack:
    def prepared() -> Prepared:
        random = np.random.default_rng(seed)
        right, left = random.uniform(0, 65, 2) * (seed % 3 > 0)
        pixel = random.uniform(1.2, 2.4)
        phantom = make_phantom(right, left, random.uniform(0, 0.5), seed % 3 == 2, (6, pixel, pixel), 100 + seed)
        arrays, facts = _prepared(phantom.scan, phantom.lungs, phantom.opacities, False)
        no_tiles = {"tiles": arrays["tiles"][:0], "tile_slices": arrays["tile_slices"][:0]}
        return arrays | no_tiles, facts | {"worth": PHANTOM_WORTH}

    file = cache / f"{digest([__version__, 'phantom', seed])}.safetensors"
    return _stack(file, "phantoms", "phantom", store(file, prepared))


def _stack(file: Path, collection: str, patient: str, facts: dict) -> Stack:
    slices = range(len(facts["lung_pixels"]))
    patients = tuple(slice_patient(patient, z) if facts["unrelated"] else patient for z in slices)
    pixels = tuple(facts["lung_pixels"]), tuple(facts["opacity_pixels"])
    return Stack(file, collection, patients, *pixels, facts["continuous"], facts["worth"])


def _prepared(scan: Scan, lungs: Labels | None, opacities: Labels | None, healthy: bool) -> Prepared:
    unrelated = has_unrelated_slices(lungs)
    volume = WorkingVolume.of(scan.hu, (np.inf if unrelated else scan.spacing[0], *scan.spacing[1:]))
    body = find_body(volume.hu)
    targets = np.zeros((len(Layer), *volume.hu.shape), np.float32)
    if opacities is not None:
        opaque = targets[Layer.OPACITY] = volume.share_of(opacities > 0)
        typed = targets[Layer.TYPE_WEIGHT] = volume.share_of(np.isin(opacities, list(Opacity)))
        targets[Layer.CONSOLIDATION] = volume.share_of(opacities == Opacity.CONSOLIDATION) / np.maximum(typed, 1e-3)
    opaque = targets[Layer.OPACITY]
    if lungs is None:
        targets[Layer.LUNG], targets[Layer.LUNG_WEIGHT] = _model_labelled_lungs(volume, body, opaque)
    else:
        targets[Layer.LUNG], targets[Layer.LUNG_WEIGHT] = np.maximum(volume.share_of(lungs > 0), opaque), 1
    lung = targets[Layer.LUNG] > 0.5
    targets[Layer.OPACITY_WEIGHT] = 1 if opacities is not None or healthy else _surely_clear(volume.hu, lung)

    coarse = min(scan.spacing[1:]) > COARSE_PIXEL_MM
    tiles = [
        cut_tiles(hu[None], (share > 0.5)[None] & (not coarse)) for hu, share in zip(volume.hu, opaque, strict=True)
    ]
    tiles = [some[:: len(some) // TILES_A_SLICE + 1] for some in tiles]
    box = (..., *morphology.bounding_box(body | lung, MARGIN_PIXELS)[1:])
    arrays = {
        "hu": volume.hu[box].round().astype(np.int16),
        "targets": (targets[box].swapaxes(0, 1).clip(0, 1) * 255).round().astype(np.uint8),
        "tiles": np.concatenate(tiles),
        "tile_slices": np.repeat(np.arange(len(tiles)), [len(some) for some in tiles]),
    }
    worth = min(MOST_WORTH, UNRELATED_SLICE_WORTH * len(lung)) if unrelated else HEALTHY_WORTH if healthy else 1
    return arrays, {
        "lung_pixels": lung.sum((1, 2)).tolist(),
        "opacity_pixels": (opaque > 0.5).sum((1, 2)).tolist(),
        "unrelated": unrelated,
        "continuous": not unrelated and volume.slice_mm >= THINNEST_CONTINUOUS_MM,
        "worth": worth * (COARSE_WORTH if coarse else 1),
    }


def _model_labelled_lungs(volume: WorkingVolume, body: NDArray, opaque: NDArray) -> tuple[NDArray, NDArray]:
    share = np.maximum(unsupervised_lungs(volume.hu, body, volume.slice_mm), opaque)
    lung = share > 0.5
    edge = morphology.dilate(lung, 2.3) & ~morphology.erode(lung, 1.5)
    return np.where(edge, share, lung), np.where(edge, 0.25, 1) * MODEL_LABELLED_WEIGHT


def _surely_clear(hu: NDArray, lung: NDArray) -> NDArray:
    """Weights for a case with no opacity mask: lung is taken as clear away from what SPCNN marks, if that is little."""
    marked = spcnn_opacities(hu, lung, PIXEL_MM, Options.ground_glass_hu, Options.consolidation_hu) > 0
    clear_slices = marked.sum((1, 2)) <= MOST_MARKED_ON_A_CLEAR_SLICE * lung.sum((1, 2))
    return MODEL_LABELLED_WEIGHT * (clear_slices[:, None, None] & ~morphology.dilate(marked, 2))

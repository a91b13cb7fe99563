"""A case and whatever labels it has, turned into targets. What is missing is model-labelled or left unknown."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.analysis.options import Options
from CovidScreenLib.lungs import morphology
from CovidScreenLib.lungs.body import find_body
from CovidScreenLib.lungs.pieces import AERATED_HU
from CovidScreenLib.lungs.unsupervised import unsupervised_lungs
from CovidScreenLib.opacities.unsupervised import spcnn_opacities
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import PIXEL_MM, WorkingVolume
from CovidScreenLib.training.cache import Prepared, digest, signature_of, store
from CovidScreenLib.training.lesion_textures import TILE, cut_tiles
from CovidScreenLib.training.segmenter.cases import Case, has_unrelated_slices, slice_patient
from CovidScreenLib.training.segmenter.stacks import Layer, Stack
from CovidScreenLib.version import __version__
from CovidScreenLib.vocabulary import Labels, Opacity

MARGIN_PIXELS = 12
MODEL_LABELLED_EDGE_WEIGHT = 0.12
MODEL_LABELLED_CLEAR_WEIGHT = 0.4
MOST_MARKED_ON_A_CLEAR_SLICE = 0.03
TILES_A_SLICE = 12
THINNEST_CONTINUOUS_MM = 2
COARSE_PIXEL_MM = 1.5 * PIXEL_MM
COARSE_WORTH = 0.4
UNRELATED_SLICE_WORTH = 0.08
MOST_WORTH = 4.5
HEALTHY_WORTH = 1.5
SURROUNDINGS_WORTH = 0.3
MOST_LUNG_IN_SURROUNDINGS = 0.4
LEAST_GAS_PIXELS = 60
CLEAR_OF_LUNG_MM = 15
PHANTOMS = 6
PHANTOM_WORTH = 0.15


def prepare_case(case: Case, cache: Path) -> Stack:
    file = _file(case, cache)
    return _stack(file, case.collection, case.patient, store(file, lambda: _prepared(*case.read(), case.healthy)))


def prepare_surroundings(case: Case, cache: Path) -> Stack | None:
    """From a scan with no labels: only that its neck, sinuses and bowel, well clear of the lungs, are not lung."""

    def prepared() -> Prepared:
        scan = case.read()[0]
        volume = WorkingVolume.of(scan.hu, scan.spacing)
        body = find_body(volume.hu)
        lung = unsupervised_lungs(volume.hu, body, volume.slice_mm) > 0.5
        areas, gas = lung.sum((1, 2)), (body & ~lung & (volume.hu < AERATED_HU)).sum((1, 2))
        chosen = (areas <= MOST_LUNG_IN_SURROUNDINGS * areas.max()) & (gas >= LEAST_GAS_PIXELS)
        targets = np.zeros((len(Layer), *lung[chosen].shape), np.float32)
        targets[Layer.LUNG_WEIGHT] = ~morphology.dilate(lung[chosen], CLEAR_OF_LUNG_MM / PIXEL_MM)
        if not chosen.any():
            return {}, {}
        return _packed(volume.hu[chosen], body[chosen], targets, [], SURROUNDINGS_WORTH, False, False)

    file = _file(case, cache)
    facts = store(file, prepared)
    return _stack(file, case.collection, case.patient, facts) if facts else None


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


def _file(case: Case, cache: Path) -> Path:
    sources = [signature_of(path) for path in (case.ct, case.lungs, case.opacities) if path]
    return cache / f"{digest([__version__, case.healthy, sources])}.safetensors"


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
    worth = min(MOST_WORTH, UNRELATED_SLICE_WORTH * len(lung)) if unrelated else HEALTHY_WORTH if healthy else 1
    continuous = not unrelated and volume.slice_mm >= THINNEST_CONTINUOUS_MM
    return _packed(volume.hu, body, targets, tiles, worth * (COARSE_WORTH if coarse else 1), unrelated, continuous)


def _packed(
    hu: NDArray, body: NDArray, targets: NDArray, tiles: list[NDArray], worth: float, unrelated: bool, continuous: bool
) -> Prepared:
    lung = targets[Layer.LUNG] > 0.5
    _, rows, columns = morphology.bounding_box(body | lung, MARGIN_PIXELS)
    arrays = {
        "hu": hu[:, rows, columns].round().astype(np.int16),
        "targets": (targets[..., rows, columns].swapaxes(0, 1).clip(0, 1) * 255).round().astype(np.uint8),
        "tiles": np.concatenate([np.zeros((0, TILE, TILE), np.int16), *tiles]),
        "tile_slices": np.repeat(np.arange(len(tiles)), np.array([len(some) for some in tiles], int)),
    }
    return arrays, {
        "lung_pixels": lung.sum((1, 2)).tolist(),
        "opacity_pixels": (targets[Layer.OPACITY] > 0.5).sum((1, 2)).tolist(),
        "unrelated": unrelated,
        "continuous": continuous,
        "worth": worth,
    }


def _model_labelled_lungs(volume: WorkingVolume, body: NDArray, opaque: NDArray) -> tuple[NDArray, NDArray]:
    share = np.maximum(unsupervised_lungs(volume.hu, body, volume.slice_mm), opaque)
    lung = share > 0.5
    edge = morphology.dilate(lung, 2.3) & ~morphology.erode(lung, 1.5)
    return np.where(edge, share, lung), np.where(edge, MODEL_LABELLED_EDGE_WEIGHT, 1)


def _surely_clear(hu: NDArray, lung: NDArray) -> NDArray:
    """Weights for a case with no opacity mask: lung is taken as clear away from what SPCNN marks, if that is little."""
    marked = spcnn_opacities(hu, lung, PIXEL_MM, Options.ground_glass_hu, Options.consolidation_hu) > 0
    clear_slices = marked.sum((1, 2)) <= MOST_MARKED_ON_A_CLEAR_SLICE * lung.sum((1, 2))
    return MODEL_LABELLED_CLEAR_WEIGHT * (clear_slices[:, None, None] & ~morphology.dilate(marked, 2))

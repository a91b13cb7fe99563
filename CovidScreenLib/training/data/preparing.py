"""A labelled case, prepared once into the cache as a stack of slices and as a coarse chest."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.core.fingerprints import digest, fingerprint
from CovidScreenLib.core.resampling import blur_within, resize
from CovidScreenLib.core.vocabulary import PIXEL_MM, Spacing
from CovidScreenLib.networks.segmenter.spec import inflation_of
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.body import find_body
from CovidScreenLib.training.data.cache import Prepared, code_digest, signature_of, store
from CovidScreenLib.training.data.cases import Known, LabelledCase, has_unrelated_slices, slice_patient
from CovidScreenLib.training.data.stacks import CHEST_VOXEL_MM, Layer, Stack
from CovidScreenLib.training.data.targets import Labelled, perhaps_a_non_aerated_lobe, targets_of
from CovidScreenLib.training.simulation.implanting import TILE, cut_tiles

MARGIN_PIXELS = 12
TILES_A_SLICE = 12
COARSE_PIXEL_MM = 1.5 * PIXEL_MM
SHORTEST_WHOLE_LUNGS_MM = 150
THUMBNAIL = (4, 4, 4)

# How often each kind of case is drawn, against an annotated chest.
COARSE_SAMPLING_WEIGHT = 0.6
UNRELATED_SLICE_SAMPLING_WEIGHT = 0.08
MOST_SAMPLING_WEIGHT = 4.5
HEALTHY_SAMPLING_WEIGHT = 0.85
NO_PNEUMONIA_SAMPLING_WEIGHT = 0.85
MODEL_LABELLED_SAMPLING_WEIGHT = 0.6
"""Those with nothing known of their opacities teach little but the outline, and get a third of this."""
PHANTOM_SAMPLING_WEIGHT = 0.2
TRUE_HU_CHEST_SAMPLING_WEIGHT = 1.6
"""Fluid and non-aerated lung differ by a few HU, which chests recovered from pictures do not keep."""
PART_CHEST_SAMPLING_WEIGHT = 0.4
RIM_MM = 3.5
"""How far the image's blur mixes lung into the wall, within a slice."""
WALL_HU = (-110, 90)
"""From fat to enhanced liver. Bone is cut off, so that it does not spread into the lung."""
DENSEST_AERATED_HU = -650
REACH_MM = 4


def prepare_case(case: LabelledCase, cache: Path) -> Stack:
    def prepared() -> Prepared:
        scan, lungs, opacities = case.read()
        return _prepared(
            scan, Labelled(lungs, opacities, case.read_tumours(scan), case.known, case.read_effusions(scan))
        )

    key = [case.known.name, [signature_of(path) for path in case.files]]
    return _stack(key, prepared, cache, case.collection, case.patient)


def prepare_phantom(seed: int, cache: Path) -> Stack:
    def prepared() -> Prepared:
        random = np.random.default_rng(seed)
        right, left = random.uniform(0, 65, 2) * (seed % 3 > 0)
        pixel = random.uniform(1.2, 2.4)
        phantom = make_phantom(right, left, random.uniform(0, 0.5), seed % 3 == 2, (5, pixel, pixel), 100 + seed)
        arrays, facts = _prepared(phantom.scan, Labelled(phantom.lungs, phantom.opacities, None, Known.NOTHING))
        no_tiles = {"tiles": arrays["tiles"][:0], "tile_slices": arrays["tile_slices"][:0]}
        return arrays | no_tiles, facts | {
            "sampling_weight": PHANTOM_SAMPLING_WEIGHT,
            "chest_sampling_weight": 1.5 * PHANTOM_SAMPLING_WEIGHT,
        }

    return _stack(["phantom", seed], prepared, cache, "phantoms", "phantom")


def _stack(key: object, prepared: Callable[[], Prepared], cache: Path, collection: str, patient: str) -> Stack:
    file = cache / f"{digest([code_digest(), key])}.safetensors"
    facts = store(file, prepared)
    unrelated = facts.pop("unrelated")
    patients = tuple(slice_patient(patient, z) if unrelated else patient for z in range(len(facts["lung_pixels"])))
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in facts.items()}
    return Stack(file, collection, patients, **fields)


def _prepared(scan: Scan, labels: Labelled) -> Prepared:
    volume = WorkingVolume.of(
        scan.hu, scan.spacing, Continuity.UNRELATED if has_unrelated_slices(labels.lungs) else None
    )
    body = find_body(volume.hu)
    targets = targets_of(volume, body, labels)
    uncropped_lung = targets[Layer.LUNG] > 0.5
    _, rows, columns = morphology.bounding_box(body | uncropped_lung, MARGIN_PIXELS)
    hu, targets = volume.hu[:, rows, columns], targets[..., rows, columns].clip(0, 1)
    lung, opaque = targets[Layer.LUNG] > 0.5, targets[Layer.OPACITY] > 0.5

    coarse = min(scan.spacing[1:]) > COARSE_PIXEL_MM
    arrays: dict[str, NDArray] = {
        "hu": hu.round().astype(np.int16),
        "targets": (255 * targets.swapaxes(0, 1)).round().astype(np.uint8),
    }
    arrays |= _tiles(hu, opaque & (not coarse))
    content = digest([fingerprint(array) for array in arrays.values()])
    is_volume, unrelated = volume.continuity is Continuity.VOLUME, volume.continuity is Continuity.UNRELATED
    whole = is_volume and np.count_nonzero(lung.any((1, 2))) * volume.slice_mm >= SHORTEST_WHOLE_LUNGS_MM
    chest_sampling_weight = 0.0
    if is_volume:
        known = targets[Layer.LUNG_WEIGHT] > 0
        if whole:
            known &= ~perhaps_a_non_aerated_lobe(volume, uncropped_lung, labels)[:, rows, columns]
        known |= targets[Layer.EFFUSION] > 0.5
        arrays["chest"] = chest_of(hu, targets[Layer.LUNG], known, targets[Layer.EFFUSION], volume.spacing)
        chest_sampling_weight = (
            PART_CHEST_SAMPLING_WEIGHT
            if not whole
            else 1
            if labels.opacities is not None
            else TRUE_HU_CHEST_SAMPLING_WEIGHT
        )
    images = [fingerprint(scan.hu[z]) for z in volume.levels] if unrelated else [fingerprint(scan.hu)] * len(hu)
    return arrays, {
        "lung_pixels": lung.sum((1, 2)).tolist(),
        "opacity_pixels": opaque.sum((1, 2)).tolist(),
        "effusion_pixels": (targets[Layer.EFFUSION] > 0.5).sum((1, 2)).tolist(),
        "unrelated": unrelated,
        "slice_mm": volume.slice_mm if is_volume else None,
        "inflation_cm2": inflation_of(lung, volume.spacing) if whole else None,
        "sampling_weight": _sampling_weight(volume, labels, targets) * (COARSE_SAMPLING_WEIGHT if coarse else 1),
        "chest_sampling_weight": chest_sampling_weight,
        "fingerprint": content,
        "images": images,
        "thumbnail": resize(volume.hu, THUMBNAIL).round().astype(int).ravel().tolist(),
    }


def _tiles(hu: NDArray, opaque: NDArray) -> dict[str, NDArray]:
    tiles = [cut_tiles(pixels[None], lesions[None]) for pixels, lesions in zip(hu, opaque, strict=True)]
    tiles = [some[:: len(some) // TILES_A_SLICE + 1] for some in tiles]
    return {
        "tiles": np.concatenate([np.zeros((0, TILE, TILE), np.int16), *tiles]),
        "tile_slices": np.repeat(np.arange(len(tiles)), np.array([len(some) for some in tiles], int)),
    }


def _sampling_weight(volume: WorkingVolume, labels: Labelled, targets: NDArray) -> float:
    if volume.continuity is Continuity.UNRELATED:
        return min(MOST_SAMPLING_WEIGHT, UNRELATED_SLICE_SAMPLING_WEIGHT * len(volume.hu))
    if labels.known in (Known.CLEAR, Known.NODULES):
        return HEALTHY_SAMPLING_WEIGHT
    if labels.known is Known.NO_PNEUMONIA or labels.effusions is not None:
        return NO_PNEUMONIA_SAMPLING_WEIGHT
    if labels.lungs is not None or labels.opacities is not None:
        return 1
    return MODEL_LABELLED_SAMPLING_WEIGHT if targets[Layer.OPACITY_WEIGHT].any() else MODEL_LABELLED_SAMPLING_WEIGHT / 3


def flooding_of(hu: NDArray, lung: NDArray, spacing: Spacing) -> tuple[NDArray, NDArray]:
    """`Field.FLOODING` and `Field.CONTENT`, by which any part of the lungs can be made non-aerated with no seam.

    A voxel on the pleura is a mixture of the lung beside it and the wall beside it. Only the lung's part is replaced.
    """
    inside = lung > 0.5
    core = ndimage.minimum_filter1d(morphology.erode(inside, RIM_MM / PIXEL_MM), 3, axis=0)
    reached = ndimage.maximum_filter1d(morphology.dilate(inside, RIM_MM / PIXEL_MM), 3, axis=0)
    wall = blur_within(hu.clip(*WALL_HU), ~reached & (hu > WALL_HU[0] - 50), spacing, REACH_MM)
    aerated = np.minimum(blur_within(hu, inside & (hu < DENSEST_AERATED_HU), spacing, REACH_MM), DENSEST_AERATED_HU)
    content = np.where(core, 1, reached * np.clip((wall - hu) / (wall - aerated), 0, 1))
    flooding = np.where(core | (content == 1), -hu, -content * aerated)
    return flooding, content


def chest_of(hu: NDArray, lung: NDArray, weight: NDArray, effusion: NDArray, spacing: Spacing) -> NDArray[np.float32]:
    """`[Field, z, y, x]`"""
    shape = [max(2, round(count * step / CHEST_VOXEL_MM)) for count, step in zip(hu.shape, spacing, strict=True)]
    return np.stack([resize(field, shape) for field in (hu, *flooding_of(hu, lung, spacing), lung, weight, effusion)])

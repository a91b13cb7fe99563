"""Phantoms that several tests share, and edits that turn them into difficult patients."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import ndimage

import CovidScreenLib
from CovidScreenLib.analysis.grader_channels import grader_input
from CovidScreenLib.core.installation import SHIPPED_LOBES
from CovidScreenLib.networks.grader.trained import TrainedGrader
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.segmentation.given import GivenLungs, GivenOpacities
from CovidScreenLib.segmentation.lobes import finding
from CovidScreenLib.segmentation.segmenting import Methods, segment

phantom = cache(make_phantom)
find_lobes = partial(finding.find_lobes, model=read_model(SHIPPED_LOBES, "lobes"))
UNSUPERVISED = {"lungs": "unsupervised", "opacities": "spcnn"}
LEARNED = {"lungs": "learned", "opacities": "learned"}


def analyzed(chest, **options):
    return CovidScreenLib.analyze(chest.image, **options)


def with_true_masks(chest, **options):
    return analyzed(chest, lungs=chest.grid.image(chest.lungs), opacities=chest.grid.image(chest.opacities), **options)


def true_masks(chest):
    return segment(chest.scan, Methods(GivenLungs(chest.lungs), GivenOpacities(chest.opacities)))


def shown_to(model, chest):
    """A 3D-CNN, and its input from the true masks."""
    grader = TrainedGrader(read_model(model, "grader"))
    return grader, grader_input(grader.spec, chest.scan, true_masks(chest))


def cropped(chest, part):
    arrays = {name: np.ascontiguousarray(getattr(chest, name)[part]) for name in ("hu", "lungs", "opacities")}
    return replace(chest, **arrays)


def filled(chest, where, hu, still_lung=False):
    """With `where` set to a noisy `hu`, up to the chest wall."""
    rim = ndimage.binary_dilation(where, np.ones((1, 3, 3))) & (chest.lungs == 0) & (chest.hu < hu)
    noise = np.random.default_rng(0).normal(0, 12, chest.hu.shape)
    values = np.where(where | rim, np.maximum(hu + noise, -1024), chest.hu).astype(np.int16)
    return replace(chest, hu=values, lungs=chest.lungs if still_lung else chest.lungs * ~where)


def positions_mm(chest):
    """z, y and x from the centre."""
    return np.ix_(*((np.arange(n) - (n - 1) / 2) * step for n, step in zip(chest.hu.shape, chest.spacing, strict=True)))


def ball(chest, centre_mm, radius_mm):
    return sum((axis - c) ** 2 for axis, c in zip(positions_mm(chest), centre_mm, strict=True)) < radius_mm**2


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))

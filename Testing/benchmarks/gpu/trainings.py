"""Every kind of training, on generated data. Each is a function of an output folder and a progress callback."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk
from PIL import Image

from CovidScreenLib import train_grader, train_slices
from CovidScreenLib.classification.pictures import ct_picture
from CovidScreenLib.core.installation import SHIPPED_SEGMENTER
from CovidScreenLib.networks.segmenter.spec import Network
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.training.data.preparing import prepare_phantom
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.lobes import train as lobes
from CovidScreenLib.training.lobes.examples import fields_of
from CovidScreenLib.training.lobes.shapes import LobeMap
from CovidScreenLib.training.segmenter import fitting as segmenter
from Testing.phantoms import UNSUPERVISED, find_lobes

EPOCHS = 3
"""The first warms up, and the second is timed."""
COARSE_MM = (12, 4, 4)


@dataclass(frozen=True)
class Size:
    steps: int
    """In an epoch of the segmenter and of the lobes."""
    patches: int
    chests: int
    studies: int
    pictures: int
    picture_side: int
    paper_stages: tuple[str, ...]
    scan_mm: tuple[float, float, float]


# The real batches, and many more steps than the workers can have made in advance.
FULL = Size(60, segmenter.PATCHES_A_BATCH, segmenter.CHESTS_A_BATCH, 48, 800, 128, ("P5", "P6"), (1.25, 0.8, 0.8))
SMALL = Size(1, 2, 1, 4, 12, 32, (), COARSE_MM)


@dataclass(frozen=True)
class Trainings:
    device: str
    size: Size
    work: Path

    def segmenter(self, kind, folder, progress, workers=None):
        with self._segmenter_sized():
            group = join_process_group(self.device, workers)
            segmenter.fit_network(kind, self.stacks, (), EPOCHS, 0, Run(folder, group, progress))

    def fine_tuning(self, folder, progress):
        base, group = read_model(SHIPPED_SEGMENTER, "segmenter"), join_process_group(self.device)
        with self._segmenter_sized():
            segmenter.tune_opacity_network(base, self.stacks, (), EPOCHS, 0, Run(folder, group, progress))

    def lobes(self, folder, progress):
        with mock.patch.multiple(lobes, BATCHES_AN_EPOCH=self.size.steps, CHESTS_A_BATCH=self.size.chests):
            lobes.fit_network(self.lobe_sources, EPOCHS, 0, Run(folder, join_process_group(self.device), progress))

    def grader(self, settings, folder, progress):
        options = {"cache": self.work / "studies", "epochs": EPOCHS, "device": self.device, "notify": _ignore}
        train_grader(self.studies, folder, progress=progress, **options, **UNSUPERVISED, **settings)

    def slices(self, folder, progress):
        options = {"size": self.size.picture_side, "epochs": EPOCHS, "device": self.device, "notify": _ignore}
        train_slices(self.pictures, folder, modality="ct", progress=progress, **options)

    def _segmenter_sized(self):
        return mock.patch.multiple(
            segmenter,
            BATCHES_AN_EPOCH=dict.fromkeys(Network, self.size.steps),
            PATCHES_A_BATCH=self.size.patches,
            CHESTS_A_BATCH=self.size.chests,
        )

    @cached_property
    def chest(self):
        return make_phantom(35, 10, spacing=self.size.scan_mm)

    @cached_property
    def stacks(self):
        return [prepare_phantom(0, self.work / "stacks")]

    @cached_property
    def lobe_sources(self):
        chest = make_phantom(spacing=COARSE_MM)
        return {"phantom": fields_of(LobeMap("", find_lobes(None, chest.lungs, chest.spacing).labels, chest.spacing))}

    @cached_property
    def studies(self):
        for number in range(self.size.studies):
            label, percent = (("NOR", 0), ("NCP", 40))[number % 2]
            file = self.work / "scans" / label / f"{number}.nii"
            file.parent.mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(make_phantom(percent, spacing=COARSE_MM, seed=number).image, file)
        return self.work / "scans"

    @cached_property
    def pictures(self):
        random = np.random.default_rng(0)
        for label, percent in (("normal", 0), ("opacity", 60)):
            (self.work / "pictures" / label).mkdir(parents=True)
            chest = make_phantom(percent, percent, spacing=COARSE_MM)
            middle = chest.hu[np.count_nonzero(chest.lungs, (1, 2)).argmax()]
            for number in range(self.size.pictures // 2):
                grey = ct_picture(middle + random.normal(0, 30, middle.shape)).grey
                Image.fromarray((255 * grey).astype(np.uint8)).save(self.work / "pictures" / label / f"{number}.png")
        return self.work / "pictures"


def _ignore(sentence):
    pass

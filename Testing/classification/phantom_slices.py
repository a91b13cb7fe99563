"""Pictures of the phantom's slices, with and without opacities, and a model that tells them apart."""

from functools import cache

import numpy as np
from PIL import Image

import CovidScreenLib
from CovidScreenLib.classification.pictures import ct_picture
from CovidScreenLib.scans.phantom import make_phantom


@cache
def trained(root):
    """The data folder and the model."""
    data, lines = root / "pictures", ["file,patient"]
    for label, percent in (("normal", 0), ("covid", 60)):
        (data / label).mkdir(parents=True)
        for patient in range(5):
            phantom = make_phantom(percent, spacing=(16, 4, 4), seed=patient + percent)
            shown = (phantom.opacities if percent else phantom.lungs).astype(bool).sum((1, 2))
            for z in np.flatnonzero(shown > 130):
                picture = ct_picture(phantom.hu[z])
                Image.fromarray((picture.grey[picture.box] * 255).astype(np.uint8)).save(
                    data / label / f"{patient}-{z}.png"
                )
                lines.append(f"{label}/{patient}-{z}.png,{label}{patient}")
    (data / "labels.csv").write_text("\n".join(lines))
    return data, CovidScreenLib.train_slices(
        data, root / "slice model", size=64, epochs=25, modality="ct", device="cpu"
    )

"""Make the manual's picture from the phantom: python -m Testing.classification.picture docs/images/classifier.png"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from CovidScreenLib import classify
from CovidScreenLib.classification.result import write_overlays
from CovidScreenLib.scans.phantom import make_phantom

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        write_overlays(classify(make_phantom(18, 6, spacing=(5, 1, 1)).image, overlays=True), Path(folder), "phantom")
        overlays = [np.asarray(Image.open(Path(folder) / f"phantom.{kind}.png")) for kind in ("gradcam", "spcnn")]
    Image.fromarray(np.hstack(overlays)).save(sys.argv[1], optimize=True)

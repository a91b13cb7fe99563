"""Makes the manual's pictures of the report, the lobes, a follow-up and the contact sheet, all from the phantom.

python -m Testing.manual_pictures
"""

import tempfile
from pathlib import Path

import pypdfium2
import SimpleITK as sitk
from PIL import Image

from CovidScreenLib import compare, run_batch
from CovidScreenLib.api import open_result
from CovidScreenLib.core.masks import LOBE_SEGMENTS
from CovidScreenLib.core.vocabulary import Side
from CovidScreenLib.export.overlays import Overlay, Plane, colour_of
from CovidScreenLib.export.pdf.key_images import through_lobes
from CovidScreenLib.scans.phantom import make_phantom
from Testing.dicom_writer import write_dicom_series

IMAGES = Path(__file__).resolve().parents[1] / "docs/images"
SPACING = (3.0, 1.5, 1.5)
VISITS = {"march": (14, 8, "20200305"), "april": (32, 3, "20200402")}
"""Of one patient: the percent of the right and the left lung that is involved, and the study's date."""
OTHERS = {"clear": (0, 0), "severe": (62, 55)}
PAGE_PIXELS, COLOURS = 760, 128


def save(picture, name):
    picture.convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE).save(IMAGES / name, optimize=True)


def first_page(path, share=1.0):
    """That share of it, from the top."""
    page = pypdfium2.PdfDocument(path)[0]
    picture = page.render(scale=PAGE_PIXELS / page.get_width()).to_pil()
    return picture.crop((0, 0, picture.width, round(share * picture.height)))


def lobes_of(result):
    colours = {int(segment.label): colour_of(segment) for segment in LOBE_SEGMENTS}
    overlay = Overlay(result.scan.hu, result.lungs, result.masks.lobes, result.scan.spacing, colours, lung_colours={})
    views = [(Plane.CORONAL, overlay.middle(Plane.CORONAL))]
    views += [(Plane.SAGITTAL, through_lobes(result.lungs, side)) for side in Side]
    pictures = [overlay.draw(plane, index, PAGE_PIXELS // len(views)) for plane, index in views]
    row = Image.new("RGB", (len(pictures) * pictures[0].width, pictures[0].height))
    for number, picture in enumerate(pictures):
        row.paste(picture, (number * picture.width, 0))
    return row


def main(root):
    scans, results = root / "scans", root / "results"
    for name, (right, left, day) in VISITS.items():
        write_dicom_series(make_phantom(right, left, spacing=SPACING).image, scans / name, StudyDate=day)
    for seed, (name, percents) in enumerate(OTHERS.items(), 1):
        sitk.WriteImage(make_phantom(*percents, spacing=SPACING, seed=seed).image, scans / f"{name}.nii")
    run_batch(scans, results, workers=1)
    compare(*(results / name for name in VISITS), root / "change")
    save(first_page(results / "march/report.pdf"), "report.png")
    save(first_page(root / "change/comparison.pdf"), "follow-up.png")
    save(first_page(results / "contact_sheet.pdf", 0.38), "contact-sheet.png")
    save(lobes_of(open_result(results / "march")), "lobes.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))

"""Time and peak memory of reading one 512 x 512 study in each form, in a fresh process.

python -m Testing.benchmarks.reading ../shared/data [SLICES]
"""

import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from CovidScreenLib.scans.reading import read_scan
from Testing.dicom_writer import save_slices

LENGTH_MM = 300
MEASURE = """
import re, sys, time
from CovidScreenLib.scans.reading import read_scan
import scipy.ndimage  # every analysis needs it, so it is not a cost of reading
start, cpu = time.perf_counter(), time.process_time()
read_scan(sys.argv[1])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(f"{time.perf_counter() - start:.2f} s, {time.process_time() - cpu:.2f} s of CPU, {peak:.0f} MB")
"""


def stretched(folder, count):
    """The study's own JPEG Lossless slices, each repeated to make `count`."""
    originals = [pydicom.dcmread(path) for path in read_scan(folder).source.dicom_files]
    slices = [copy.deepcopy(originals[index * len(originals) // count]) for index in range(count)]
    for index, dataset in enumerate(slices):
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.ImagePositionPatient[2] = round(index * LENGTH_MM / count, 4)
    return slices


def write_forms(data, count, scratch):
    slices = stretched(data / "dicom" / "covid_P001", count)
    save_slices(slices, scratch / "JPEG Lossless DICOM")
    scan = read_scan(scratch / "JPEG Lossless DICOM")
    for dataset, hu in zip(slices, scan.hu, strict=True):
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        del dataset.PixelData
        dataset.set_pixel_data((hu + 1024).astype(np.uint16), "MONOCHROME2", 12)
    save_slices(slices, scratch / "uncompressed DICOM")
    for name in ("scan.nii.gz", "scan.nrrd"):
        sitk.WriteImage(scan.grid.image(scan.hu), scratch / name)


def main(data, count=130):
    with tempfile.TemporaryDirectory() as scratch:
        write_forms(Path(data), int(count), Path(scratch))
        for path in sorted(Path(scratch).iterdir()):
            print(f"{path.name:20}", subprocess.check_output([sys.executable, "-c", MEASURE, path], text=True), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])

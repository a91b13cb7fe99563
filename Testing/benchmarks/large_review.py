"""The CPU time of a step of a review in a large cohort: python -m Testing.benchmarks.large_review [CASES [SCAN]]

One case is analysed, by default the phantom. The others are copies of its findings, and every second one is accepted.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import SimpleITK as sitk

import CovidScreenLib
import CovidScreenLib.cohort.table.overview as overview
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.storage.batch_index import read_index, write_index
from CovidScreenLib.storage.history import REVIEWS


def made_up_batch(root, cases, scan):
    out = root / "out"
    (root / "scans").mkdir()
    sitk.WriteImage(sitk.ReadImage(scan) if scan else make_phantom().image, root / "scans/0.nii.gz")
    CovidScreenLib.run_batch(root / "scans", out)
    fingerprint = CovidScreenLib.open_review(out).accept("0").scan
    index, findings = read_index(out), (out / "0/result.json").read_text()
    for name in map(str, range(1, cases)):
        (out / name).mkdir()
        (out / name / "result.json").write_text(findings.replace(fingerprint, name))
        if int(name) % 2:
            shutil.copyfile(out / REVIEWS / f"{fingerprint}.json", out / REVIEWS / f"{name}.json")
    write_index(out, replace(index, entries=[replace(index.entries[0], name=str(name)) for name in range(cases)]))
    return out


def timed(label, step):
    start = time.process_time()
    step()
    print(f"{label}: {time.process_time() - start:.2f} s", flush=True)


def main(cases=10_000, scan=None):
    with tempfile.TemporaryDirectory() as root:
        out = made_up_batch(Path(root), int(cases), scan)
        files = overview._files
        with mock.patch.object(overview, "_files", lambda *given: {"cohort.csv": files(*given)["cohort.csv"]}):
            timed("Reading every case and writing cohort.csv", CovidScreenLib.open_review(out).refresh)
        first, second, *_ = (
            own["position_lps_mm"] for own in CovidScreenLib.open_review(out).case("0").findings.lesions
        )
        steps = {
            "Rejecting": lambda review: review.reject("0"),
            "The first correction": lambda review: review.delete_opacity("0", first),
            "The second": lambda review: review.delete_opacity("0", second),
            "Undoing it": lambda review: review.undo("0"),
            "Reading and measuring it, unsaved": lambda review: review.load("0").relabel(second, "normal lung"),
        }
        for label, step in steps.items():  # Opened afresh, as by the panel.
            timed(label, lambda step=step: step(CovidScreenLib.open_review(out)))


if __name__ == "__main__":
    main(*sys.argv[1:])

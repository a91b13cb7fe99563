"""The CPU time of a mark in a batch of copies of the phantom: python -m Testing.benchmarks.review_marks [CASES]"""

import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

import CovidScreenLib
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.storage.batch_index import read_index, write_index
from CovidScreenLib.storage.history import write_mark
from CovidScreenLib.storage.records import preview_path, read_record, write_record


def made_up_batch(root, cases):
    """Every other case is accepted, as halfway through a review."""
    out = root / "out"
    (root / "scans").mkdir()
    sitk.WriteImage(make_phantom().image, root / "scans/0.nii")
    CovidScreenLib.run_batch(root / "scans", out, report=False)
    index, record = read_index(out), read_record(out, "0")
    for number in range(1, cases):
        name = str(number)
        shutil.copytree(out / "0", out / name, copy_function=os.link)
        os.link(preview_path(out, "0"), preview_path(out, name))
        write_record(out, name, record)
        if number % 2:
            write_mark(out / name, accepted=True, note="")
    write_index(out, replace(index, entries=[replace(index.entries[0], name=str(name)) for name in range(cases)]))
    return out


def timed(label, step):
    start = time.process_time()
    step()
    print(f"{label}: {time.process_time() - start:.2f} s")


def main(cases=1000):
    with tempfile.TemporaryDirectory() as root:
        out = made_up_batch(Path(root), cases)
        timed("Listing the cases", lambda: CovidScreenLib.open_review(out).cases())
        for name in ("0", "2", "4"):  # Opened afresh, as by the panel.
            timed(f"Accepting case {name}", lambda name=name: CovidScreenLib.open_review(out).accept(name))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

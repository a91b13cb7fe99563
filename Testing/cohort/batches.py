"""Running a batch on tmp_path/scans, and reading what it wrote."""

import csv
import json
import subprocess
import sys
import time
from dataclasses import replace

import CovidScreenLib

METHODS = {"lungs": "unsupervised", "opacities": "spcnn"}


def run(root, out="out", **options):
    """The rows by case, and how many of them an earlier run had settled."""
    cohort = CovidScreenLib.run_batch(root / "scans", root / out, **METHODS | {"report": False} | options)
    return {row["case"]: row for row in cohort.rows}, cohort.unchanged


def command(root, *arguments, python=()):
    folders = [str(root / "scans"), "--out", str(root / "out")]
    methods = [f"--{mask}={method}" for mask, method in METHODS.items()]
    return [sys.executable, *python, "-m", "CovidScreenLib", "batch", *folders, *methods, *arguments]


def run_command(root, *arguments, python=()):
    return subprocess.run(command(root, *arguments, python=python), capture_output=True, text=True, timeout=300)


def table(root):
    with (root / "out/cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def result(folder):
    return json.loads((folder / "result.json").read_bytes())


def finished(root):
    """When each complete case was written."""
    return {path.parent.name: path.stat().st_mtime_ns for path in root.glob("out/*/result.json")}


def in_workers(tmp_path, code):
    """Adds to what the `worker_starts` fixture runs in every worker."""
    with (tmp_path / "site/sitecustomize.py").open("a") as file:
        file.write("".join(f"    {line}\n" for line in code.splitlines()))


def cells(root, column):
    return {row["case"]: row[column] for row in table(root)}


def states(folder):
    return {case.name: case.state for case in CovidScreenLib.open_review(folder).cases()}


def correct(review, name, total_percent):
    """A correction that costs no analysis, and is known again by its figure."""
    loaded = review.load(name)
    loaded.opacities[: int(total_percent)] = 0
    percents = loaded.involvement_percent | {"total": total_percent}
    regions = [
        row | {"involvement_percent": total_percent} if row["lung"] == "total" else row for row in loaded.regions
    ]
    return review.save(name, replace(loaded, edited=True, involvement_percent=percents, regions=regions))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)

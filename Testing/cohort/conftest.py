import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import SimpleITK as sitk

import CovidScreenLib.cohort.table.overview as overview
from CovidScreenLib import api
from CovidScreenLib.cohort import batch
from CovidScreenLib.cohort.running import analysing
from CovidScreenLib.core.progress import silent
from Testing.cohort.batches import run
from Testing.dicom_writer import write_dicom_series

# Runs in every Python process that a test starts. A worker must do without these packages, as in a bare Slicer.
SITE_CUSTOMIZE = """
import os, sys

if "loky.backend.popen_loky_posix" in sys.orig_argv:
    sys.modules.update(dict.fromkeys(["torch", "dask", "distributed", "matplotlib", "pandas"]))
    with open(os.path.join(os.path.dirname(__file__), "starts"), "a") as log:
        print(os.getpid(), os.environ["OMP_NUM_THREADS"], file=log)

    def die_on_opening(event, arguments):
        if event == "open" and str(arguments[0]).endswith("killer.nii.gz"):
            os._exit(137)

    sys.addaudithook(die_on_opening)
"""
_analysed = {}


def analyze_once(inputs, files, progress):
    """The same scan under the same options is analysed once in all the tests."""
    source = inputs.scan.source
    key = inputs.scan.fingerprint, repr(inputs.options), source.description, source.series_uid
    if key not in _analysed or len(files) > 1:
        _analysed[key] = api.analyze_inputs(inputs, files, progress)
    return replace(_analysed[key], scan=inputs.scan, input_files=files)


def run_here(patch):
    patch.setattr(batch, "run_in_turn", lambda jobs, _: ((job, analysing.run_case(job, silent)) for job in jobs))
    patch.setattr(analysing, "api", SimpleNamespace(**vars(api) | {"analyze_inputs": analyze_once}))


@pytest.fixture(autouse=True)
def without_workers(request, monkeypatch):
    """Starting one costs more than most tests, so only those that ask for `worker_starts` have any."""
    if "worker_starts" not in request.fixturenames:
        run_here(monkeypatch)


@pytest.fixture
def only_the_table(monkeypatch):
    """As in a large cohort, a step rewrites one row. Nothing but cohort.csv is drawn."""
    files = overview._files
    monkeypatch.setattr(overview, "REDRAWN_AT_ONCE_UP_TO_CASES", 0)
    monkeypatch.setattr(overview, "_files", lambda *given: {"cohort.csv": files(*given)["cohort.csv"]})


@pytest.fixture
def worker_starts(tmp_path, monkeypatch):
    """Gives the process ID and thread limit of each worker so far. A worker dies when it opens killer.nii.gz."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    (site / "starts").touch()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    return lambda: [tuple(map(int, line.split())) for line in (site / "starts").read_text().splitlines()]


@pytest.fixture(scope="session")
def phantom_files(small_phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    for side, phantom in small_phantoms.items():
        sitk.WriteImage(phantom.image, str(folder / f"{side}.nii.gz"))
    return folder


@pytest.fixture
def add_scan(tmp_path, phantom_files):
    """Put a phantom whose disease is on `side` under tmp_path/scans."""

    def add(name, side="right"):
        path = tmp_path / "scans" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(phantom_files / f"{side}.nii.gz", path)
        return path

    return add


@pytest.fixture(scope="session")
def analysed(phantom_files, small_phantoms, tmp_path_factory):
    """A mild and a moderate chest, one that is cut off, and a file that is no scan."""
    root = tmp_path_factory.mktemp("analysed")
    tags = {"PatientID": "007", "PatientAge": "063Y", "PatientSex": "F", "StudyDate": "20200304"}
    write_dicom_series(small_phantoms["left"].image, root / "scans/007", **tags)
    shutil.copyfile(phantom_files / "right.nii.gz", root / "scans/mild.nii.gz")
    image = small_phantoms["right"].image
    sitk.WriteImage(image[:, :, image.GetDepth() // 2 :], root / "scans/half.nii.gz")
    (root / "scans/broken.nii").write_text("not a scan")
    with pytest.MonkeyPatch.context() as patch:
        run_here(patch)
        run(root, identify=True)
    return root


@pytest.fixture
def root(analysed, tmp_path):
    """A copy, so every test is also of a batch that has moved."""
    return shutil.copytree(analysed, tmp_path / "copy")

import errno
import os
import subprocess

import numpy as np
import psutil
import pytest

import CovidScreenLib
from CovidScreenLib import Refusal
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort.discovery.survey import survey
from CovidScreenLib.cohort.running import jobs
from CovidScreenLib.core import files
from CovidScreenLib.networks.weights import write_model
from CovidScreenLib.storage.results import Outputs
from CovidScreenLib.storage.swap import STAGING
from Testing.cohort.batches import METHODS, command, finished, result, run, table, wait_until
from Testing.pdf_reading import pages_of
from Testing.storage.snapshots import snapshot


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_only_what_is_missing_or_changed_is_done_again(tmp_path, add_scan):
    for name in ("same", "changed", "incomplete", "damaged", "spoilt", "removed"):
        add_scan(f"{name}.nii.gz")
    add_scan("mended.nii.gz").write_text("not yet")
    out = tmp_path / "scans/results"
    assert run(tmp_path, out)[0]["mended"]["status"] == "refused"
    untouched = (out / "same/result.json").stat().st_mtime_ns

    add_scan("changed.nii.gz", "left"), add_scan("mended.nii.gz"), add_scan("new.nii.gz")
    add_scan("spoilt.nii.gz").write_text("no longer")
    (tmp_path / "scans/removed.nii.gz").unlink()
    (out / "incomplete/lungs.nii.gz").unlink()
    (out / "damaged/result.json").write_text("{")
    rows, unchanged = run(tmp_path, out)
    assert unchanged == 1
    assert (out / "same/result.json").stat().st_mtime_ns == untouched
    mild = dict.fromkeys(["same", "incomplete", "damaged", "mended", "new"], "MiNCP")
    assert {name: row["grade"] for name, row in rows.items()} == mild | {"changed": "MoNCP", "spoilt": None}
    assert "earlier run" in rows["spoilt"]["reason"]
    assert (out / "incomplete/lungs.nii.gz").is_file()
    assert run(tmp_path, out) == (rows, 7)
    assert run(tmp_path, out, retry_refused=True) == (rows, 6)


def test_options_models_and_version_are_in_a_jobs_digest(tmp_path, add_scan, monkeypatch):
    add_scan("a.nii.gz")
    model = tmp_path / "model.safetensors"

    def fingerprint(report=True, weight=0.0, **options):
        write_model(model, "grader", {"weight": np.array([weight])}, {}, {})
        cases = {"a": survey(tmp_path / "scans").cases[0]}
        return jobs.plan_jobs(cases, tmp_path, Options(**options), Outputs(report), overwrite=False)[0].digest

    assert fingerprint() == fingerprint()
    seen = [fingerprint(), fingerprint(report=False), fingerprint(lungs="paper"), fingerprint(ground_glass_hu=-700)]
    seen += [fingerprint(model=model), fingerprint(model=model, weight=1.0)]
    monkeypatch.setattr(jobs, "__version__", "99")
    seen.append(fingerprint())
    monkeypatch.setitem(jobs.SHIPPED, "grader", model)
    seen += [fingerprint(), fingerprint(weight=1.0)]
    assert len(set(seen)) == len(seen)


def test_a_result_that_was_put_there_by_hand_goes_into_the_table(tmp_path, add_scan):
    scan = add_scan("a.nii.gz")
    add_scan("b.nii.gz").write_text("bad")
    run(tmp_path)
    for name in "ab":
        CovidScreenLib.analyze(scan, **METHODS, ground_glass_hu=-620).save(tmp_path / "out" / name, report=False)
    rows, unchanged = run(tmp_path)
    percent = result(tmp_path / "out/a")["involvement_percent"]["total"]
    assert ([row["total_percent"] for row in rows.values()], unchanged) == ([percent] * 2, 2)
    assert "No preview" in pages_of(tmp_path / "out/contact_sheet.pdf")[0]


def test_an_open_report_fails_its_own_case_alone_and_a_full_disk_ends_the_batch(tmp_path, add_scan, monkeypatch):
    add_scan("a.nii.gz"), add_scan("b.nii.gz")
    run(tmp_path)
    rename, kept, number = os.replace, snapshot(tmp_path / "out/a"), errno.EACCES

    def failing(source, target):
        if source == tmp_path / "out/a/histogram.csv":
            raise OSError(number, os.strerror(number))
        rename(source, target)

    monkeypatch.setattr(files, "RETRY_AFTER_SECONDS", ())
    monkeypatch.setattr(os, "replace", failing)
    rows, _ = run(tmp_path, identify=True)
    assert rows["a"]["reason"].lower().startswith("histogram.csv cannot be written") and rows["b"]["grade"] == "MiNCP"
    assert snapshot(tmp_path / "out/a") == kept
    number = errno.ENOSPC
    with pytest.raises(Refusal, match="No space left"):
        run(tmp_path, identify=True)


def test_a_worker_killed_from_outside_costs_no_case_and_a_cancel_ends_the_worker(tmp_path, add_scan, worker_starts):
    add_scan("a.nii.gz"), add_scan("b.nii.gz")

    def interfere(fraction, step):
        if step.endswith("a: Reading the scan") and len(worker_starts()) == 1:
            psutil.Process(worker_starts()[0][0]).kill()
        if step.startswith("Case 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, progress=interfere)
    assert [has_ended(pid) for pid, _ in worker_starts()] == [True, True]
    assert list(finished(tmp_path)) == ["a"]


def test_a_real_kill_during_a_save_ends_the_worker_and_loses_no_finished_case(tmp_path, add_scan, worker_starts):
    add_scan("a.nii.gz"), add_scan("b.nii.gz")
    with subprocess.Popen(command(tmp_path, "--no-report"), stderr=subprocess.DEVNULL) as batch:
        wait_until(lambda: (tmp_path / "out/b" / STAGING).exists() or batch.poll() is not None)
        batch.kill()
    wait_until(lambda: all(has_ended(pid) for pid, _ in worker_starts()))
    done = finished(tmp_path)
    assert run(tmp_path)[1] >= len(done) >= 1 and done.items() <= finished(tmp_path).items()
    assert {row["case"]: row["grade"] for row in table(tmp_path)} == {"a": "MiNCP", "b": "MiNCP"}
    assert not list((tmp_path / "out").rglob(".partial-*")) + list((tmp_path / "out").rglob(STAGING))

import json
import random
import shutil
import subprocess
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

from CovidScreenLib import Refusal
from CovidScreenLib.analysis.options import Options
from CovidScreenLib.cohort.discovery.survey import survey
from CovidScreenLib.cohort.running import jobs
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.networks.weights import write_model
from CovidScreenLib.storage.records import read_records, write_record
from CovidScreenLib.storage.results import result_digest
from CovidScreenLib.storage.swap import STAGING
from Testing.cohort.batches import command, finished, result, run, table
from Testing.pdf_reading import pages_of


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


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


def test_options_models_and_version_are_in_the_fingerprint(tmp_path, add_scan, monkeypatch):
    add_scan("a.nii.gz")
    model = tmp_path / "model.safetensors"

    def fingerprint(report=True, weight=0.0, **options):
        write_model(model, "grader", {"weight": np.array([weight])}, {}, {})
        cases = {"a": survey(tmp_path / "scans").cases[0]}
        return jobs.plan_jobs(cases, tmp_path, Options(**options), {"report": report, "dicom": False})[0].fingerprint

    assert fingerprint() == fingerprint()
    seen = [fingerprint(), fingerprint(report=False), fingerprint(lungs="paper"), fingerprint(ground_glass_hu=-700)]
    seen += [fingerprint(model=model), fingerprint(model=model, weight=1.0)]
    monkeypatch.setattr(jobs, "__version__", "99")
    seen.append(fingerprint())
    monkeypatch.setattr(jobs, "SHIPPED_GRADER", model)
    seen += [fingerprint(), fingerprint(weight=1.0)]
    assert len(set(seen)) == len(seen)


def test_a_kill_around_the_save_neither_loses_a_result_nor_trusts_an_old_one(tmp_path, add_scan):
    add_scan("after.nii.gz"), add_scan("before.nii.gz")
    run(tmp_path)
    out, records = tmp_path / "out", read_records(tmp_path / "out")
    write_record(out, "after", replace(records["after"], outdated_result="of the result that it replaced"))
    write_record(out, "before", replace(records["before"], outdated_result=result_digest(out / "before")))
    times = finished(tmp_path)
    run(tmp_path)
    assert {name for name, written in finished(tmp_path).items() if written != times[name]} == {"before"}


def test_results_made_by_hand_are_tabled_and_edits_are_never_overwritten(tmp_path, add_scan):
    add_scan("a.nii.gz"), add_scan("b.nii.gz").write_text("bad")
    run(tmp_path)
    shutil.copytree(tmp_path / "out/a", tmp_path / "out/b")
    edited = result(tmp_path / "out/a") | {"edited": True, "grade": "SeNCP"}
    (tmp_path / "out/a/result.json").write_text(json.dumps(edited))
    assert [row["grade"] for row in run(tmp_path)[0].values()] == ["SeNCP", "MiNCP"]
    assert "No preview" in pages_of(tmp_path / "out/contact_sheet.pdf")[0]
    assert "hand-edited" in run(tmp_path, ground_glass_hu=-600)[0]["a"]["reason"]
    assert result(tmp_path / "out/a") == edited


def test_a_folder_that_cannot_be_written_is_not_blamed_on_the_case(tmp_path, add_scan):
    add_scan("a.nii.gz")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a").touch()
    with pytest.raises(Refusal, match="cannot be written"):
        run(tmp_path)
    (tmp_path / "out/a").unlink()
    assert run(tmp_path)[0]["a"]["grade"] == "MiNCP"
    assert "One case, graded" in pages_of(tmp_path / "out/summary.pdf")[0]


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


def test_kills_at_random_moments_leave_nothing_half_written_and_lose_nothing(tmp_path, add_scan, worker_starts):
    moments, done = random.Random(0), {}
    names = [f"case{number}" for number in range(8)]
    for name in names:
        add_scan(f"{name}.nii.gz")
    for kill in range(3):
        with subprocess.Popen(command(tmp_path), stderr=subprocess.DEVNULL) as batch:
            wait_until(lambda: len(finished(tmp_path)) > len(done) or batch.poll() is not None)  # noqa: B023
            if kill % 2:
                wait_until(lambda: any(tmp_path.glob(f"out/*/{STAGING}/lungs*")) or batch.poll() is not None)
            time.sleep(moments.uniform(0, 0.02 if kill % 2 else 0.3))
            batch.kill()
        wait_until(lambda: all(has_ended(pid) for pid, _ in worker_starts()))
        assert done.items() <= finished(tmp_path).items()
        done = finished(tmp_path)
        for name in done:
            assert read_visit(tmp_path / "out" / name).findings.grade == "MiNCP"
            assert (tmp_path / "out" / name / "report.pdf").read_bytes().rstrip().endswith(b"%%EOF")

    assert run(tmp_path, report=True)[1] == len(done)
    assert done.items() <= finished(tmp_path).items()
    assert {row["case"]: row["grade"] for row in table(tmp_path)} == dict.fromkeys(names, "MiNCP")
    assert not list((tmp_path / "out").rglob(".partial-*")) + list((tmp_path / "out").rglob(STAGING))
    assert "No preview" not in pages_of(tmp_path / "out/contact_sheet.pdf")[0]

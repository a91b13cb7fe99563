import numpy as np
import pytest
import torch

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.training.data.cache import Example, prepare_all
from CovidScreenLib.training.engine.process_group import ProcessGroup
from CovidScreenLib.training.engine.run import Run


def run(folder, patients, settings="", cache="cache"):
    """Prepares text files. Returns the entries, the names that were read, and what the user was told."""
    read, told = [], []

    def prepare(example):
        read.append(example.path.name)
        if (text := example.path.read_text()) == "bad":
            raise Refusal("It is damaged.")
        return {"length": np.array([len(text)])}, {"fingerprint": text}

    examples = [Example(folder / name, "class", patient) for name, patient in patients.items()]
    run = Run(folder, ProcessGroup(torch.device("cpu")), notify=told.append)
    entries = prepare_all(examples, prepare, settings, folder / cache, run, 2)
    return entries, sorted(read), told


def write(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text)
    return dict.fromkeys(texts, "")


def test_only_what_changed_or_was_damaged_is_prepared_again(tmp_path):
    files = write(tmp_path, a="1", b="22", c="333")
    entries, read, _ = run(tmp_path, files)
    assert (read, run(tmp_path, files)[1]) == (["a", "b", "c"], [])
    write(tmp_path, a="4444")
    entries[1].file.write_bytes(entries[1].file.read_bytes()[:-3])
    entries, read, _ = run(tmp_path, files)
    assert (read, [entry.array("length")[0] for entry in entries]) == (["a", "b"], [4, 2, 3])
    assert run(tmp_path, files, "other settings")[1] == ["a", "b", "c"]


def test_an_unreadable_file_is_named_and_skipped(tmp_path):
    entries, _, told = run(tmp_path, write(tmp_path, good="1", broken="bad"))
    assert (len(entries), told) == (1, [f"Skipped: {tmp_path / 'broken'}: It is damaged."])


def test_an_unwritable_cache_ends_the_run(tmp_path):
    with pytest.raises(Refusal, match="cannot be written"):
        run(tmp_path, write(tmp_path, a="1"), cache="a")


def test_patients_who_share_an_image_are_one(tmp_path):
    write(tmp_path, a="1", b="2", c="2", d="3", e="4")
    entries, _, told = run(tmp_path, {"a": "p", "b": "p", "c": "q", "d": "q", "e": "r"})
    assert [entry.patient for entry in entries] == ["p", "p", "p", "r"]
    assert "copies" in told[0]

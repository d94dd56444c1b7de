"""A saved result is replaced completely or not at all."""

import errno
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.report.output_directory import claim_output_directory
from tests.support.saved_results import read_tree, save_files

KILLED_SAVE_SCRIPT = """
import itertools, os, pathlib, signal, sys
from tests.support.saved_results import save_files

rename_indices = itertools.count()
rename = pathlib.Path.replace

def rename_or_kill(path, target):
    if next(rename_indices) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(path, target)

pathlib.Path.replace = rename_or_kill
save_files(sys.argv[1], "sweep", "summary.csv", "detectable.csv", text="new")
"""

requires_sigkill = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")


def kill_save(directory, rename_index):
    """Save in a subprocess that is killed just before its rename number `rename_index`."""
    command = [sys.executable, "-c", KILLED_SAVE_SCRIPT, directory, str(rename_index)]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL


def test_run_json_is_strict_json(tmp_path):
    settings = {"s": np.array([0, np.inf]), "count": np.int64(3), "file": Path("a.csv"), "raw": True}
    save_files(tmp_path, "check", settings=settings)
    record = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
    assert record["settings"] == {"s": [0, "inf"], "count": 3, "file": "a.csv", "raw": True}


def test_save_removes_only_files_of_earlier_result(tmp_path):
    (tmp_path / "notes").write_text("field notes")
    save_files(tmp_path, "check", "summary", "raw")
    save_files(tmp_path, "check", "summary", text="new")
    assert {path.name for path in tmp_path.iterdir()} == {"notes", "summary", "run.json"}


@pytest.mark.parametrize("record", ["not JSON", "[]", '{"command": "check", "files": ["../outside", "sub"]}'])
def test_unrecognised_run_json_is_kept_with_its_files(record, tmp_path):
    directory = tmp_path / "out"
    (directory / "sub").mkdir(parents=True)
    (tmp_path / "outside").touch()
    (directory / "run.json").write_text(record)
    with pytest.raises(nb.InputError, match=r"could overwrite .*run\.json"):
        save_files(directory, "check")
    assert (directory / "run.json").read_text() == record
    assert (tmp_path / "outside").exists()
    assert (directory / "sub").is_dir()


def test_full_disk_leaves_earlier_result_intact(tmp_path, monkeypatch):
    result = nb.check(nb.Diffusion(["a"], pd.DataFrame(1 - np.eye(2), index=list("ab"), columns=list("ab"))))
    save_files(tmp_path, "check", "checked_animals.csv", "raw.csv")
    expected = read_tree(tmp_path)

    def fail_fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(OSError, match="No space"):
        result.save(tmp_path)
    assert read_tree(tmp_path) == expected
    assert {path.name for path in tmp_path.iterdir()} == set(expected)


@pytest.mark.parametrize("rename_index", range(6))
def test_interrupt_at_any_rename_leaves_earlier_result_intact(rename_index, tmp_path, monkeypatch):
    save_files(tmp_path, "check", "summary", "raw")
    expected = read_tree(tmp_path)
    rename_indices = itertools.count()
    rename = Path.replace

    def rename_or_interrupt(path, target):
        if next(rename_indices) == rename_index:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", rename_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_files(tmp_path, "check", "summary", "extra", text="new")
    assert read_tree(tmp_path) == expected
    assert {path.name for path in tmp_path.iterdir()} == set(expected)


@requires_sigkill
@pytest.mark.parametrize("rename_indices", [*((index,) for index in range(7)), *((6, index) for index in range(5))])
def test_killed_save_is_rolled_back_even_if_rollback_is_killed(rename_indices, tmp_path):
    save_files(tmp_path, "sweep", "summary.csv", "raw.csv")
    expected = read_tree(tmp_path)
    for rename_index in rename_indices:
        kill_save(tmp_path, rename_index)
        if (tmp_path / "run.json").exists():
            assert expected.items() <= read_tree(tmp_path).items()
    with claim_output_directory(tmp_path, "sweep"):
        pass
    assert read_tree(tmp_path) == expected


@requires_sigkill
def test_rollback_keeps_file_modified_after_kill(tmp_path):
    study_path = nb.write_template(tmp_path)
    directory = tmp_path / "results"
    save_files(directory, "sweep", "summary.csv", "raw.csv")
    expected = read_tree(directory)
    kill_save(directory, 6)
    (directory / "summary.csv").write_text("annotated")
    with pytest.raises(nb.InputError, match=r"summary\.csv was written after"):
        nb.sweep(study_path, out=directory)
    (directory / "summary.csv").rename(tmp_path / "annotated.csv")
    with claim_output_directory(directory, "sweep"):
        pass
    assert (tmp_path / "annotated.csv").read_text() == "annotated"
    assert read_tree(directory) == expected

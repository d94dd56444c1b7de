"""An analysis destroys nothing in its output directory except an unmodified earlier result of the same command."""

import errno
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda import report, runtime
from jaxnbda.analyses.saving import get_checkpoint_directory, save_to_out
from jaxnbda.analyses.sweep.api import Sweep
from jaxnbda.cli import run_command
from jaxnbda.report.output_directory import CHECKPOINT_DIRECTORY, claim_output_directory
from tests.support.saved_results import read_tree, save_files

# For each command, a table and a figure that it writes, and the arguments that it requires.
COMMANDS = {
    "bootstrap": ("test.csv", "null_distribution.pdf", []),
    "check": ("checked_animals.csv", "sighting_counts.pdf", []),
    "compare": ("models.csv", "support.pdf", []),
    "fit": ("parameters.csv", "profiles.pdf", []),
    "power": ("summary.csv", "power.pdf", []),
    "simulate": ("events.csv", "spread.pdf", ["--parameters", "s:association=10"]),
    "sweep": ("raw.csv", "cutoffs.pdf", []),
    "uncertainty": ("draws.csv", "draws.pdf", []),
}


@pytest.fixture(autouse=True)
def example_directory(tmp_path, monkeypatch):
    """Run each test in a copy of the example study, and fail it if a kernel is compiled or run."""
    nb.write_template(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtime.CompiledKernel, "get_executable", lambda *_, **__: pytest.fail("The analysis started."))


@pytest.fixture(autouse=True)
def omit_figures(monkeypatch):
    save_report = report.save_report
    monkeypatch.setattr(report, "save_report", lambda page, *rest: save_report(replace(page, plots=()), *rest))


def assert_refused(message, analysis=nb.check, out="results"):
    expected = read_tree()
    with pytest.raises(nb.InputError, match=message):
        analysis("study.toml", out=out)
    assert read_tree() == expected


def interrupt_sweep():
    @save_to_out(Sweep)
    def sweep(study, *, out):
        np.savez(get_checkpoint_directory(out) / "state.npz", tasks_done=1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep("study.toml", out="results")


@pytest.mark.parametrize("command", COMMANDS)
def test_command_refuses_to_overwrite_user_file_before_computing(command, capsys):
    table_name, figure_name, arguments = COMMANDS[command]
    Path("results").mkdir()
    for name in (table_name, figure_name, "report.html", "run.json"):
        Path("results", name).write_text("field notes")
        assert run_command([command, "study.toml", *arguments, "--out", "results"]) == 1
        assert f"could overwrite {Path('results', name)}, " in capsys.readouterr().err
        assert read_tree("results") == {name: b"field notes"}
        Path("results", name).unlink()


def test_simulate_keeps_observed_events():
    assert_refused(r"overwrite events\.csv", lambda study, out: nb.simulate(study, {"s:association": 10}, out=out), ".")


def test_save_refuses_to_overwrite_user_file():
    result = nb.check("study.toml")
    Path("report.html").write_text("field notes")
    assert_refused(r"overwrite report\.html", lambda _, out: result.save(out), ".")


def test_check_saves_beside_its_inputs_and_replaces_its_result():
    inputs = read_tree()
    nb.check("study.toml", out=".")
    nb.check("sightings.csv", out=".")
    files = read_tree()
    assert set(files) - set(inputs) == {"checked_animals.csv", "report.html", "run.json"}
    assert inputs.items() <= files.items()
    record = json.loads(files["run.json"])
    assert list(record["inputs"]) == ["sightings.csv"]
    assert record["jax_version"] == jax.__version__


def test_result_of_another_command_is_kept():
    save_files("results", "sweep", "summary.csv", "cutoffs.png")
    assert_refused("result of sweep, which power does not replace", nb.power)
    assert_refused("result of sweep, which check does not replace", lambda study, out: nb.check(study).save(out))


def test_modified_result_file_is_kept():
    nb.check("study.toml", out="results")
    Path("results/checked_animals.csv").write_text("annotated")
    assert_refused(r"checked_animals\.csv was modified")
    Path("results/checked_animals.csv").rename("annotated.csv")
    nb.check("study.toml", out="results")
    assert Path("results/checked_animals.csv").read_text().startswith("diffusion,id")


def test_result_file_that_is_an_input_is_kept():
    save_files("results", "sweep", "raw.csv", text=Path("sightings.csv").read_text())
    assert_refused(r"raw\.csv is an input", lambda _, out: nb.sweep("results/raw.csv", learners=5, out=out))


def test_result_of_version_0_1_is_replaced_unless_modified():
    Path("results").mkdir()
    names = ["checked_animals.csv", "network_2.png"]
    for name in names:
        Path("results", name).write_text("old")
    Path("results/run.json").write_text(
        json.dumps({"format": 1, "command": "check", "files": [*names, "../study.toml"]})
    )
    os.utime("results/run.json", (0, 0))
    assert_refused(r"checked_animals\.csv was modified")
    os.utime("results/run.json")
    nb.check("study.toml", out="results")
    assert set(read_tree("results")) == {"checked_animals.csv", "report.html", "run.json"}
    assert Path("study.toml").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows restricts symbolic links")
def test_dangling_symbolic_link_is_kept():
    Path("report.html").symlink_to("unmounted/report.html")
    assert_refused(r"overwrite report\.html", out=".")


@pytest.mark.parametrize("analysis", [nb.check, nb.compare])
def test_checkpoint_of_another_command_is_kept(analysis):
    interrupt_sweep()
    assert_refused("checkpoint of an interrupted sweep, ", analysis)


def test_checkpoint_of_version_0_1_admits_only_resumable_commands():
    Path("results", CHECKPOINT_DIRECTORY).mkdir(parents=True)
    np.savez(Path("results", CHECKPOINT_DIRECTORY, "state.npz"), tasks_done=1)
    assert_refused("interrupted sweep or compare")
    interrupt_sweep()


def test_second_run_is_refused_while_first_holds_lock():
    with claim_output_directory(Path("results"), "check"):
        assert_refused("Another run is writing to results")
        assert_refused("Another run is writing to results", lambda study, out: nb.check(study).save(out))
    nb.check("study.toml", out="results")
    assert Path("results/run.json").exists()


def test_read_only_directory_is_refused_before_computing(monkeypatch):
    def deny_access(**_):
        raise PermissionError(errno.EACCES, "Permission denied")

    # File modes do not restrict root, as whom tests often run.
    monkeypatch.setattr(tempfile, "TemporaryFile", deny_access)
    assert_refused("Cannot write to results: Permission denied", nb.fit)


@pytest.mark.parametrize(
    ("out", "message"),
    [("", "out is empty"), (3, "out must be the path of a directory, not 3"), ("events.csv", "a file has that name")],
)
def test_invalid_out_is_refused(out, message):
    assert_refused(message, out=out)


@pytest.mark.parametrize("arguments", [["--out", ""], ["--out="]])
def test_empty_out_option_is_refused(arguments, capsys):
    assert run_command(["check", "study.toml", *arguments]) == 1
    assert "--out is empty" in capsys.readouterr().err
    assert not Path("run.json").exists()


def test_tilde_is_home_directory(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    nb.check("study.toml", out="~/first").save("~/second")
    assert run_command(["check", "study.toml", "--out", "~/third"]) == 0
    assert {path.parent.name for path in Path("home").glob("*/run.json")} == {"first", "second", "third"}
    assert get_checkpoint_directory("~/first") == tmp_path / "home/first" / CHECKPOINT_DIRECTORY
    assert not Path("~").exists()


def test_invalid_argument_leaves_no_new_directory():
    with pytest.raises(nb.InputError, match="replicates"):
        nb.sweep("study.toml", replicates=0, out="results/sweep")
    assert not Path("results").exists()


def test_file_created_during_run_is_kept_and_result_is_recoverable():
    result = nb.check("study.toml")

    @save_to_out(type(result))
    def check(study, *, out):
        Path(out, "report.html").write_text("field notes")
        return result

    with pytest.raises(nb.InputError, match="not saved in results: check could overwrite") as caught:
        check("study.toml", out="results")
    assert caught.value.result is result
    assert read_tree("results") == {"report.html": b"field notes"}


def test_findings_are_printed_if_saving_fails(monkeypatch, capsys):
    def fail_save(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(report, "save_report", fail_save)
    monkeypatch.setattr(report, "format_report", lambda result: f"Findings of {result.run.command}.")
    monkeypatch.setattr(nb, "fit", lambda study, out, **_: nb.check(study, out=out))
    assert run_command(["fit", "study.toml", "--out", "results"]) == 1
    printed = capsys.readouterr()
    assert "Findings of check." in printed.out
    assert "No space left on device" in printed.err


def test_only_leader_writes(monkeypatch):
    monkeypatch.setattr(runtime, "is_leader", lambda: False)
    nb.check("study.toml", out="results").save("results")
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nb.check("study.toml").save(None), "folder must be the path of a directory, not None"),
        (lambda: nb.simulate(3, {}, out="results"), "study must be a Study"),
        (lambda: nb.power("study.toml", effect=np.ones(2)), "effect must be s or"),
    ],
)
def test_wrong_argument_type_raises_input_error(call, message):
    with pytest.raises(nb.InputError, match=message):
        call()

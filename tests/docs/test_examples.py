"""The examples of the manual."""

import json
import re
import shlex
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

import jaxnbda as nb
from jaxnbda.cli import run_command
from tests.support.docs_pages import PAGES, ROOT, find_code_blocks, find_command_lines, read_page, write_example_files

TUTORIAL = "docs/tutorial.md"
# Options appended to commands, to keep the tests short.
TUTORIAL_SIZE_OPTIONS = {"bootstrap": "--replicates 32", "uncertainty": "--draws 32 --cutoffs 6"}
SIZE_OPTIONS = TUTORIAL_SIZE_OPTIONS | {
    "sweep": "--replicates 500",
    "simulate": "--replicates 200",
    "power": "--replicates 200",
    "sample": "--draws 500",
}
FITTING_FUNCTIONS = ("fit", "compare", "fit_batch", "bootstrap", "power", "uncertainty", "sweep")
# simulating.md shows how fit_batch reports an invalid replicate.
EXPECTED_FAILURES = {"simulating.md": [("fit_batch", "replicates", "status", 1)]}


@pytest.fixture
def recorded_results(monkeypatch):
    """The name and result of every call to one of FITTING_FUNCTIONS, whether or not the caller keeps the result."""
    results = []

    def record_calls(name, function):
        def call_and_record(*arguments, **keywords):
            result = function(*arguments, **keywords)
            results.append((name, result))
            return result

        return call_and_record

    for name in FITTING_FUNCTIONS:
        monkeypatch.setattr(nb, name, record_calls(name, getattr(nb, name)))
    return results


def count_failures(function_name, table):
    """Return the number of failed fits or confidence limits in each column of `table` that records them."""
    counts = {name: (column == "failed").sum() for name, column in table.items() if name.endswith("status")}
    if "failed" in table:
        counts["failed"] = table["failed"].sum()
    if function_name == "sweep" and "social_wins" in table:
        # A sweep has no statuses. A cell in which no replicate could be fitted has no power.
        counts["social_wins"] = table["social_wins"].isna().sum()
    return counts


def find_failures(results):
    """Return (function, table, column, count) for each column of `results` that records a failure."""
    failures = []
    for function_name, result in results:
        tables = {"replicates": result} if function_name == "fit_batch" else result.tables()
        counts = {
            (table_name, column_name): count
            for table_name, table in tables.items()
            for column_name, count in count_failures(function_name, table).items()
        }
        assert counts, f"The result of {function_name} has no column that records failures."
        failures += [(function_name, *location, count) for location, count in counts.items() if count]
    return failures


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_without_failed_fits(page, recorded_results, tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = find_code_blocks(page, "python")
    namespace = {}
    for block in blocks:
        exec(compile(block, str(page), "exec"), namespace)
    assert namespace["nb"] is nb

    written_calls = re.findall(rf"\bnb\.({'|'.join(FITTING_FUNCTIONS)})\(", "".join(blocks))
    assert [name for name, _ in recorded_results] == written_calls
    assert find_failures(recorded_results) == EXPECTED_FAILURES.get(page.name, [])


def list_commands_to_run(page):
    """Return the command lines of `page` that one process can run.

    Those of a cluster are run in tests/cli/test_process.py. The tutorial has its own test, so its lines are run
    again only if a further command reads their results.
    """
    lines = [line for line in find_command_lines(page) if "--distributed" not in line]
    tutorial_lines = find_command_lines(TUTORIAL)
    inputs = {shlex.split(line)[2] for line in lines if line not in tutorial_lines}
    return [line for line in lines if line not in tutorial_lines or shlex.split(line)[-1] in inputs]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if list_commands_to_run(page)], ids=lambda page: page.name)
def test_command_examples_run_without_failed_fits(page, recorded_results, tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    for line in list_commands_to_run(page):
        _, command, *arguments = shlex.split(line)
        assert run_command([command, *arguments, *SIZE_OPTIONS.get(command, "").split()]) == 0, line
    assert find_failures(recorded_results) == []


@pytest.mark.slow
def test_tutorial_writes_its_files_and_estimates(recorded_results, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (network_setting,) = find_code_blocks(TUTORIAL, "toml")
    commands = []
    for line in find_command_lines(TUTORIAL):
        _, command, *arguments = shlex.split(line)
        commands.append(command)
        assert run_command([command, *arguments, *TUTORIAL_SIZE_OPTIONS.get(command, "").split()]) == 0, line
        if command == "init":
            monkeypatch.chdir(arguments[0])
        elif command == "sweep":
            output = " ".join(capsys.readouterr().out.split())
            assert "Recommended: rule drop at cut-off 1." in output
            assert re.search(r"2018\) recommends rule drop at cut-off [567],", output)
            study_path = Path("study.toml")
            study_path.write_text(re.sub(r"(?m)^association = .*$", network_setting.strip(), study_path.read_text()))

    assert [name for name, _ in recorded_results] == [name for name in commands if name in FITTING_FUNCTIONS]
    assert find_failures(recorded_results) == []

    file_names = re.findall(r"`(?:results/)?(\w+/\w+\.(?:pdf|html))`", read_page(TUTORIAL))
    assert file_names
    assert [name for name in file_names if not Path("results", name).is_file()] == []

    (quoted_table,) = find_code_blocks(TUTORIAL, "text")
    columns = ["Parameter", "Estimate", "Lower", "Upper"]
    estimates = pd.read_csv("results/fit/paper_estimates.csv", dtype=str)[columns]
    assert quoted_table.split()[len(columns) :] == estimates.to_numpy().ravel().tolist()


@pytest.mark.slow
def test_notebook_runs_from_example_to_batch(tmp_path):
    notebook = nbformat.read(ROOT / "experiments" / "colab.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert not any(".recommendation" in cell.source for cell in notebook.cells)
    # With no directory to search, the only kernel is that of this interpreter.
    kernel_manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, km=kernel_manager, timeout=600, startup_timeout=300)
    client.execute(cwd=tmp_path, cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    html_outputs = [output["data"].get("text/html", "") for output in outputs if "data" in output]
    assert sum("image/png" in html for html in html_outputs) == 4
    results = tmp_path / "results"
    for command in ("sweep", "fit", "compare"):
        assert json.loads((results / command / "run.json").read_bytes())["command"] == command
    for table in ("fit/fit.csv", "compare/models.csv"):
        assert "failed" not in set(pd.read_csv(results / table)["status"])
    assert pd.read_csv(results / "compare" / "support.csv")["name"][0] == "association"
    batch = pd.read_csv(results / "batch.csv")
    assert batch["replicate"].nunique() == 200
    assert "failed" not in set(batch["status"])
    assert (tmp_path / "results.zip").is_file()
